import { loadOnnx } from "lanewise/background";
import type { ValueInfo } from "lanewise/onnx";
import sampleUrl from "../../examples/data/fashion-mnist/model.onnx?url&inline";
import { chosenDevice, describeDevice } from "../device.ts";
import { barChart, counted, element, figures, megabytes, onSubmit, threeDigits } from "../dom.ts";
import type { ModelFiles } from "../files.ts";
import { madeUpFeeds, neededInputs, type Sizes, usualSizes } from "../made-up-feeds.ts";
import { type Measurements, measure } from "../measure.ts";
import { explain } from "../problem.ts";
import { FilePanel } from "./file-panel.ts";

const SLOWEST_NODES = 5;

function signatureTable(name: string, inputs: ValueInfo[], outputs: readonly ValueInfo[]): HTMLElement {
  const rows = (role: string, values: readonly ValueInfo[]): HTMLElement[] =>
    values.map(({ name, dtype, type, shape }) => {
      const cells = [name, `${type ?? dtype ?? ""} ${shape ? `[${shape.join(", ")}]` : ""}`];
      return element("tr", {}, element("th", { scope: "row" }, role), ...cells.map((cell) => element("td", {}, cell)));
    });
  const body = element("tbody", {}, ...rows("Input", inputs), ...rows("Output", outputs));
  return element("table", { class: "values" }, element("caption", {}, name), body);
}

/** Asks for what the model leaves open, and writes the answers into `sizes`. */
function sizesForm(inputs: ValueInfo[], sizes: Sizes, run: () => void): HTMLElement {
  const sizeFields = [...sizes.named].map(([name, value]) => {
    const field = element("input", { type: "number", min: 0, value, required: "" });
    field.onchange = () => sizes.named.set(name, field.valueAsNumber);
    return element("label", {}, name, field);
  });
  const shapeless = inputs.filter(({ shape }) => !shape);
  const shapeFields = shapeless.map(({ name }) => {
    const hint = { placeholder: "1, 3, 224, 224", title: "Whole numbers with commas between them, or [] for a scalar" };
    const field = element("input", { ...hint, pattern: String.raw`[\d\s,x×\[\]]+`, required: "" });
    field.onchange = () => sizes.shapes.set(name, field.value.match(/\d+/g)?.map(Number) ?? []);
    return element("label", {}, `Shape of ${name}`, field);
  });
  const form = element(
    "form",
    { class: "controls" },
    ...sizeFields,
    ...shapeFields,
    element("button", {}, "Run again"),
  );
  onSubmit(form, run);
  return form;
}

function timingViews(load: number, { latency, firstRun, peakBytes, profile }: Measurements): HTMLElement[] {
  const inMilliseconds = (time: number): string => `${threeDigits(time)} ms`;
  const summary = [
    figures({
      Latency: inMilliseconds(latency),
      "First run": inMilliseconds(firstRun),
      Load: inMilliseconds(load),
      "Peak memory": megabytes(peakBytes),
    }),
    element("small", {}, "The latency is a median on made-up inputs, with the trip to the worker and back."),
  ];
  if (!profile) return [...summary, element("small", {}, "Choose the CPU to see where the time goes.")];
  return [
    ...summary,
    barChart(`Time by op, as the median of ${counted(profile.runs, "run")}`, "ms", profile.ops),
    barChart("The slowest nodes", "ms", profile.nodes.slice(0, SLOWEST_NODES)),
  ];
}

export function setUpModel(): FilePanel {
  const panel = new FilePanel("model", {
    pattern: /\.onnx$/i,
    refusal: "None of these is an ONNX model. Choose a file whose name ends in .onnx.",
    open: run,
  });

  /** Each run loads the model anew, on the device that is chosen then. The first one has no `sizes` yet. */
  function run(files: ModelFiles, sizes?: Sizes): void {
    const { name } = files.file;
    panel.show(".results");
    panel.run(`Running ${name}…`, async (signal) => {
      const start = performance.now();
      const model = await files
        .load((file, externalData) => loadOnnx(file, { ...chosenDevice(), externalData, signal }))
        .catch(explain({ FORMAT: `${name} is not an ONNX model, or one of its files is damaged or incomplete.` }));
      const load = performance.now() - start;
      signal.onabort = model.dispose;

      const inputs = neededInputs(model.inputs);
      const chosen = sizes ?? usualSizes(inputs);
      if (!sizes) {
        const form = sizesForm(inputs, chosen, () => run(files, chosen));
        panel.show(".signature", signatureTable(name, inputs, model.outputs), form);
      }
      const isOpen = chosen.named.size + chosen.shapes.size > 0;
      const misfit = isOpen
        ? "The model does not run at these sizes. Change them, and run it again."
        : "The model does not run on made-up inputs.";
      const measurements = await measure(model, madeUpFeeds(inputs, chosen)).catch(
        explain({ SHAPE: misfit, INDEX: misfit, ARGUMENT: misfit }),
      );
      panel.show(".results", ...timingViews(load, measurements));
      return `Done, ${describeDevice(measurements.ranOn)}.`;
    });
  }

  panel.find(".start", HTMLButtonElement).onclick = async () => {
    const sample = new File([await (await fetch(sampleUrl)).blob()], "fashion-cnn.onnx");
    panel.take([[sample.name, sample]]);
  };
  return panel;
}
