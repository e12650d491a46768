// Initializers. Each overwrites a tensor, a parameter too, and returns it.

import { checkChoice, checkNumber, checkOptions } from "../core/arguments.js";
import { isHalf } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { withoutGradients } from "../core/mode.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, mul } from "../ops/arithmetic.js";
import { assign } from "../ops/assign.js";
import { orthonormalRows } from "../ops/orthonormal.js";
import { randn } from "../ops/random.js";
import { checkFloat } from "../ops/reduce.js";
import { truncatedNormal } from "../ops/truncated-normal.js";
import { reshape, transpose } from "../ops/view.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import type { Leading } from "./arguments.js";

const GAINS = {
  linear: 1,
  conv1d: 1,
  conv2d: 1,
  conv3d: 1,
  sigmoid: 1,
  tanh: 1.6666666666666667,
  relu: Math.SQRT2,
  selu: 0.75,
};

type Nonlinearity = keyof typeof GAINS | "leaky_relu";

/** The scale that makes up for what a nonlinearity takes from the variance. `slope` is for "leaky_relu". */
export function calculateGain(nonlinearity: Nonlinearity, slope = 0.01): number {
  const who = "calculateGain";
  checkChoice(who, "nonlinearity", nonlinearity, [...Object.keys(GAINS), "leaky_relu"]);
  if (nonlinearity !== "leaky_relu") return GAINS[nonlinearity];
  return Math.sqrt(2 / (1 + checkNumber(who, "slope", slope) ** 2));
}

function filled(who: string, tensor: Tensor, element: number): Tensor {
  unwrap(tensor, who);
  withoutGradients(() => call(who, (x: Value, from: number) => void assign(x, from, who), tensor, element));
  return tensor;
}

/** Sets every element to `value`. */
export function constant_(tensor: Tensor, value: number): Tensor {
  return filled("constant_", tensor, value);
}

/** Sets every element to 0. */
export function zeros_(tensor: Tensor): Tensor {
  return filled("zeros_", tensor, 0);
}

/** Sets every element to 1. */
export function ones_(tensor: Tensor): Tensor {
  return filled("ones_", tensor, 1);
}

/** Uniform from `a` (0) up to `b` (1). */
export function uniform_(tensor: Tensor, ...args: [a?: number, b?: number] | [{ a?: number; b?: number }]): Tensor {
  const { a, b } = named("uniform_", args, ["a", "b"]);
  unwrap(tensor, "uniform_");
  return withoutGradients(() => tensor.uniform_(a, b));
}

/** Normal, by default of mean 0 and deviation 1. */
export function normal_(tensor: Tensor, ...args: Parameters<Tensor["normal_"]>): Tensor {
  unwrap(tensor, "normal_");
  return withoutGradients(() => tensor.normal_(...args));
}

/** Normal, of `mean` (0) and deviation `std` (1), but only from `a` (-2) to `b` (2). Those are values, not deviations. */
export function truncNormal_(
  tensor: Tensor,
  options?: { mean?: number; std?: number; a?: number; b?: number },
): Tensor {
  const who = "truncNormal_";
  const { mean = 0, std = 1, a = -2, b = 2 } = checkOptions(who, options, ["mean", "std", "a", "b"]);
  checkNumber(who, "b", b, checkNumber(who, "a", a));
  if (!Number.isFinite(mean) || !Number.isFinite(std) || std <= 0) {
    fail(
      "ARGUMENT",
      `${who}: mean and std must be finite, and std above 0, not ${describe(mean)} and ${describe(std)}`,
    );
  }
  const fill = (weight: Value): void => {
    const { backend, dtype, shape } = checkFloat(who, weight);
    const drawn = truncatedNormal(
      backend,
      isHalf(dtype) ? "float32" : dtype,
      shape,
      (a - mean) / std,
      (b - mean) / std,
    );
    assign(weight, clamp(add(mul(drawn, std), mean), a, b), who);
  };
  withoutGradients(() => call(who, fill, tensor));
  return tensor;
}

