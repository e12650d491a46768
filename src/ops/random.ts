// Distributions. Float32 comes straight from the kernel; other dtypes are made from it, or from 64 random bits.

import { apply } from "../core/apply.js";
import { checkChoice, checkInteger, checkNumber } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { type DType, integerRange, isFloat, isInteger } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { NumberArray } from "../core/host-array.js";
import type { Op } from "../core/op.js";
import { formatShape, range, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, remainder, sub } from "./arithmetic.js";
import { bitwiseRightShift, lt } from "./compare.js";
import { cast } from "./copy.js";
import { draw } from "./generator.js";
import { checkFloat } from "./reduce.js";
import { argsort } from "./sort.js";
import { cos, floor, log, sqrt } from "./unary.js";

const LARGEST = Number.MAX_VALUE;

function bits(backend: Backend, shape: Shape): Value {
  return draw(backend, { dtype: "uint64", shape, distribution: "bits", a: 0, b: 0 });
}

function checkFloatType(who: string, dtype: DType): void {
  if (!isFloat(dtype)) fail("DTYPE", `${who}: needs a floating-point dtype, not ${dtype}; for integers use randint`);
}

/** In [0, 1), with no more digits than `dtype` holds, so that none rounds up to 1. */
function unitInterval(backend: Backend, dtype: DType, shape: Shape): Value {
  if (dtype === "float64") return mul(cast(bitwiseRightShift(bits(backend, shape), 11), dtype), 2 ** -53);
  const steps = dtype === "float16" ? 2 ** 11 : 2 ** 8;
  return mul(floor(rand(backend, "float32", shape, 0, steps)), 1 / steps);
}

export function rand(backend: Backend, dtype: DType, shape: Shape, low = 0, high = 1): Value {
  checkFloatType("rand", dtype);
  checkNumber("rand", "high", high, checkNumber("rand", "low", low, -LARGEST, LARGEST), LARGEST);
  if (dtype === "float32") return draw(backend, { dtype, shape, distribution: "uniform", a: low, b: high - low });
  return cast(add(mul(unitInterval(backend, dtype, shape), high - low), low), dtype);
}

export function randn(backend: Backend, dtype: DType, shape: Shape, mean = 0, std = 1): Value {
  checkFloatType("randn", dtype);
  checkNumber("randn", "mean", mean);
  checkNumber("randn", "std", std, 0);
  if (dtype !== "float64") {
    return cast(draw(backend, { dtype: "float32", shape, distribution: "normal", a: mean, b: std }), dtype);
  }
  const radius = sqrt(mul(log(sub(1, unitInterval(backend, dtype, shape))), -2));
  return add(mul(mul(radius, cos(rand(backend, dtype, shape, 0, 2 * Math.PI))), std), mean);
}

/** Each element is `value` with probability `p`, and otherwise 0. */
export function randomMask(
  backend: Backend,
  dtype: DType,
  shape: Shape,
  p: number,
  value = 1,
  reserved?: Value,
): Value {
  checkNumber("bernoulli", "p", p, 0, 1);
  if (dtype === "float64" && value !== 1) return mul(randomMask(backend, dtype, shape, p, 1, reserved), value);
  return cast(draw(backend, { dtype: "float32", shape, distribution: "bernoulli", a: p, b: value }, reserved), dtype);
}

/** Ones with the probabilities in `p`, and otherwise zeros. */
export function bernoulli(p: Value): Value {
  return cast(lt(rand(checkFloat("bernoulli", p).backend, "float32", p.shape), p), p.dtype);
}

/** The integers that `dtype` holds with no gaps. */
function wholeRange(dtype: DType): readonly [number, number] {
  if (isInteger(dtype)) return integerRange(dtype).map(Number) as [number, number];
  if (dtype === "bool") return [0, 1];
  const limit = 2 ** (dtype === "float64" ? 53 : dtype === "float32" ? 24 : dtype === "float16" ? 11 : 8);
  return [-limit, limit];
}

function checkHolds(who: string, dtype: DType, least: number, most: number): void {
  const [lowest, highest] = wholeRange(dtype);
  if (least < lowest || most > highest) fail("DTYPE", `${who}: ${dtype} cannot hold the integers ${least} to ${most}`);
}

