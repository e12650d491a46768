import { channelsLastStrides } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { maxPoolBackwardOp, maxPoolIndicesOp, maxPoolOp } from "../../ops/pool.js";
import { type PoolGeometry, windowsOf } from "../../ops/pool-geometry.js";
import { isByte } from "../../ops/quantized/convert.js";
import { adaptiveWindows } from "../../ops/taps.js";
import * as kernels from "../generated/kernels.js";
import type { Launch, Pointer } from "../step-code.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { inVectors, LEAST_RUN, longestWindow, perTile, windowsTable } from "./lines.js";

/** Stands for a spatial dimension that the input does not have. */
const SINGLE = /* @__PURE__ */ adaptiveWindows(1, 1);

/** Operations, loads included, for each element that a window reads. */
const WORK = 4;

type PoolOperands = Record<"input" | "output" | "depth" | "height" | "width", Pointer> & { channels: number };

/** The arguments that every max-pool kernel takes, and the most places in a window. */
function poolOperands(steps: Steps, x: Value, result: Value, geometry: PoolGeometry): [PoolOperands, number] {
  const axes = [SINGLE, SINGLE, ...windowsOf(x.shape, geometry)].slice(-3);
  const [depth, height, width] = axes.map((windows) => windowsTable(steps, windows));
  const input = steps.at(steps.arranged(x, channelsLastStrides(x.shape)));
  const operands = { input, output: steps.at(result), depth, height, width, channels: x.shape[1] };
  return [operands, numel(axes.map(longestWindow))];
}

/** How to run a kernel that finds each element of `y` from its window of `x`. */
export function poolLaunch(steps: Steps, x: Value, y: Value, geometry: PoolGeometry): [Launch, kernels.MaxPoolArgs] {
  const [operands, places] = poolOperands(steps, x, y, geometry);
  const pixels = y.numel / operands.channels;
  const pixelsPerTile = perTile((operands.channels * places) / 4);
  const launch = {
    tiles: Math.ceil(pixels / pixelsPerTile),
    work: WORK * y.numel * places,
    scratch: 4 * inVectors(places),
  };
  return [launch, { ...operands, pixels, pixelsPerTile }];
}

const maxPool = bind(maxPoolOp, {
  supports: ([x]) => x.dtype === "float32" || isByte(x.dtype),
  prepare(steps, { inputs: [x], outputs: [y], attrs }) {
    const [launch, args] = poolLaunch(steps, x, y, attrs);
    if (isByte(x.dtype)) kernels.maxPoolCodes(steps, launch, { ...args, signed: x.dtype === "int8" });
    else kernels.maxPool(steps, launch, args);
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
    const [operands, places] = poolOperands(steps, x, gradX, attrs);
    const grad = steps.at(steps.arranged(gradient, channelsLastStrides(gradient.shape)));
    const tiles = x.shape[0] * Math.ceil(operands.channels / LEAST_RUN);
    const launch = { tiles, work: WORK * gradient.numel * places, scratch: 4 * inVectors(places) };
    const itemPixels = numel(attrs.size);
    kernels.maxPoolBackward(steps, launch, { ...operands, grad, itemPixels, channelsPerTile: LEAST_RUN });
  },
});

export const poolBindings: readonly Binding[] = [maxPool, maxPoolIndices, maxPoolBackward];
