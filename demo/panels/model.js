import sampleUrl from "../../examples/data/fashion-mnist/model.onnx?url";
import { barChart, element, figures, threeDigits } from "../dom.js";
import { Panel } from "./panel.js";

const SLOWEST_NODES = 5;

function signatureTable(name, { inputs, outputs }) {
  const rows = (role, values) =>
    values.map(({ name, dtype = "", shape }) => {
      const cells = [name, `${dtype} ${shape ? `[${shape.join(", ")}]` : ""}`];
      return element("tr", {}, element("th", { scope: "row" }, role), ...cells.map((cell) => element("td", {}, cell)));
    });
  const body = element("tbody", {}, ...rows("Input", inputs), ...rows("Output", outputs));
  return element("table", { class: "values" }, element("caption", {}, name), body);
}

/** Asks for the sizes that the model leaves open. */
function sizesForm({ inputs }, onSubmit) {
  const names = new Set(inputs.flatMap(({ shape }) => shape.filter((size) => typeof size === "string")));
  const fields = [...names].map((name) => [name, element("input", { type: "number", min: 0, value: 1, required: "" })]);
  const labels = fields.map((parts) => element("label", {}, ...parts));
  const form = element("form", { class: "controls" }, ...labels, element("button", {}, "Run again"));
  form.onsubmit = (event) => {
    event.preventDefault();
    onSubmit(new Map(fields.map(([name, input]) => [name, input.valueAsNumber])));
  };
  return form;
}

function timingViews({ load, firstRun, latency, peakBytes, ops, nodes }) {
  const inMilliseconds = (time) => `${threeDigits(time)} ms`;
  const bars = (rows) => rows.map(({ name, detail, milliseconds }) => ({ name, detail, value: milliseconds }));
  return [
    figures({
      Latency: inMilliseconds(latency),
      "First run": inMilliseconds(firstRun),
      Load: inMilliseconds(load),
      "Peak memory": `${threeDigits(peakBytes / 1e6)} MB`,
    }),
    barChart("One run on made-up inputs, by op", "ms", bars(ops)),
    barChart("Its slowest nodes", "ms", bars(nodes.slice(0, SLOWEST_NODES))),
  ];
}

export function setUpModel(section) {
  const panel = new Panel(section);

  function run(model, sizes, onSignature = () => {}) {
    panel.run(`Running ${model.name}…`, { ...model, sizes }, ({ signature, timings }) => {
      if (signature) onSignature(signature);
      else panel.show(".results", ...timingViews(timings));
    });
  }

  function open(model) {
    panel.show(".signature");
    run(model, new Map(), (signature) => {
      const form = sizesForm(signature, (sizes) => run(model, sizes));
      panel.show(".signature", signatureTable(model.name, signature), form);
    });
  }

  function openFiles(files) {
    if (files.length === 0) return;
    const models = files.length === 1 ? files : files.filter(({ name }) => /\.onnx$/i.test(name));
    if (models.length !== 1) return panel.fail("Choose exactly one .onnx file, with the files of its weights.");
    const externalData = Object.fromEntries(files.map((file) => [file.name, file]));
    open({ name: models[0].name, source: models[0], externalData });
  }

  panel.find(".start").onclick = () => open({ name: "the sample CNN", source: new URL(sampleUrl, location).href });
  panel.find("input").onchange = ({ target }) => {
    openFiles([...target.files]);
    // So that choosing the same file again is a change.
    target.value = "";
  };
  // A file that misses the target would otherwise replace the page.
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    openFiles([...event.dataTransfer.files]);
    section.scrollIntoView();
  };
}
