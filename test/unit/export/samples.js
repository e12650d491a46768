// Exported files, each with inputs and the outputs that they must give: `{ bytes, runs: [{ inputs, outputs }] }`.
// Tensors are host arrays, `{ dtype, shape, data }`, so that any runtime can be checked against them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { manualSeed, noGrad, rand, randint, randn, scope, Tensor, tensor } from "lanewise";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { mapValues } from "../../models/arrays.js";
import { expectedFile, keyOf, loadFamilies, requestOf } from "../ops/case.js";
import { formsOf, makeInputs, outputsOf } from "../ops/harness.js";
import { SIZES } from "./models.js";

export const onHost = (x) => ({ dtype: x.dtype, shape: [...x.shape], data: [...x.dataSync()] });
const byName = (inputs) => Object.fromEntries(inputs.map((input, i) => [`x${i}`, input]));

const FILLS = {
  normal: (shape) => randn(shape).mul(2),
  unit: (shape) => rand(shape).mul(0.9).add(0.05),
  sign: (shape) => randn(shape).sign(),
  bool: (shape) => rand(shape).lt(0.3),
  int64: (shape) => randint(0, 5, shape),
};

function tensorsIn(result) {
  return result instanceof Tensor ? [result] : Object.values(result ?? {}).flatMap(tensorsIn);
}

/** An entry of models.js. What it must give is what it gives eagerly, which the tests of nn hold to PyTorch. */
export function modelSample({ make, shapes, sizes }) {
  const words = shapes.map((shape) => shape.split(" "));
  const fills = words.map((list) => FILLS[list[0] in FILLS ? list.shift() : "normal"]);
  const sizeOf = (word, round) => ({ ...SIZES, ...sizes })[word]?.[round] ?? Number(word);
  const inputsOf = (round) => words.map((list, i) => fills[i](list.map((word) => sizeOf(word, round))));
  const dynamicAxes = byName(
    words.map((list) => Object.fromEntries([...list.entries()].filter(([, word]) => word in SIZES))),
  );
  manualSeed(1);
  const model = make();
  try {
    return scope(() => {
      // Fresh layers have weights of one and zero, which would hide a mix-up.
      for (const state of Object.values(model.stateDict?.() ?? {}))
        noGrad(() => state.dtype === "float32" && state.add_(rand(state.shape).mul(0.3)));
      const bytes = exportOnnx(model, byName(inputsOf(0)), { dynamicAxes });
      const run = (inputs) => (typeof model === "function" ? model(...inputs) : model.eval().forward(...inputs));
      const runs = [0, 1, 2].map(inputsOf).map((inputs) => ({
        inputs: byName(inputs.map(onHost)),
        outputs: tensorsIn(run(inputs)).map(onHost),
      }));
      return { bytes, runs };
    });
  } finally {
    model.dispose?.();
  }
}

/** The op case table, with PyTorch's results: `{ name, label, inputs, sample() }`, where `inputs` is text. */
export async function opCases() {
  return [...(await loadFamilies())].flatMap(([family, cases]) => {
    const results = JSON.parse(readFileSync(expectedFile(family), "utf8"));
    return cases.map((opCase) => {
      const expected = results[keyOf(opCase)];
      // The last form is the one in place, where there is one.
      const form = Object.values(formsOf(opCase, expected)).at(-1);
      const outputs = expected.outputs.map(([dtype, shape, data]) => ({ dtype, shape, data }));
      const sample = () =>
        scope(() => {
          const inputs = makeInputs(opCase.args).map((x) => x.detach());
          const bytes = exportOnnx(
            (...given) =>
              outputsOf(
                form,
                opCase.args,
                given.map((x) => x.clone()),
              ),
            byName(inputs),
          );
          return { bytes, runs: [{ inputs: byName(inputs.map(onHost)), outputs }] };
        });
      return {
        name: opCase.name,
        label: keyOf(opCase),
        inputs: JSON.stringify(JSON.parse(requestOf(opCase)).args),
        sample,
      };
    });
  });
}

/** Of the largest expected element. Integers must be exact. */
const TOLERANCE = { float64: 1e-6, float32: 2e-5, float16: 4e-3, bfloat16: 3e-2 };

export function assertSame(actual, expected, what) {
  const types = (list) => list.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(" ");
  assert.equal(types(actual), types(expected), `${what}: got ${types(actual)}, not ${types(expected)}`);
  for (const [i, { dtype, data }] of expected.entries()) {
    const numbers = data.map(Number);
    const allowed =
      TOLERANCE[dtype] * numbers.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0.1);
    const matches = (element, at) =>
      dtype in TOLERANCE
        ? Object.is(Number(element), numbers[at]) || Math.abs(element - numbers[at]) <= allowed
        : String(element) === String(data[at]);
    const at = actual[i].data.findIndex((element, at) => !matches(element, at));
    assert.equal(at, -1, `${what}: element ${at} of output ${i} is ${actual[i].data[at]}, not ${data[at]}`);
  }
}

/** Loads a sample's file, and checks each of its runs. */
export async function checkRoundTrip({ bytes, runs }, what = "loadOnnx") {
  const model = await loadOnnx(bytes);
  try {
    for (const [i, { inputs, outputs }] of runs.entries()) {
      const feeds = () => mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape }));
      assertSame(
        scope(() => Object.values(model.runSync(feeds())).map(onHost)),
        outputs,
        `${what}, run ${i}`,
      );
    }
  } finally {
    model.dispose();
  }
}