/** How many inputs each output has, and how many outputs each input, in a weight of [out, in, ...kernel]. */
function fansOf(who: string, weight: Value): { fan_in: number; fan_out: number } {
  const { shape } = checkFloat(who, weight);
  if (shape.length < 2) fail("SHAPE", `${who}: a weight has at least 2 dimensions, not ${formatShape(shape)}`);
  const taps = numel(shape.slice(2));
  return { fan_in: shape[1] * taps || 1, fan_out: shape[0] * taps || 1 };
}

type GainArgs = Leading<"gain", number>;

function gainOf(who: string, args: GainArgs): number {
  return checkNumber(who, "gain", named(who, args, ["gain"]).gain ?? 1, 0);
}

function uniformWithDeviation(tensor: Tensor, deviation: number): Tensor {
  return uniform_(tensor, -Math.sqrt(3) * deviation, Math.sqrt(3) * deviation);
}

function xavierDeviation(who: string, tensor: Tensor, args: GainArgs): number {
  const fans = fansOf(who, unwrap(tensor, who));
  return gainOf(who, args) * Math.sqrt(2 / (fans.fan_in + fans.fan_out));
}

/** Uniform, with a deviation of `gain * sqrt(2 / (fanIn + fanOut))`. */
export function xavierUniform_(tensor: Tensor, ...args: GainArgs): Tensor {
  return uniformWithDeviation(tensor, xavierDeviation("xavierUniform_", tensor, args));
}

/** Normal, with a deviation of `gain * sqrt(2 / (fanIn + fanOut))`. */
export function xavierNormal_(tensor: Tensor, ...args: GainArgs): Tensor {
  return normal_(tensor, 0, xavierDeviation("xavierNormal_", tensor, args));
}

interface KaimingOptions {
  /** The slope of "leaky_relu", by default 0. */
  a?: number;
  /** "fan_in", the default, keeps the variance of the outputs, and "fan_out" that of the gradients. */
  mode?: "fan_in" | "fan_out";
  /** By default "leaky_relu". */
  nonlinearity?: Nonlinearity;
}

function kaimingDeviation(who: string, tensor: Tensor, options: KaimingOptions | undefined): number {
  const given = checkOptions(who, options, ["a", "mode", "nonlinearity"]);
  const { a = 0, mode = "fan_in", nonlinearity = "leaky_relu" } = given;
  const fan = fansOf(who, unwrap(tensor, who))[checkChoice(who, "mode", mode, ["fan_in", "fan_out"] as const)];
  return calculateGain(nonlinearity, a) / Math.sqrt(fan);
}

/** Uniform, with a deviation of the nonlinearity's gain over the root of the fan. */
export function kaimingUniform_(tensor: Tensor, options?: KaimingOptions): Tensor {
  return uniformWithDeviation(tensor, kaimingDeviation("kaimingUniform_", tensor, options));
}

/** Normal, with a deviation of the nonlinearity's gain over the root of the fan. */
export function kaimingNormal_(tensor: Tensor, options?: KaimingOptions): Tensor {
  return normal_(tensor, 0, kaimingDeviation("kaimingNormal_", tensor, options));
}

/** `gain` times a random matrix [first size, the rest] whose rows, or columns if those are fewer, are orthonormal. */
export function orthogonal_(tensor: Tensor, ...args: GainArgs): Tensor {
  const who = "orthogonal_";
  const gain = gainOf(who, args);
  const fill = (weight: Value): void => {
    const [rows, columns] = [weight.shape[0], fansOf(who, weight).fan_in];
    if (weight.numel === 0) return;
    const wide = orthonormalRows(randn(weight.backend, "float32", [Math.min(rows, columns), Math.max(rows, columns)]));
    assign(weight, reshape(mul(rows > columns ? transpose(wide, 0, 1) : wide, gain), weight.shape), who);
  };
  withoutGradients(() => call(who, fill, tensor));
  return tensor;
}
