// The generated parts of docs/performance.md. Each takes a run's passes; the first is the headline Node on one thread.
import { percent, quantity, threeDigits, times } from "../format.js";
import { median } from "../runner/statistics.js";
import { WORKLOADS } from "../workloads.js";

const TITLES = {
  lanewise: "Lanewise",
  "lanewise-eager": "Lanewise, eager",
  "lanewise-plain": "Lanewise, plain SIMD",
  "llama.cpp": "native llama.cpp",
  "memory-limit": "Share of the bandwidth",
  litert: "LiteRT.js",
  "onnxruntime-native": "native onnxruntime",
  numpy: "native NumPy",
  pytorch: "native PyTorch",
};
const WASM_PEERS = ["onnxruntime-web", "litert", "tfjs-wasm", "jax-js", "wllama"];

const titleOf = (engine) => TITLES[engine] ?? engine;
const describePass = ({ runtime, threads }) => `${runtime}, ${threads} ${threads === 1 ? "thread" : "threads"}`;
export const inGroups = (...groups) => WORKLOADS.filter((workload) => groups.includes(workload.group));

/** How many times Lanewise's figure goes into the engine's, if both were measured. */
export function ratioOver(engine, pass, { id }) {
  const values = pass.rows[id]?.values ?? {};
  return values[engine] / values.lanewise || undefined;
}

function table(header, rows) {
  const rule = header.map((_, column) => (column === 0 ? "---" : "--:"));
  return [header, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function cell(engine, pass, workload) {
  const { values, errors } = pass.rows[workload.id] ?? { values: {}, errors: {} };
  if (!(engine in values)) return engine in errors ? "failed" : "–";
  if (engine === "memory-limit" && values.lanewise) return percent(ratioOver(engine, pass, workload));
  const ratio = engine !== "lanewise" && !workload.isRelative && ratioOver(engine, pass, workload);
  return `${quantity(values[engine], workload.unit)}${ratio ? ` (${times(ratio)})` : ""}`;
}

/** A row for each of the workloads that the pass ran, and a column for each engine that took part. */
function comparison(pass, wanted) {
  const workloads = wanted.filter(({ id }) => id in pass.rows);
  const tookPart = workloads.flatMap(({ id }) => Object.keys({ ...pass.rows[id].values, ...pass.rows[id].errors }));
  const engines = [...new Set(["lanewise", ...tookPart])].filter((engine) => engine !== "fma-limit");
  const rows = workloads.map((workload) => [workload.title, ...engines.map((engine) => cell(engine, pass, workload))]);
  return table([describePass(pass), ...engines.map(titleOf)], rows);
}

const compare =
  (...groups) =>
  (passes) => {
    const workloads = inGroups(...groups);
    const relevant = passes.filter((pass) => workloads.some(({ id }) => id in pass.rows));
    return relevant.map((pass) => comparison(pass, workloads)).join("\n\n");
  };

/** The README's table. */
function headline([pass]) {
  const engines = ["lanewise", "onnxruntime-web"];
  const workloads = inGroups("float", "int8").filter(({ id }) => /^(resnet50|mobilenetv2|minilm)/.test(id));
  const rows = workloads.map((workload) => [workload.title, ...engines.map((engine) => cell(engine, pass, workload))]);
  return table([describePass(pass), ...engines.map(titleOf)], rows);
}

/** Beside each row stands Lanewise's time in units of its first row's. */
function numerical([pass]) {
  const workloads = inGroups("numerical").filter(({ id }) => id in pass.rows);
  const engines = ["lanewise", "numpy", "fft.js"];
  const timeOf = ({ id }) => pass.rows[id].values.lanewise;
  const rows = workloads.map((workload) => [
    workload.title,
    threeDigits(timeOf(workload) / timeOf(workloads[0])),
    ...engines.map((engine) => cell(engine, pass, workload)),
  ]);
  return table([describePass(pass), "Units", ...engines.map(titleOf)], rows);
}

/** The limit is the highest of all the rows', since a slow spell of the machine can fall on the loop and spare the product. */
function sweep([pass]) {
  const workloads = inGroups("sweep").filter(({ id }) => id in pass.rows);
  const rateOf = (engine, { id, flops }) => flops / pass.rows[id].values[engine] / 1e6 || 0;
  const limit = Math.max(...workloads.map((workload) => rateOf("fma-limit", workload)));
  const share = (workload) => (rateOf("lanewise", workload) ? percent(rateOf("lanewise", workload) / limit) : "failed");
  const distinct = (key) => [...new Set(workloads.map((workload) => workload[key]))];
  const rows = distinct("layout").map((layout) => [
    layout,
    ...workloads.filter((each) => each.layout === layout).map(share),
  ]);
  return `${table(["Size", ...distinct("size")], rows)}\n\n${describePass(pass)}. The limit reached ${threeDigits(limit)} GFLOP/s.`;
}

/** The spread of the ratios over onnxruntime-web, and the shapes with the lowest. A failed row counts as 0. */
export function convolutions([pass]) {
  const ratioOf = (workload) => ratioOver("onnxruntime-web", pass, workload) ?? 0;
  const workloads = inGroups("convolutions")
    .filter(({ id }) => id in pass.rows)
    .sort((a, b) => ratioOf(a) - ratioOf(b));
  const ratios = workloads.map(ratioOf);
  const at = (share) => times(ratios[Math.round(share * (ratios.length - 1))] ?? 0);
  const spread = `The median of ${ratios.length} shapes is ${times(median(ratios) ?? 0)}, the middle half lies from ${at(0.25)} to ${at(0.75)}`;
  const behind = `${ratios.filter((ratio) => ratio < 1.2).length} are under 1.2×, and ${ratios.filter((ratio) => ratio < 1).length} under 1×`;
  return `${spread}, ${behind}. The worst:\n\n${comparison(pass, workloads.slice(0, 5))}`;
}

function losses(passes) {
  const wins = (peer, values = {}) => values[peer] < values.lanewise;
  const lost = passes.flatMap((pass) =>
    // The sweep of convolutions counts its own.
    WORKLOADS.filter(({ group }) => group !== "convolutions").flatMap((workload) =>
      WASM_PEERS.filter((peer) => wins(peer, pass.rows[workload.id]?.values)).map(
        (peer) => `- ${workload.title}, to ${titleOf(peer)} (${describePass(pass)})`,
      ),
    ),
  );
  return lost.length > 0
    ? `Against other wasm engines, and outside the sweep of convolutions, Lanewise lost these rows:\n\n${lost.join("\n")}`
    : "Outside the sweep of convolutions, no other wasm engine won a row.";
}

export const SECTIONS = {
  headline,
  models: compare("float", "int8"),
  weights: compare("int8-weights"),
  shipped: compare("shipped"),
  untuned: compare("untuned"),
  llm: compare("llm"),
  decoding: compare("decoding"),
  dynamic: compare("dynamic"),
  ops: compare("ops"),
  numerical,
  sweep,
  convolutions,
  training: compare("training"),
  startup: compare("startup"),
  losses,
};
