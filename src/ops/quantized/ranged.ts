// TensorFlow's MIN_FIRST scheme, as uTensor runs it: codes stand for evenly spaced points between a min and a max.
// A few numbers follow from the ranges, on the host and in the precision that TensorFlow uses; tensor ops do the rest.

import { applyAll } from "../../core/apply.js";
import type { DType } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { toStored } from "../../core/host-array.js";
import type { Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { add, clamp, maximum, mul, sub } from "../arithmetic.js";
import { bitwiseRightShift } from "../compare.js";
import { cast } from "../copy.js";
import { amax, amin } from "../reduce.js";
import { sign, trunc } from "../unary.js";
import { quantizedMatmul } from "./product.js";

export type Ranged = readonly [codes: Value, min: Value, max: Value];

interface Formula {
  readonly who: string;
  readonly dtypes: readonly DType[];
  compute(numbers: number[]): readonly number[];
}

/** Scalars from scalars. As an op it can be part of a plan, where ranges change from one call to the next. */
const rangeFormulaOp: Op<readonly Value[], Formula> = {
  name: "rangeFormula",
  infer(inputs, { who, dtypes }) {
    const several = inputs.find((input) => input.numel !== 1);
    if (several) fail("SHAPE", `${who}: a min or a max is one number, not ${several}`);
    return dtypes.map((dtype) => ({ dtype, shape: [] }));
  },
  host(inputs, outputs, { compute }) {
    compute(inputs.map(({ data }) => Number(data[0]))).forEach((result, i) => {
      outputs[i].data[0] = toStored(outputs[i].dtype, [result])[0];
    });
  },
};

function derive(who: string, inputs: readonly Value[], dtypes: DType[], compute: Formula["compute"]): readonly Value[] {
  return applyAll(rangeFormulaOp, inputs, { who, dtypes, compute });
}

const f32 = Math.fround;
const BYTE_STEPS = 255;
const WORD_STEPS = 2 ** 32 - 1;

/** The greatest float32 below one half. Adding a whole half would carry 0.49999997 up to 1. */
const ALMOST_HALF = 0.5 - 2 ** -25;

/** Halves go away from zero, which neither `Math.round` nor wasm's `nearest` does. */
function roundAway(x: number): number {
  return Math.sign(x) * Math.round(Math.abs(x));
}

function checkRange(who: string, min: number, max: number): void {
  if (min <= max && Number.isFinite(f32(max - min))) return;
  fail("ARGUMENT", `${who}: a range must be finite, with min at most max, not [${min}, ${max}]`);
}

function checkCodes(who: string, { dtype }: Value, ...allowed: DType[]): void {
  if (!allowed.includes(dtype)) fail("DTYPE", `${who}: the codes must be ${allowed.join(" or ")}, not ${dtype}`);
}

/** The code of 0.0, which may lie outside 0 to 255. */
function zeroPoint(who: string, min: number, max: number): number {
  checkRange(who, min, max);
  return min === max ? 0 : -roundAway((min * BYTE_STEPS) / (max - min));
}

/** The value of the least code, which is `min` moved to a whole number of steps, and the step. */
function gridOf(who: string, min: number, max: number, steps: number): [first: number, step: number] {
  checkRange(who, min, max);
  const step = f32(max - min) / steps;
  if (f32(step) === 0) return [min, 0];
  return [f32(roundAway(f32(min / f32(step))) * f32(step)), step];
}

export function quantizeRanged(x: Value, min: Value, max: Value): Ranged {
  if (x.dtype !== "float32") fail("DTYPE", `quantizeV2: the input must be float32, not ${x.dtype}`);
  const dtypes = Array<DType>(4).fill("float32");
  const [low, high, factor, origin] = derive("quantizeV2", [min, max], dtypes, ([least, most]) => {
    checkRange("quantizeV2", least, most);
    const narrowest = f32(Math.max(1, Math.abs(least), Math.abs(most)) / 100);
    const lo = Math.min(0, least);
    const hi = Math.max(0, most, f32(lo + narrowest));
    const k = f32(BYTE_STEPS / f32(hi - lo));
    return [lo, hi, k, roundAway(f32(lo * k))];
  });
  const scaled = mul(x, factor);
  const rounded = trunc(add(scaled, mul(sign(scaled), ALMOST_HALF)));
  return [cast(clamp(sub(rounded, origin), 0, 255), "uint8"), low, high];
}

export function dequantizeRanged([codes, min, max]: Ranged): Value {
  checkCodes("dequantize", codes, "uint8", "int32");
  const isByte = codes.dtype === "uint8";
  const dtype = isByte ? "float32" : "float64";
  const [first, step] = derive("dequantize", [min, max], [dtype, dtype], ([lo, hi]) =>
    gridOf("dequantize", lo, hi, isByte ? BYTE_STEPS : WORD_STEPS),
  );
  const places = isByte ? cast(codes, dtype) : add(cast(codes, dtype), 2 ** 31);
  return cast(add(first, mul(places, step)), "float32");
}

export function matmulRanged([a, ...aRange]: Ranged, [b, ...bRange]: Ranged): Ranged {
  const who = "quantizedMatmul";
  for (const codes of [a, b]) checkCodes(who, codes, "uint8");
  const dtypes: DType[] = ["int32", "int32", "float32", "float32"];
  const [aZero, bZero, min, max] = derive(who, [...aRange, ...bRange], dtypes, ([aLo, aHi, bLo, bHi]) => {
    const step = f32(f32(f32(aHi - aLo) / BYTE_STEPS) * f32(f32(bHi - bLo) / BYTE_STEPS));
    return [zeroPoint(who, aLo, aHi), zeroPoint(who, bLo, bHi), -(2 ** 31) * step, 2 ** 31 * step];
  });
  return [quantizedMatmul({ codes: a, zero: aZero }, { codes: b, zero: bZero }), min, max];
}

export function usedRange([codes, min, max]: Ranged): readonly Value[] {
  const who = "requantizationRange";
  checkCodes(who, codes, "int32");
  if (codes.numel === 0) fail("SHAPE", `${who}: ${codes} has no elements, and so no range`);
  return derive(who, [min, max, amin(codes), amax(codes)], ["float32", "float32"], ([lo, hi, least, most]) => {
    const [first, step] = gridOf(who, lo, hi, WORD_STEPS);
    return [Math.min(0, first + (least + 2 ** 31) * step), first + (most + 2 ** 31) * step];
  });
}

/** In fixed point, with 16 bits of fraction. */
export function requantizeRanged([codes, ...range]: Ranged, min: Value, max: Value): Ranged {
  const who = "requantize";
  checkCodes(who, codes, "int32");
  const dtypes: DType[] = ["int64", "int64", "float32", "float32"];
  const [factor, offset, low, high] = derive(who, [...range, min, max], dtypes, ([lo, hi, newLo, newHi]) => {
    checkRange(who, lo, hi);
    checkRange(who, newLo, newHi);
    if (newLo > 0) fail("ARGUMENT", `${who}: the new min must be at most 0, not ${newLo}`);
    const [width, newWidth] = [f32(hi - lo), f32(newHi - newLo)];
    if (newWidth === 0) return [0, 0, newLo, newHi];
    const middle = Math.trunc(f32(f32(f32(lo + hi) / 2) * f32(BYTE_STEPS / newWidth)) * 65536);
    const origin = Math.trunc((65536 * BYTE_STEPS * newLo) / newWidth);
    return [Math.trunc((BYTE_STEPS * 65536 * width) / newWidth), middle - origin + 32768, newLo, newHi];
  });
  const fixed = add(bitwiseRightShift(mul(cast(codes, "int64"), factor), 32), offset);
  return [cast(clamp(bitwiseRightShift(fixed, 16), 0, 255), "uint8"), low, high];
}

export function reluRanged([codes, min, max]: Ranged): Ranged {
  const who = "quantizedRelu";
  checkCodes(who, codes, "uint8");
  const [zero, low, high] = derive(who, [min, max], ["uint8", "float32", "float32"], ([lo, hi]) => {
    return [Math.min(Math.max(zeroPoint(who, lo, hi), 0), 255), lo, hi];
  });
  return [maximum(codes, zero), low, high];
}

export function addRanged([a, ...aRange]: Ranged, [b, ...bRange]: Ranged): Ranged {
  const who = "quantizedAdd";
  for (const codes of [a, b]) checkCodes(who, codes, "uint8");
  const dtypes: DType[] = ["int32", "int32", "int32", "float32", "float32"];
  const [aStep, bStep, start, min, max] = derive(who, [...aRange, ...bRange], dtypes, ([aLo, aHi, bLo, bHi]) => {
    const reach = 2 ** 14 * Math.max(Math.abs(Math.min(aLo, bLo)), Math.abs(Math.max(aHi, bHi)));
    const firstTwoCodes = (lo: number, hi: number): number[] => {
      const [first, step] = gridOf(who, lo, hi, BYTE_STEPS);
      return [first, f32(first + step)].map((x) => (reach === 0 ? 0 : roundAway((x * WORD_STEPS) / (2 * reach))));
    };
    const [[a0, a1], [b0, b1]] = [firstTwoCodes(aLo, aHi), firstTwoCodes(bLo, bHi)];
    return [a1 - a0, b1 - b0, a0 + b0, -reach, reach];
  });
  return [add(add(mul(cast(a, "int32"), aStep), start), mul(cast(b, "int32"), bStep)), min, max];
}
