import { ITEM_SIZE } from "../../core/dtype.js";
import { channelsLastStrides } from "../../core/layout.js";
import { numel, range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { maxPoolBackwardOp, maxPoolIndicesOp, maxPoolOp, poolsPlanes } from "../../ops/pool.js";
import { type PoolGeometry, type SlidingGeometry, windowsOf } from "../../ops/pool-geometry.js";
import { isByte } from "../../ops/quantized/convert.js";
import { adaptiveWindows, type Windows } from "../../ops/taps.js";
import * as kernels from "../generated/kernels.js";
import type { Launch, Pointer } from "../step-code.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { inVectors, LEAST_RUN, longestWindow, perTile, windowsTable } from "./lines.js";

/** Stands for a spatial dimension that the input does not have. */
const SINGLE = /* @__PURE__ */ adaptiveWindows(1, 1);

/** Operations, loads included, for each element that a window reads. */
const WORK = 4;

/** The part of a row that gives this many outputs stays in the first-level cache. */
const OUTPUTS_PER_PART = 512;

type PoolOperands = Record<"input" | "output" | "depth" | "height" | "width", Pointer> & { channels: number };

/** The arguments that every max-pool kernel takes, and the most places in a window. */
function poolOperands(steps: Steps, x: Value, result: Value, windows: readonly Windows[]): [PoolOperands, number] {
  const axes = [SINGLE, SINGLE, SINGLE, ...windows].slice(-3);
  const [depth, height, width] = axes.map((axis) => windowsTable(steps, axis));
  const operands = { input: steps.at(x), output: steps.at(result), depth, height, width, channels: x.shape[1] };
  return [operands, numel(axes.map(longestWindow))];
}

function channelsLast(steps: Steps, x: Value): Value {
  return steps.arranged(x, channelsLastStrides(x.shape));
}

/** How to run a kernel that finds each element of `y` from its window of `x`. */
export function poolLaunch(steps: Steps, x: Value, y: Value, geometry: PoolGeometry): [Launch, kernels.MaxPoolArgs] {
  const [operands, places] = poolOperands(steps, channelsLast(steps, x), y, windowsOf(x.shape, geometry));
  const pixels = y.numel / operands.channels;
  const pixelsPerTile = perTile((operands.channels * places) / 4);
  const launch = {
    tiles: Math.ceil(pixels / pixelsPerTile),
    work: WORK * y.numel * places,
    scratch: 4 * inVectors(places),
  };
  return [launch, { ...operands, pixels, pixelsPerTile }];
}

/** Pools `x` with its rows as the channels of one pixel each, and then along those rows. Both values are row-major. */
function poolPlanes(steps: Steps, x: Value, y: Value, geometry: PoolGeometry, sliding: SlidingGeometry): void {
  const size = ITEM_SIZE[x.dtype];
  const [columns, outputs, taps, stride, dilation, before] = [
    x.shape,
    y.shape,
    sliding.kernel,
    sliding.stride,
    sliding.dilation,
    sliding.padBefore,
  ].map((sizes) => sizes[sizes.length - 1]);
  const outputsPerPart = Math.min(outputs, OUTPUTS_PER_PART);
  const partColumns = inVectors((outputsPerPart - 1) * stride + (taps - 1) * dilation + 1);
  const padded = size * partColumns;
  const offsets = range(taps).map((tap) => size * tap * dilation);
  const across = steps.table([outputs, outputsPerPart, size * stride, size * before, padded, taps, ...offsets]);
  const axes = windowsOf(x.shape, { size: geometry.size.slice(0, -1), sliding });
  const [operands, places] = poolOperands(steps, x, y, axes);
  const [pixels, pixelsPerTile] = [y.numel / outputs, perTile((partColumns * (places + taps)) / 16)];
  const launch = {
    tiles: Math.ceil(pixels / pixelsPerTile) * Math.ceil(outputs / outputsPerPart),
    work: WORK * pixels * columns * (places + taps),
    scratch: 2 * padded + 4 * inVectors(places),
  };
  const channels = (columns * size) / 4;
  kernels.maxPool(steps, launch, { ...operands, channels, pixels, pixelsPerTile, isFloat64: size === 8, across });
}

const maxPool = bind(maxPoolOp, {
  supports: ([x]) => x.dtype === "float32" || x.dtype === "float64" || isByte(x.dtype),
  prepare(steps, { inputs: [x], outputs: [y], attrs }) {
    if (attrs.sliding && poolsPlanes(x, attrs)) return poolPlanes(steps, x, y, attrs, attrs.sliding);
    const [launch, args] = poolLaunch(steps, x, y, attrs);
    if (isByte(x.dtype)) return kernels.maxPoolCodes(steps, launch, { ...args, signed: x.dtype === "int8" });
    const isFloat64 = x.dtype === "float64";
    kernels.maxPool(steps, launch, {
      ...args,
      channels: args.channels * (isFloat64 ? 2 : 1),
      isFloat64,
      across: undefined,
    });
  },
});

const maxPoolIndices = bind(maxPoolIndicesOp, {
  supports: ([x]) => x.dtype === "float32",
  prepare: (steps, { inputs: [x], outputs: [y], attrs }) =>
    kernels.maxPoolIndices(steps, ...poolLaunch(steps, x, y, attrs)),
});

const maxPoolBackward = bind(maxPoolBackwardOp, {
  supports: (inputs) => allFloat32(inputs),
  prepare(steps, { inputs: [x, gradient], outputs: [gradX], attrs }) {
    const [operands, places] = poolOperands(steps, channelsLast(steps, x), gradX, windowsOf(x.shape, attrs));
    const grad = steps.at(channelsLast(steps, gradient));
    const tiles = x.shape[0] * Math.ceil(operands.channels / LEAST_RUN);
    const launch = { tiles, work: WORK * gradient.numel * places, scratch: 4 * inVectors(places) };
    const itemPixels = numel(attrs.size);
    kernels.maxPoolBackward(steps, launch, { ...operands, grad, itemPixels, channelsPerTile: LEAST_RUN });
  },
});

export const poolBindings: readonly Binding[] = [maxPool, maxPoolIndices, maxPoolBackward];
