import { numel } from "../../../core/shape.js";
import * as kernels from "../../generated/kernels.js";
import { PRODUCT_SCRATCH } from "../../generated/kernels.js";
import type { Steps } from "../../steps.js";
import type { ConvNode } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { packed } from "./gemm.js";
import { axesTable, withChannelsLast } from "./image.js";
import { evenBlock, FLOAT, loop, loopsOf, nested, roundUp } from "./loops.js";
import { stripRows, tileWork } from "./tiling.js";

/** A tile's input pixels: enough to pay for fetching the weights, and no more than leave their sums in L2. */
const FEWEST_INPUTS = 40;
const MOST_SUMS = 32 * 1024;

export function prepareTransposed(steps: Steps, node: ConvNode): void {
  const [x, weight] = node.inputs;
  const { groups, stride, dilation } = node.attrs;
  const [items, , ...sizes] = node.outputs[0].shape;
  const [allChannels, filters, ...kernel] = weight.shape;
  const channels = allChannels / groups;
  const input = withChannelsLast(steps, x);
  const panels = packed(steps, weight, {
    batch: nested(loop(groups, channels * weight.strides[0]), loopsOf(weight, 2, -1)),
    depth: loop(channels, weight.strides[0]),
    columns: nested(loopsOf(weight, -1), loopsOf(weight, 1, 2)),
  });

  const last = kernel.length - 1;
  const columns = kernel[last] * filters;
  const work = 2 * x.numel * filters * numel(kernel);
  const inputWork = (2 * channels * filters * numel(kernel)) / numel(stride.slice(0, -1));
  const inputs = Math.max(Math.min(tileWork(steps.settings, work) / inputWork, MOST_SUMS / columns), FEWEST_INPUTS);
  // Neighbouring tiles both compute the inputs within the filter's reach of their border.
  const overlap = Math.ceil(((kernel[last] - 1) * dilation[last]) / stride[last]);
  const tileWidth = evenBlock(sizes[last], Math.max(inputs, 8 * overlap) * stride[last]);
  const itemInputs = Math.min(Math.ceil(tileWidth / stride[last]) + overlap, x.shape[last + 2]);
  const tileItems = evenBlock(items, Math.floor(inputs / itemInputs));
  const tileInputs = tileItems * itemInputs;
  const rows = numel(sizes.slice(0, -1));
  kernels.convolveTransposed(
    steps,
    {
      tiles: Math.ceil(items / tileItems) * groups * rows * Math.ceil(sizes[last] / tileWidth),
      work,
      scratch: PRODUCT_SCRATCH + (roundUp(tileInputs, 16) + tileInputs * columns) * FLOAT,
    },
    {
      ...epilogueOf(steps, node),
      input: steps.at(input),
      itemStride: input.strides[0] * FLOAT,
      axes: axesTable(steps, input, sizes, kernel, node.attrs),
      panels,
      items,
      groups,
      channels,
      filters,
      tileItems,
      tileWidth,
      tileInputs,
      stripRows: stripRows(steps.settings),
    },
  );
}
