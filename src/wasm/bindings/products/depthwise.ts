import { numel } from "../../../core/shape.js";
import * as kernels from "../../generated/kernels.js";
import type { Steps } from "../../steps.js";
import type { ConvNode } from "./conv-node.js";
import { epilogueOf } from "./epilogue.js";
import { packed } from "./gemm.js";
import { axesTable, withChannelsLast, withRepeatedChannels } from "./image.js";
import { evenBlock, FLOAT, loopsOf, ONCE } from "./loops.js";
import { tileWork } from "./tiling.js";

/** For a convolution, or a transposed one, whose every output channel reads one input channel. */
export function prepareDepthwise(steps: Steps, node: ConvNode, transposed: boolean): void {
  const [x, weight] = node.inputs;
  const [items, channels, ...sizes] = node.outputs[0].shape;
  const input = withChannelsLast(steps, withRepeatedChannels(steps, x, channels / x.shape[1]));
  const kernel = weight.shape.slice(2);
  const pixels = items * numel(sizes);
  // Each product here has its own load, and so takes about twice as long as one in a matrix product.
  const pixelWork = 4 * channels * numel(kernel);
  const rowPixels = sizes[sizes.length - 1];
  const most = tileWork(steps.settings, pixels * pixelWork) / pixelWork;
  const tilePixels = evenBlock(pixels, most, most < rowPixels / 2 ? 3 : rowPixels);
  kernels.depthwise(
    steps,
    { tiles: Math.ceil(pixels / tilePixels), work: pixels * pixelWork, scratch: 8 * (numel(kernel) + 1) },
    {
      ...epilogueOf(steps, node),
      input: steps.at(input),
      itemStride: input.strides[0] * FLOAT,
      axes: axesTable(steps, input, sizes, kernel, node.attrs),
      transposed,
      weights: packed(steps, weight, { batch: ONCE, depth: loopsOf(weight, 2), columns: loopsOf(weight, 0, 2) }),
      taps: numel(kernel),
      channels,
      pixels,
      tilePixels,
    },
  );
}
