// The transforms of torch.fft, along one dimension or two.

import { checkChoice, checkInteger } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { normalizeDims } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { checkComplex, fourier, oneSide, realSignalOf } from "../ops/fourier.js";
import { checkFloat } from "../ops/reduce.js";
import { squeeze, transpose, unsqueeze } from "../ops/view.js";
import { type DimAnd, named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";

/** Options of the transforms along one dimension, which by default is the last. */
export interface FftOptions {
  /** The signal's length. The input is cut, or padded with zeros, to fit it. */
  n?: number;
  /** Which direction divides by the length: by default "backward", the inverse. With "ortho" each divides by its root. */
  norm?: "backward" | "forward" | "ortho";
}

/** Options of the transforms along two dimensions, which by default are the last two. */
export interface Fft2Options extends Pick<FftOptions, "norm"> {
  /** The signal's length along each. */
  s?: readonly [number, number];
}

/** With `isReal`, the signal is real and the spectrum holds one side of the last of its dimensions. */
interface Kind {
  readonly who: string;
  readonly inverse?: boolean;
  readonly isReal?: boolean;
}

type Lengths = readonly (number | undefined)[];

function transform(x: Value, kind: Kind, dims: readonly number[], lengths: Lengths, norm: unknown = "backward"): Value {
  const { who, inverse = false, isReal = false } = kind;
  const norms = inverse ? ["forward", "ortho", "backward"] : ["backward", "ortho", "forward"];
  const scaling = norms.indexOf(checkChoice(who, "norm", norm, norms));
  const complex = checkComplex(who, isReal && !inverse ? unsqueeze(checkFloat(who, x), -1) : x);
  const axes = normalizeDims(who, dims, complex.rank - 1);

  const along = (signals: Value, turn: number): Value => {
    const lines = transpose(signals, axes[turn], -2);
    const given = signals.shape[axes[turn]];
    const isOneSided = isReal && turn === axes.length - 1;
    const usual = isOneSided && inverse ? 2 * (given - 1) : given;
    const length = lengths[turn] === undefined ? usual : checkInteger(who, "the length", lengths[turn], 1);
    const result =
      isOneSided && inverse
        ? realSignalOf(who, lines, length, scaling)
        : fourier(who, lines, { length, bins: isOneSided ? oneSide(length) : length, inverse, scaling });
    return transpose(result, axes[turn], -2);
  };
  // The one-sided transform is the one that meets the real signal.
  const turns = [...axes.keys()];
  const result = (inverse ? turns : turns.reverse()).reduce(along, complex);
  return isReal && inverse ? squeeze(result, -1) : result;
}

function alongOne(kind: Kind, x: Tensor, args: DimAnd<FftOptions>): Tensor {
  const { dim = -1, n, norm } = named(kind.who, args, ["dim"], ["n", "norm"]);
  return call(kind.who, (value: Value) => transform(value, kind, [dim], [n], norm), x);
}

type Plane = DimAnd<Fft2Options, readonly [number, number]>;

function alongTwo(kind: Kind, x: Tensor, args: Plane): Tensor {
  const { dim = [-2, -1], s = [undefined, undefined], norm } = named(kind.who, args, ["dim"], ["s", "norm"]);
  for (const [name, pair] of Object.entries({ dim, s })) {
    if (Array.isArray(pair) && pair.length === 2) continue;
    fail("ARGUMENT", `${kind.who}: ${name} must be a pair of integers, not ${describe(pair)}`);
  }
  return call(kind.who, (value: Value) => transform(value, kind, dim, s, norm), x);
}

/**
 * The spectrum of complex signals. A complex number is a last dimension of 2, which `dim` does not count. An input may
 * have 1 there instead, for a real part alone.
 */
export function fft(x: Tensor, ...args: DimAnd<FftOptions>): Tensor {
  return alongOne({ who: "fft" }, x, args);
}

/** The inverse of {@link fft}. */
export function ifft(x: Tensor, ...args: DimAnd<FftOptions>): Tensor {
  return alongOne({ who: "ifft", inverse: true }, x, args);
}

/** One side of the spectrum of real signals: from [..., n] to [..., floor(n / 2) + 1, 2]. */
export function rfft(x: Tensor, ...args: DimAnd<FftOptions>): Tensor {
  return alongOne({ who: "rfft", isReal: true }, x, args);
}

/** The inverse of {@link rfft}. By default `n` is `2 * (bins - 1)`, so a signal of odd length needs it. */
export function irfft(x: Tensor, ...args: DimAnd<FftOptions>): Tensor {
  return alongOne({ who: "irfft", inverse: true, isReal: true }, x, args);
}

/** {@link fft} along two dimensions. */
export function fft2(x: Tensor, ...args: Plane): Tensor {
  return alongTwo({ who: "fft2" }, x, args);
}

/** The inverse of {@link fft2}. */
export function ifft2(x: Tensor, ...args: Plane): Tensor {
  return alongTwo({ who: "ifft2", inverse: true }, x, args);
}

/** {@link rfft} along the second of two dimensions, and {@link fft} along the first. */
export function rfft2(x: Tensor, ...args: Plane): Tensor {
  return alongTwo({ who: "rfft2", isReal: true }, x, args);
}

/** The inverse of {@link rfft2}. */
export function irfft2(x: Tensor, ...args: Plane): Tensor {
  return alongTwo({ who: "irfft2", inverse: true, isReal: true }, x, args);
}
