// The sweep of convolutions: seeded random shapes, their operands, and a plain float64 sum for any output.
import { relativeError } from "../../test/models/distance.js";

const SHAPES = 200;
const SEED = 20;
/** The work of a shape is spread evenly over the logarithms between these. */
const [LEAST_FLOPS, MOST_FLOPS] = [1e7, 4e8];
const MOST_ELEMENTS = 4e6;
const CHECKED_OUTPUTS = 200;

const FEW = [1, 1, 2, 3, 4];
const MANY = [8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512];

/** Each kind gives its groups, and the channels and filters of one. A kind that is listed twice is twice as likely. */
const dense = (pick) => ({ groups: 1, channels: pick(MANY), filters: pick(MANY) });
const KINDS = [
  dense,
  dense,
  dense,
  (pick) => ({ groups: 1, channels: pick([...FEW, ...MANY]), filters: pick(FEW) }),
  (pick) => ({ groups: 1, channels: pick(FEW), filters: pick(MANY) }),
  (pick) => ({ groups: pick([2, 4, 8, 16, 32]), channels: pick([2, 4, 8, 16, 48]), filters: pick([2, 4, 8, 16, 48]) }),
  (pick) => ({ groups: pick([2, 3, 4, ...MANY]), channels: 1, filters: pick([1, 1, 1, 2]) }),
];

/** Filters of one dimension, then of two. A single number there is a square. */
const KERNELS = [
  [1, 2, 3, 3, 4, 5, 7, 7, 9, 11, 15, 16, 31, 64, 128, 256].map((taps) => [taps]),
  [1, 1, 2, 3, 3, 3, 3, 4, 5, 5, 7, 9, 13, [1, 3], [3, 1], [1, 7], [7, 1], [7, 3], [3, 5], [15, 1]].map((taps) =>
    taps.length ? taps : [taps, taps],
  ),
];

const product = (sizes) => sizes.reduce((a, b) => a * b, 1);

function uniforms(seed) {
  let state = seed;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
}

function anyShape(uniform) {
  const pick = (choices) => choices[Math.floor(uniform() * choices.length)];
  const { groups, channels, filters } = pick(KINDS)(pick);
  const kernel = pick(pick(KERNELS));
  const transposed = uniform() < 0.15;
  const strides = kernel.length === 1 ? [2, 2, 3, 4, 8] : [2, 2, 2, 3, 4];
  const stride = uniform() < (transposed ? 0.85 : 0.25) ? Math.min(pick(strides), Math.max(...kernel, 2)) : 1;
  const dilation = stride === 1 && product(kernel) > 1 && uniform() < 0.3 ? pick([2, 3, 4, 5, 8]) : 1;
  const isPadded = uniform() < 0.8;
  const items = pick([1, 1, 1, 1, 2, 4]);

  const windowFlops = 2 * groups * channels * filters * product(kernel);
  const windows = (LEAST_FLOPS * (MOST_FLOPS / LEAST_FLOPS) ** uniform()) / (windowFlops * items);
  const height = Math.ceil(Math.sqrt(windows) * pick([0.5, 0.75, 1, 1]));
  const grid = kernel.length === 1 ? [Math.ceil(windows)] : [height, Math.ceil(windows / height)];
  const padding = kernel.map((taps) => (isPadded ? ((taps - 1) * dilation) >> 1 : 0));
  const covered = grid.map((size, dim) => (size - 1) * stride + (kernel[dim] - 1) * dilation + 1 - 2 * padding[dim]);
  const [inputSizes, outputSizes] = transposed ? [grid, covered] : [covered, grid];
  return {
    transposed,
    groups,
    stride,
    dilation,
    padding,
    input: [items, groups * channels, ...inputSizes],
    weight: transposed ? [groups * channels, filters, ...kernel] : [groups * filters, channels, ...kernel],
    output: [items, groups * filters, ...outputSizes],
    flops: windowFlops * items * product(grid),
  };
}

/** No tensor is huge, and an output has at least 49 pixels, as the last layers of image networks do. */
function isUsual({ input, weight, output }) {
  const fits = [input, weight, output].every((shape) => product(shape) <= MOST_ELEMENTS);
  return fits && Math.min(product(input.slice(2)), product(output.slice(2))) >= 49;
}

export function convolutionShapes() {
  const uniform = uniforms(SEED);
  const shapes = [];
  while (shapes.length < SHAPES) {
    const shape = anyShape(uniform);
    if (isUsual(shape)) shapes.push(shape);
  }
  return shapes;
}

export function describeConvolution({ transposed, groups, stride, dilation, input, weight, output }) {
  const kernel = weight.length === 3 ? `${weight[2]} taps` : weight.slice(2).join("×");
  return [
    `${input[1]}→${output[1]} ${kernel} on ${[input[0], ...input.slice(2)].join("×")}`,
    transposed && "transposed",
    stride > 1 && `stride ${stride}`,
    dilation > 1 && `dilation ${dilation}`,
    groups > 1 && `${groups} groups`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** The input, the weight and the bias, uniform in [-1, 1). */
export function convolutionOperands({ input, weight, output }) {
  const uniform = uniforms(SEED);
  return [input, weight, [output[1]]].map((shape) => {
    const data = new Float32Array(product(shape));
    for (let i = 0; i < data.length; i++) data[i] = 2 * uniform() - 1;
    return { dtype: "float32", shape, data };
  });
}

function placeOf(index, shape) {
  return shape.map((size, dim) => Math.floor(index / product(shape.slice(dim + 1))) % size);
}

function expectedAt(index, { transposed, groups, stride, dilation, padding, output }, [x, weight, bias]) {
  const [item, filter, ...pixel] = placeOf(index, output);
  const [sizes, kernel] = [x.shape.slice(2), weight.shape.slice(2)];
  const [channels, filters] = [x.shape[1] / groups, output[1] / groups];
  const [area, taps] = [product(sizes), product(kernel)];
  const firstChannel = Math.floor(filter / filters) * channels;
  let sum = bias.data[filter];
  for (let tap = 0; tap < taps; tap++) {
    const source = placeOf(tap, kernel).map((at, dim) => {
      const shift = at * dilation - padding[dim];
      return transposed ? (pixel[dim] - shift) / stride : pixel[dim] * stride + shift;
    });
    if (!source.every((at, dim) => Number.isInteger(at) && at >= 0 && at < sizes[dim])) continue;
    const offset = source.reduce((outer, at, dim) => outer * sizes[dim] + at);
    for (let channel = 0; channel < channels; channel++) {
      const pair = transposed ? (firstChannel + channel) * filters + (filter % filters) : filter * channels + channel;
      sum += x.data[(item * x.shape[1] + firstChannel + channel) * area + offset] * weight.data[pair * taps + tap];
    }
  }
  return sum;
}

/** The error of a result, judged at its two ends and at random outputs between them. */
export function convolutionError(shape, operands, result) {
  const count = product(shape.output);
  if (result.length !== count) return Number.NaN;
  const uniform = uniforms(SEED);
  const indices = [0, count - 1, ...Array.from({ length: CHECKED_OUTPUTS }, () => Math.floor(uniform() * count))];
  return relativeError(
    indices.map((index) => result[index]),
    indices.map((index) => expectedAt(index, shape, operands)),
  );
}
