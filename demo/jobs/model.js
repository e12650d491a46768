import { defaultDevice, ones, profile, rand } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { medianTime, time } from "./timing.js";

/** Gives each size that has no name one of its own, so that the page can ask for it. */
function withNamedSizes({ name, dtype, shape = [] }) {
  return { name, dtype, shape: shape.map((size, dim) => (size === "?" ? `${name}[${dim}]` : size)) };
}

/** 1 is a valid token, token type and mask alike. */
function madeUpFeed({ dtype, shape }, sizes) {
  const fill = dtype.includes("float") ? rand : ones;
  return fill(
    shape.map((size) => (typeof size === "number" ? size : (sizes.get(size) ?? 1))),
    { dtype },
  );
}

/** Yields the model's signature, and then its timings. `sizes` maps the names of dimensions to their sizes. */
export async function* runModel({ source, externalData, sizes }) {
  const start = performance.now();
  const model = await loadOnnx(source, { externalData });
  const load = performance.now() - start;
  const inputs = model.inputs.map(withNamedSizes);
  yield { signature: { inputs, outputs: model.outputs } };

  const feeds = Object.fromEntries(inputs.map((input) => [input.name, madeUpFeed(input, sizes)]));
  const run = () => model.runSync(feeds);
  const firstRun = time(run);
  const latency = medianTime(run, 1000);
  const { ops, nodes } = profile(run);
  yield { timings: { load, firstRun, latency, ops, nodes, peakBytes: defaultDevice().memory().peakBytes } };
}
