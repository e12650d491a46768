// Small models, written in place.
import assert from "node:assert/strict";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { makeTensor, makeValueInfo } from "../../../dist/onnx/format/build.js";
import { encode } from "../../../dist/onnx/format/encode.js";
import { create } from "../../../dist/onnx/format/schema.js";

export { makeNode as node } from "../../../dist/onnx/format/build.js";
export { create, makeTensor };

/** `inputs` maps names to [dtype, shape], and `constants` to [dtype, shape, elements] or a TensorProto. */
export function graphOf({ nodes = [], inputs = {}, outputs = ["y"], constants = {}, sparse = [] }) {
  return create("graph", {
    node: nodes,
    sparseInitializer: sparse,
    input: Object.entries(inputs).map(([name, type]) => (type ? makeValueInfo(name, ...type) : { name })),
    output: outputs.map((output) => (Array.isArray(output) ? makeValueInfo(...output) : { name: output })),
    initializer: Object.entries(constants).map(([name, content]) =>
      Array.isArray(content) ? makeTensor(name, ...content) : { ...content, name },
    ),
  });
}

export function modelOf({ opset = 21, functions = [], ...graph }) {
  const opsetImport = [{ domain: "", version: opset }];
  return encode("model", create("model", { irVersion: 10, opsetImport, functions, graph: graphOf(graph) }));
}

/** Runs a model once. `feeds` maps names to [dtype, shape, elements]; the outputs come back as nested arrays. */
export async function evaluate({ feeds = {}, ...model }) {
  const entries = Object.entries(feeds);
  const inputs = Object.fromEntries(entries.map(([name, [dtype, shape]]) => [name, [dtype, shape]]));
  const tensors = entries.map(([name, [dtype, shape, elements]]) => [name, tensor(elements, { dtype, shape })]);
  const loaded = await loadOnnx(modelOf({ inputs, ...model }));
  try {
    const results = Object.entries(loaded.runSync(Object.fromEntries(tensors)));
    tensors.push(...results);
    return Object.fromEntries(results.map(([name, result]) => [name, result.toArray()]));
  } finally {
    for (const [, each] of tensors) each.dispose();
    loaded.dispose();
  }
}

export const floats = (shape, elements) => ["float32", shape, elements];
export const integers = (...elements) => ["int64", [elements.length], elements];
export const integer = (element) => ["int64", [], [element]];

export function assertNear(actual, expected, tolerance = 1e-4) {
  const [got, wanted] = [[actual].flat(Infinity), [expected].flat(Infinity)];
  assert.equal(got.length, wanted.length);
  assert.ok(
    got.every((element, i) => element === wanted[i] || Math.abs(element - wanted[i]) <= tolerance),
    `${got} is not ${wanted}`,
  );
}
