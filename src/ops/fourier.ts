// The discrete Fourier transform, computed in float64. A last dimension of 2 holds real and imaginary parts.

import { apply } from "../core/apply.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { mul } from "./arithmetic.js";
import { cast } from "./copy.js";
import { sequence } from "./create.js";
import { checkFloat, widened } from "./reduce.js";
import { narrow, slice, unsqueeze } from "./view.js";

export interface FourierAttrs {
  /** The signal is cut, or padded with zeros, to this length. */
  readonly length: number;
  /** How many frequencies are kept, from the first on. */
  readonly bins: number;
  readonly inverse: boolean;
  /** The result is divided this many times by the root of the length: 0, 1 or 2. */
  readonly scaling: number;
  /**
   * A real signal's constant and its highest frequency are real, and rounding must not choose between a phase of π and
   * of −π for them. PyTorch gives a negative constant π, but its export of atan2 does so only above the axis, so with
   * this that bin goes a hair above. The other stays on the axis, which that export reads as onnxruntime's rounding
   * mostly has it. That export also gives NaN for a bin of exactly 0, as a constant signal has, where PyTorch gives 0.
   * So such a bin goes a hair to the right.
   */
  readonly settlesPhases?: boolean;
}

/** From [..., at most `length`, 1 or 2], in float32 or float64, to [..., bins, 2]. */
export const fourierOp: Op<readonly [Value], FourierAttrs> = {
  name: "fourier",
  infer: ([x], { bins }) => ({ dtype: x.dtype, shape: [...x.shape.slice(0, -2), bins, 2] }),
  gradient({ grad, inputs: [x], attrs: { length, inverse, scaling } }) {
    const [bins, parts] = x.shape.slice(-2);
    return [narrow(apply(fourierOp, [grad], { length, bins, inverse: !inverse, scaling }), -1, 0, parts)];
  },
};

/** Transforms real or complex signals, [..., n, 1 or 2], along `n`. */
export function fourier(who: string, x: Value, attrs: FourierAttrs): Value {
  checkComplex(who, x);
  if (attrs.length < 1) fail("SHAPE", `${who}: the length of the transform must not be ${attrs.length}`);
  return cast(apply(fourierOp, [widened(slice(x, -2, 0, attrs.length))], attrs), x.dtype);
}

export function checkComplex(who: string, x: Value): Value {
  const parts = checkFloat(who, x).shape.at(-1);
  if (x.rank >= 2 && (parts === 1 || parts === 2)) return x;
  return fail("SHAPE", `${who}: the last dimension must be 1 or 2, for complex, not ${x}`);
}

/** How many frequencies of a real signal are not the mirror image of another. */
export function oneSide(length: number): number {
  return Math.floor(length / 2) + 1;
}

/** The real signals, [..., length, 1], that have these one-sided spectra. */
export function realSignalOf(who: string, spectra: Value, length: number, scaling: number): Value {
  const kept = widened(slice(checkComplex(who, spectra), -2, 0, oneSide(length)));
  // To the real part, a frequency and its mirror image add the same.
  const share = (k: number): number => (k === 0 || 2 * k === length ? 1 : 2);
  const shares = unsqueeze(sequence(who, kept.backend, kept.dtype, kept.shape[kept.rank - 2], share), 1);
  const signals = fourier(who, mul(kept, shares), { length, bins: length, inverse: true, scaling });
  return cast(narrow(signals, -1, 0, 1), spectra.dtype);
}

/** Element `i` of a sum of cosines of 0, 1, 2 and so on turns in each `period`, with these amplitudes. */
export function cosineSum(amplitudes: readonly number[], i: number, period: number): number {
  return amplitudes.reduce((total, a, k) => total + a * Math.cos(k * i * ((2 * Math.PI) / period)), 0);
}
