// The discrete Fourier transform, on the host and in float64. A last dimension of 2 holds real and imaginary parts.

import { apply } from "../core/apply.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { checkFloat } from "./reduce.js";

/** Transforms interleaved complex numbers in place. */
type Transform = (data: Float64Array) => void;

const fourierOp: Op<readonly [Value], { readonly sign: number }> = {
  name: "fourier",
  infer([x]) {
    checkFloat("fourier", x);
    if (x.rank < 2 || x.shape[x.rank - 1] !== 2) fail("SHAPE", `fourier: expected [..., length, 2], not ${x}`);
    return { dtype: x.dtype, shape: x.shape };
  },
  host([x], [y], { sign }) {
    const [source, target] = [x.data as Float64Array, y.data as Float64Array];
    if (source.length === 0) return;
    const length = x.shape[x.shape.length - 2];
    const transform = (isPowerOfTwo(length) ? radix2 : bluestein)(length, sign);
    const line = new Float64Array(2 * length);
    for (let start = 0; start < source.length; start += line.length) {
      line.set(source.subarray(start, start + line.length));
      const isReal = sign < 0 && line.every((part, i) => i % 2 === 0 || part === 0);
      transform(line);
      if (isReal) settleRealBins(line);
      target.set(line, start);
    }
  },
  gradient: ({ grad, attrs }) => [apply(fourierOp, [grad], { sign: -attrs.sign })],
};

/** Transforms [..., length, 2] along its length. The inverse is not divided by the length. */
export function fourier(x: Value, inverse = false): Value {
  return apply(fourierOp, [x], { sign: inverse ? 1 : -1 });
}

/** Below the rounding of float64, yet its square is no denormal in float32. */
const HAIR = 2 ** -56;

/**
 * A real signal's constant and its highest frequency are real, and rounding must not choose between a phase of π and
 * of −π for them. PyTorch gives a negative constant π, but its export of atan2 does so only above the axis, so that bin
 * goes a hair above. The other stays on the axis, which that export reads as onnxruntime's rounding mostly has it.
 */
function settleRealBins(spectrum: Float64Array): void {
  const length = spectrum.length / 2;
  spectrum[1] = Math.max(-spectrum[0], 0) * HAIR;
  if (length % 2 === 0) spectrum[length + 1] = 0;
}

function isPowerOfTwo(length: number): boolean {
  return (length & (length - 1)) === 0;
}

function unitCircle(count: number, angle: (i: number) => number): Float64Array {
  return Float64Array.from({ length: 2 * count }, (_, i) => (i % 2 ? Math.sin : Math.cos)(angle(i >> 1)));
}

function radix2(length: number, sign: number): Transform {
  const roots = unitCircle(length >> 1, (i) => (sign * 2 * Math.PI * i) / length);
  const reversed = new Int32Array(length);
  for (let i = 1; i < length; i++) reversed[i] = (reversed[i >> 1] >> 1) | (i & 1 ? length >> 1 : 0);
  const input = new Float64Array(2 * length);
  return (data) => {
    input.set(data);
    for (let i = 0; i < length; i++) {
      data[2 * i] = input[2 * reversed[i]];
      data[2 * i + 1] = input[2 * reversed[i] + 1];
    }
    for (let span = 2, rootStep = length; span <= length; span *= 2, rootStep >>= 1) {
      for (let start = 0; start < 2 * length; start += 2 * span) {
        for (let a = start, root = 0; a < start + span; a += 2, root += rootStep) {
          const b = a + span;
          const real = data[b] * roots[root] - data[b + 1] * roots[root + 1];
          const imaginary = data[b] * roots[root + 1] + data[b + 1] * roots[root];
          data[b] = data[a] - real;
          data[b + 1] = data[a + 1] - imaginary;
          data[a] += real;
          data[a + 1] += imaginary;
        }
      }
    }
  };
}

function multiplyBy(data: Float64Array, factors: Float64Array): void {
  for (let i = 0; i < factors.length; i += 2) {
    const real = data[i] * factors[i] - data[i + 1] * factors[i + 1];
    data[i + 1] = data[i] * factors[i + 1] + data[i + 1] * factors[i];
    data[i] = real;
  }
}

/** Any length, as a convolution with a chirp, which transforms of a power of two compute. */
function bluestein(length: number, sign: number): Transform {
  const padded = 2 ** Math.ceil(Math.log2(2 * length - 1));
  const [forward, backward] = [radix2(padded, -1), radix2(padded, 1)];
  const chirp = unitCircle(length, (i) => (sign * Math.PI * ((i * i) % (2 * length))) / length);
  const filter = new Float64Array(2 * padded);
  for (let i = 0; i < length; i++) {
    const conjugate = [chirp[2 * i] / padded, -chirp[2 * i + 1] / padded];
    filter.set(conjugate, 2 * i);
    filter.set(conjugate, 2 * ((padded - i) % padded));
  }
  forward(filter);
  const work = new Float64Array(2 * padded);
  return (data) => {
    work.fill(0, data.length).set(data);
    multiplyBy(work, chirp);
    forward(work);
    multiplyBy(work, filter);
    backward(work);
    multiplyBy(work, chirp);
    data.set(work.subarray(0, data.length));
  };
}
