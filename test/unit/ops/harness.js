// Runs one case of the op table in every way that a user can, and compares each with PyTorch's results.

import assert from "node:assert/strict";
import * as lanewise from "lanewise";
import * as fft from "lanewise/fft";
import * as linalg from "lanewise/linalg";
import * as nn from "lanewise/nn";
import { mapInputs, seededRandom } from "./case.js";

/** Every function that the package exports, under the name that a case gives it. */
export const FUNCTIONS = new Map([
  ...Object.entries(lanewise),
  ...Object.entries({ nn, linalg, fft }).flatMap(([entry, all]) =>
    Object.entries(all).map(([name, exported]) => [`${entry}.${name}`, exported]),
  ),
]);

const { compile, grad, scope, Tensor, tensor } = lanewise;

/** Of an element, or of the largest element if that is more. Integers must be exact. */
const TOLERANCE = { float64: 1e-11, float32: 1e-5, float16: 4e-3, bfloat16: 3e-2 };

const STEP = 1e-6;

function assertMatches(actual, [dtype, shape, elements], what) {
  assert.deepEqual(
    { dtype: actual.dtype, shape: actual.shape },
    { dtype, shape },
    `${what}: ${actual.dtype}[${actual.shape}] is not ${dtype}[${shape}]`,
  );
  const data = [...actual.dataSync()];
  const message = `${what}:\n  got      ${data.join(" ")}\n  expected ${elements.join(" ")}`;
  if (!(dtype in TOLERANCE)) return assert.deepEqual(data.map(String), elements.map(String), message);
  const expected = elements.map(Number);
  const allowed = TOLERANCE[dtype] * Math.max(0.1, ...expected.filter(Number.isFinite).map(Math.abs));
  const isClose = (element, i) => Object.is(element, expected[i]) || Math.abs(element - expected[i]) <= allowed;
  assert.ok(data.every(isClose), message);
}

/** The same elements under other strides. Each takes a row-major tensor. */
export const LAYOUTS = {
  "row-major": (x) => x,
  "channels-last": (x) => (x.shape.length < 2 ? x : x.movedim(1, -1).contiguous().movedim(-1, 1)),
  // Reversed dimensions, an offset, and a wrong element in every gap.
  strided(x) {
    const reversed = [...x.shape.keys()].reverse();
    const wrong = lanewise.fullLike(x, x.dtype in TOLERANCE ? Number.NaN : 1);
    return lanewise
      .stack([wrong.permute(reversed), x.permute(reversed)], -1)
      .contiguous()
      .select(-1, 1)
      .permute(reversed);
  },
};

/** The function, the method and the in-place method, as far as they exist. */
export function formsOf({ name, args, run }, { outputs }) {
  if (run) return { [name]: run };
  const forms = {};
  const takesTensor = args[0]?.elements !== undefined;
  const inPlace = name.endsWith("_") ? name : `${name}_`;
  const fits = takesTensor && outputs[0]?.[0] === args[0].dtype && `${outputs[0][1]}` === `${args[0].shape}`;
  if (FUNCTIONS.has(name)) forms[name] = FUNCTIONS.get(name);
  if (takesTensor && name !== inPlace && name in Tensor.prototype && name !== "where") {
    forms[`Tensor.${name}`] = (x, ...rest) => x[name](...rest);
  }
  if (fits && inPlace in Tensor.prototype) {
    forms[`Tensor.${inPlace}`] = (x, ...rest) => {
      const target = x.clone();
      assert.equal(target[inPlace](...rest), target);
      return target;
    };
  }
  assert.notDeepEqual(forms, {}, `the package has no ${name}`);
  return forms;
}

export function makeInputs(args, device, change = (x) => x) {
  const inputs = [];
  mapInputs(args, ({ dtype, shape, elements, differentiable }, place) => {
    const x = change(tensor(elements(place), { dtype, shape, device }));
    inputs.push(differentiable ? x.detach().requiresGrad_() : x);
  });
  return inputs;
}

/** A list of tensors from a tensor, a list, a record such as `{ values, indices }`, or a boolean. */
export function outputsOf(form, args, inputs) {
  const result = form(...mapInputs(args, (_, place) => inputs[place]));
  if (typeof result === "boolean") return [tensor(result, { dtype: "bool" })];
  return result instanceof Tensor ? [result] : Object.values(result);
}

/** The scalar that is differentiated. test/reference/op_cases.py uses the same weights. */
export function weightedSum(outputs) {
  return outputs
    .flatMap((output, place) => {
      const { dtype, shape, device } = output;
      const weights = Array.from({ length: output.numel() }, (_, i) => Math.cos(i * 0.7 + place));
      return dtype in TOLERANCE ? [output.mul(tensor(weights, { dtype, shape, device })).sum()] : [];
    })
    .reduce((total, term) => total.add(term));
}

export function evaluate(form, args, inputs, expected) {
  const outputs = outputsOf(form, args, inputs);
  const leaves = inputs.filter((input) => input.requiresGrad);
  if (!expected.gradients) return { outputs, gradients: [] };
  return { outputs, gradients: grad(weightedSum(outputs), leaves, { allowUnused: true }) };
}