/** In [low, high). */
export function randint(backend: Backend, dtype: DType, shape: Shape, low: number, high: number): Value {
  checkInteger("randint", "high", high, checkInteger("randint", "low", low) + 1);
  checkHolds("randint", dtype, low, high - 1);
  const offsets = remainder(bits(backend, shape), BigInt(high) - BigInt(low));
  return cast(add(cast(offsets, "int64"), low), dtype);
}

export function randperm(backend: Backend, count: number, dtype: DType = "int64"): Value {
  checkInteger("randperm", "n", count, 0);
  checkHolds("randperm", dtype, 0, Math.max(count - 1, 0));
  return cast(argsort(bits(backend, [count])), dtype);
}

/** For each uniform number, the first category whose running total passes it. */
export function sampleWithReplacement(weights: NumberArray, uniforms: NumberArray): number[] {
  const totals = new Float64Array(weights);
  for (let i = 1; i < totals.length; i++) totals[i] += totals[i - 1];
  const last = weights.findLastIndex((weight) => weight > 0);
  return Array.from(uniforms, (uniform) => {
    let low = 0;
    for (let high = last; low < high; ) {
      const middle = (low + high) >>> 1;
      if (totals[middle] > uniform * totals[last]) high = middle;
      else low = middle + 1;
    }
    return low;
  });
}

/** Every category, in the order in which exponential clocks with these rates ring. */
export function sampleWithoutReplacement(weights: NumberArray, uniforms: NumberArray): number[] {
  const possible = range(weights.length).filter((i) => weights[i] > 0);
  const times = Float64Array.from(weights, (weight, i) => -Math.log1p(-uniforms[i]) / weight);
  return possible.sort((a, b) => times[a] - times[b]);
}

/** Checks that the weights are a distribution, and counts those that can be drawn. */
export function countPossible(who: string, weights: NumberArray): number {
  let possible = 0;
  for (let i = 0; i < weights.length; i++) {
    if (!(weights[i] >= 0 && weights[i] < Infinity)) {
      fail("ARGUMENT", `${who}: weights must be finite and not negative, not ${weights[i]}`);
    }
    if (weights[i] > 0) possible++;
  }
  return possible;
}

const multinomialOp: Op<readonly [Value, Value], { readonly count: number; readonly replacement: boolean }> = {
  name: "multinomial",
  infer: ([weights], { count }) => ({ dtype: "int64", shape: weights.shape.with(-1, count) }),
  host([weights, uniforms], [samples], { count, replacement }) {
    const rows = samples.data.length / count;
    const rowOf = (data: NumberArray, row: number): NumberArray =>
      data.subarray((data.length / rows) * row, (data.length / rows) * (row + 1));
    const sample = replacement ? sampleWithReplacement : sampleWithoutReplacement;
    for (let row = 0; row < rows; row++) {
      const rowWeights = rowOf(weights.data as NumberArray, row);
      const possible = countPossible("multinomial", rowWeights);
      if (possible < (replacement ? 1 : count)) {
        fail("ARGUMENT", `multinomial: cannot draw ${count} from a row in which ${possible} weights are above zero`);
      }
      const drawn = sample(rowWeights, rowOf(uniforms.data as NumberArray, row));
      for (let i = 0; i < count; i++) samples.data[row * count + i] = BigInt(drawn[i]);
    }
  },
};

/** `count` indices from each row of `weights`, which need not add up to 1. */
export function multinomial(weights: Value, count: number, replacement = false): Value {
  const { rank, shape, backend } = checkFloat("multinomial", weights);
  if (rank !== 1 && rank !== 2) fail("SHAPE", `multinomial: expected 1 or 2 dimensions, not ${formatShape(shape)}`);
  checkInteger("multinomial", "the number of samples", count, 1);
  // One sample is the same either way, and this way needs no sort.
  const replaces = checkChoice("multinomial", "replacement", replacement, [true, false]) || count === 1;
  const uniforms = rand(backend, "float64", replaces ? shape.with(-1, count) : shape);
  return apply(multinomialOp, [weights, uniforms], { count, replacement: replaces });
}
