// Plain float64 references for matrix products and convolutions, and seeded operands for them.
import assert from "node:assert/strict";
import { framed } from "../../../dist/core/frame.js";
import { viewOf } from "../../../dist/core/value.js";
import { fromHost, toHost } from "../../../dist/ops/transfer.js";
import { onEachBuild } from "../../support/devices.js";

export const count = (shape) => shape.reduce((product, size) => product * size, 1);

/** Seeded choices, by a linear congruential generator. */
export function seeded(seed) {
  let state = seed;
  const uniform = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
  const integer = (least, most) => least + Math.floor(uniform() * (most - least + 1));
  return {
    integer,
    pick: (choices) => choices[integer(0, choices.length - 1)],
    array: (shape) => ({ shape, data: Float32Array.from({ length: count(shape) }, () => 2 * uniform() - 1) }),
  };
}

/** The coordinates of each element of `shape`, in row-major order. */
export function places(shape) {
  return shape.reduce((list, size) => list.flatMap((at) => Array.from({ length: size }, (_, i) => [...at, i])), [[]]);
}

/** The row-major index of `place`, whose last coordinates broadcast to `shape`. */
export function indexOf(place, shape) {
  const own = place.slice(place.length - shape.length);
  return shape.reduce((index, size, dim) => index * size + (size === 1 ? 0 : own[dim]), 0);
}

/** Puts an array on the device with its dimensions in `order`, outermost first, and `gap` NaNs after each run. */
export function upload(backend, { shape, data }, { order = [...shape.keys()], gap = 0, spread = 1 } = {}) {
  const strides = [];
  let size = spread;
  for (const dim of order.toReversed()) {
    strides[dim] = size;
    size = size * shape[dim] + gap;
  }
  const stored = new Float32Array(size + gap).fill(Number.NaN);
  for (let index = 0; index < data.length; index++) {
    let at = gap;
    for (let dim = shape.length - 1, rest = index; dim >= 0; rest = Math.floor(rest / shape[dim--])) {
      at += (rest % shape[dim]) * strides[dim];
    }
    stored[at] = data[index];
  }
  return viewOf(fromHost(backend, "float32", [stored.length], stored), { shape, strides, offset: gap });
}

/** Any order of dimensions, sometimes with gaps, and sometimes with no stride of 1. */
export function anyLayout(random, rank) {
  const order = [];
  for (let dim = 0; dim < rank; dim++) order.splice(random.integer(0, dim), 0, dim);
  return { order, gap: random.pick([0, 0, 1]), spread: random.pick([1, 1, 1, 2]) };
}

export const elementsOf = (value) => toHost("test", value).data;

/** Every element is within `tolerance` of the largest expected one, or of 1. */
export function assertClose(value, expected, label, tolerance = 2e-6) {
  assert.deepEqual(value.shape, expected.shape, label);
  const actual = elementsOf(value);
  const bound = tolerance * expected.data.reduce((most, x) => Math.max(most, Math.abs(x)), 1);
  const wrong = expected.data.findIndex((x, i) => !(Math.abs(actual[i] - x) <= bound));
  assert.equal(wrong, -1, `${label}: element ${wrong} is ${actual[wrong]}, not ${expected.data[wrong]}`);
}

/** Runs `check(backend, item)` for each item on each build. */
export function checkEach(items, check, options) {
  onEachBuild((backend) => {
    for (const item of items) framed(() => void check(backend, item));
  }, options);
}

export function referenceMatmul(a, b) {
  const [rows, depth] = a.shape.slice(-2);
  const columns = b.shape.at(-1);
  const [aBatch, bBatch] = [a.shape.slice(0, -2), b.shape.slice(0, -2)];
  const rank = Math.max(aBatch.length, bBatch.length);
  const batch = Array.from({ length: rank }, (_, dim) =>
    Math.max(aBatch.at(dim - rank) ?? 1, bBatch.at(dim - rank) ?? 1),
  );
  const data = new Float64Array(count(batch) * rows * columns);
  places(batch).forEach((place, item) => {
    const [left, right] = [indexOf(place, aBatch) * rows * depth, indexOf(place, bBatch) * depth * columns];
    for (let m = 0; m < rows; m++) {
      for (let k = 0; k < depth; k++) {
        for (let n = 0; n < columns; n++) {
          data[(item * rows + m) * columns + n] += a.data[left + m * depth + k] * b.data[right + k * columns + n];
        }
      }
    }
  });
  return { shape: [...batch, rows, columns], data };
}