export function assertResults(actual, expected, how) {
  for (const kind of ["outputs", "gradients"]) {
    assert.equal(actual[kind].length, expected[kind]?.length ?? 0, `${how}: the number of ${kind}`);
    for (const [i, result] of actual[kind].entries()) assertMatches(result, expected[kind][i], `${how}, ${kind}[${i}]`);
  }
}

function randomDirection(leaf, random) {
  const steps = Array.from({ length: leaf.numel() }, () => random() - 0.5);
  return tensor(steps, { dtype: "float64", shape: leaf.shape, device: leaf.device });
}

/** Moves each input along a random direction, in float64, and compares the slope with our gradient. */
function checkDifferences(form, args, device, gradients) {
  const inputs = makeInputs(args, device, (x) => (x.dtype in TOLERANCE ? x.to("float64") : x));
  const random = seededRandom("direction");
  inputs
    .filter((input) => input.requiresGrad)
    .forEach((leaf, i) => {
      const direction = randomDirection(leaf, random);
      const [before, after] = [-STEP, STEP].map((distance) => {
        const moved = inputs.map((input) =>
          (input === leaf ? input.add(direction.mul(distance)) : input.clone()).detach(),
        );
        return weightedSum(outputsOf(form, args, moved)).item();
      });
      const terms = gradients[i].to("float64").mul(direction);
      const [slope, claimed] = [(after - before) / (2 * STEP), terms.sum().item()];
      const allowed = 10 * Math.max(TOLERANCE[gradients[i].dtype], 1e-6) * (0.1 + terms.abs().sum().item());
      assert.ok(Math.abs(slope - claimed) <= allowed, `gradients[${i}] gives a slope of ${claimed}, not ${slope}`);
    });
}

/** Moves all the inputs along one direction, in float64, and compares the gradients' change with second derivatives. */
function checkSecondDerivatives(form, args, device) {
  const inputs = makeInputs(args, device, (x) => (x.dtype in TOLERANCE ? x.to("float64") : x));
  const random = seededRandom("direction");
  const leavesOf = (point) => point.filter((input) => input.requiresGrad);
  const directions = new Map(leavesOf(inputs).map((leaf) => [leaf, randomDirection(leaf, random)]));
  const gradientsAt = (point, createGraph) =>
    grad(weightedSum(outputsOf(form, args, point)), leavesOf(point), { allowUnused: true, createGraph });
  const [before, after] = [-STEP, STEP].map((distance) => {
    const move = (input) => input.add(directions.get(input).mul(distance)).detach().requiresGrad_();
    return gradientsAt(inputs.map((input) => (input.requiresGrad ? move(input) : input.clone())));
  });
  const slope = gradientsAt(inputs, true)
    .map((gradient, i) => gradient.mul([...directions.values()][i]).sum())
    .reduce((total, term) => total.add(term));
  const leaves = leavesOf(inputs);
  const claimed = slope.requiresGrad
    ? grad(slope, leaves, { allowUnused: true })
    : leaves.map((x) => lanewise.zerosLike(x));
  for (const [i, second] of claimed.entries()) {
    const change = after[i].sub(before[i]).div(2 * STEP);
    const isClose = lanewise.allclose(second, change, { rtol: 1e-4, atol: 1e-5 });
    assert.ok(isClose, `second derivatives[${i}] are ${second.dataSync()}, not ${change.dataSync()}`);
  }
}

function hasSlope({ outputs, gradients }) {
  return gradients !== undefined && outputs.every(([, , elements]) => elements.map(Number).every(Number.isFinite));
}

/** The first call captures, and the second replays. */
function checkCompiled(form, args, device, expected) {
  const compiled = compile((...inputs) => evaluate(form, args, inputs, expected));
  try {
    for (const call of ["capture", "replay"]) assertResults(compiled(...makeInputs(args, device)), expected, call);
  } finally {
    compiled.dispose();
  }
}

export function checkCase(opCase, expected, device) {
  const { args, differences, compiles } = opCase;
  const forms = Object.entries(formsOf(opCase, expected));
  const [[, firstForm]] = forms;
  const before = device.memory();
  scope(() => {
    for (const [formName, form] of forms) {
      for (const [layout, arrange] of Object.entries(LAYOUTS)) {
        const results = evaluate(form, args, makeInputs(args, device, arrange), expected);
        assertResults(results, expected, `${formName} on ${layout} inputs`);
        if (differences && form === firstForm && layout === "row-major" && hasSlope(expected)) {
          checkDifferences(form, args, device, results.gradients);
          checkSecondDerivatives(form, args, device);
        }
      }
    }
    if (compiles) checkCompiled(firstForm, args, device, expected);
  });
  const after = device.memory();
  assert.deepEqual([after.tensors, after.liveBytes], [before.tensors, before.liveBytes], "tensors and bytes leaked");
}