/**
 * A convolution of `x` with `weight` has the shape of `y`. Returns it, and the gradients of its dot product with `y`:
 * the one for `x` is the transposed convolution of `y`.
 */
export function referenceConv(x, weight, y, { stride, dilation, padBefore, groups }) {
  const [output, xGrad, weightGrad] = [y, x, weight].map(({ shape }) => ({
    shape,
    data: new Float64Array(count(shape)),
  }));
  const [inputSizes, kernel, outputSizes] = [x, weight, y].map(({ shape }) => shape.slice(2));
  const [inputArea, tapCount, outputArea] = [inputSizes, kernel, outputSizes].map(count);
  const [filters, channels] = weight.shape;
  const taps = places(kernel);
  places(outputSizes).forEach((place, pixel) => {
    taps.forEach((tap, tapIndex) => {
      const source = place.map((at, dim) => at * stride[dim] + tap[dim] * dilation[dim] - padBefore[dim]);
      if (source.some((at, dim) => at < 0 || at >= inputSizes[dim])) return;
      const sourcePixel = indexOf(source, inputSizes);
      for (let item = 0; item < x.shape[0]; item++) {
        for (let filter = 0; filter < filters; filter++) {
          const firstChannel = (item * groups + Math.floor(filter / (filters / groups))) * channels;
          const yAt = (item * filters + filter) * outputArea + pixel;
          for (let channel = 0; channel < channels; channel++) {
            const xAt = (firstChannel + channel) * inputArea + sourcePixel;
            const weightAt = (filter * channels + channel) * tapCount + tapIndex;
            output.data[yAt] += x.data[xAt] * weight.data[weightAt];
            xGrad.data[xAt] += y.data[yAt] * weight.data[weightAt];
            weightGrad.data[weightAt] += y.data[yAt] * x.data[xAt];
          }
        }
      }
    });
  });
  return { output, xGrad, weightGrad };
}

/** Maclaurin's series in the form whose terms are all positive, so that it loses no digits. */
function erf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let sum = 0;
  for (let n = 0, term = x; n < 200; n++, term *= (2 * x * x) / (2 * n + 1)) sum += term;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

const CURVES = {
  gelu: (x) => (x * (1 + erf(x / Math.SQRT2))) / 2,
  geluTanh: (x) => (x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)))) / 2,
  silu: (x) => x / (1 + Math.exp(-x)),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  tanh: Math.tanh,
  hardswish: (x) => (x * Math.min(Math.max(x + 3, 0), 6)) / 6,
};

const CLAMPS = [Infinity, 6, 0.5].map((high) => ({ kind: "clamp", low: 0, high }));

/**
 * A random epilogue for `product`, whose channels lie along `channelDim`: its operands, its activation, the result that
 * it should give, and a tolerance for that result which allows the product a relative error of `tolerance`.
 */
export function anyEpilogue(random, product, channelDim, tolerance = 2e-6) {
  const { shape } = product;
  const [channels, ...inner] = shape.slice(channelDim);
  const maybe = (sizes) => (random.integer(0, 1) ? random.array(sizes) : undefined);
  const [scale, bias] = [maybe([channels]), maybe([channels])];
  const residual = maybe(random.pick([shape, shape, shape.slice(1)]));
  const activation = random.pick([undefined, random.pick(CLAMPS), { kind: random.pick(Object.keys(CURVES)) }]);
  const activate =
    CURVES[activation?.kind] ?? ((x) => Math.min(Math.max(x, activation?.low ?? x), activation?.high ?? x));
  const area = count(inner);
  const data = product.data.map((sum, i) => {
    const channel = Math.floor(i / area) % channels;
    const shift = (bias?.data[channel] ?? 0) + (residual?.data[i % residual.data.length] ?? 0);
    return activate(sum * (scale?.data[channel] ?? 1) + shift);
  });
  const largest = (list) => list.reduce((most, x) => Math.max(most, Math.abs(x)), 1);
  const layouts = [scale, bias, residual].map((array) => array && anyLayout(random, array.shape.length));
  return {
    upload: (backend) => [scale, bias, residual].map((array, i) => array && upload(backend, array, layouts[i])),
    activation,
    expected: { shape, data },
    tolerance: tolerance * Math.max(largest(product.data) / largest(data), 1),
  };
}
