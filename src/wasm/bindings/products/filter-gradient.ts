import { stridesInOrder } from "../../../core/layout.js";
import type { Node } from "../../../core/op.js";
import { numel, range } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import type { FilterGradientAttrs } from "../../../ops/conv.js";
import * as kernels from "../../generated/kernels.js";
import { GRADIENT_PIXELS, PANEL_COLUMNS, PRODUCT_SCRATCH, SUM_PARTS_TILE } from "../../generated/kernels.js";
import type { Steps } from "../../steps.js";
import { windowOn } from "./epilogue.js";
import { paddedImage, pixelLoops, windowLoops, withRepeatedChannels } from "./image.js";
import { evenBlock, FLOAT, loopTable } from "./loops.js";
import { stripRows } from "./tiling.js";

/** Parts are cut until there are this many tiles. The number is fixed, since the parts decide the order of the sum. */
const ENOUGH_TILES = 32;

/** Their panels, at GRADIENT_PIXELS deep, take 128 KB of L2. */
const TILE_COLUMNS = 128;

export function prepareFilterGradient(steps: Steps, node: Node<readonly [Value, Value], FilterGradientAttrs>): void {
  const [x, grad] = node.inputs;
  const [result] = node.outputs;
  const { attrs } = node;
  const [allFilters, channels, ...kernel] = result.shape;
  const [items, , ...sizes] = grad.shape;
  const isDepthwise = channels === 1 && attrs.groups > 1;
  const groups = isDepthwise ? allFilters : attrs.groups;
  const input = isDepthwise ? withRepeatedChannels(steps, x, allFilters / attrs.groups) : x;
  const image = paddedImage(steps, input, sizes, kernel, attrs);
  const spatial = range(grad.rank).slice(2);
  const gradStrides = stridesInOrder(grad.shape, isDepthwise ? [0, ...spatial, 1] : [1, 0, ...spatial]);

  const window = numel(kernel) * channels;
  const pixels = items * numel(sizes);
  const tileColumns = evenBlock(window, TILE_COLUMNS, PANEL_COLUMNS);
  const partTiles = isDepthwise ? 1 : groups * Math.ceil(window / tileColumns);
  const partPixels = evenBlock(pixels, (pixels * partTiles) / ENOUGH_TILES, GRADIENT_PIXELS);
  const parts = Math.max(Math.ceil(pixels / partPixels), 1);
  const count = result.numel;
  const sums = steps.temporary({ dtype: result.dtype, shape: [parts, count] });

  const panelFloats = isDepthwise ? 0 : (GRADIENT_PIXELS + 1) * tileColumns;
  (isDepthwise ? kernels.depthwiseFilterGradient : kernels.filterGradient)(
    steps,
    {
      tiles: parts * partTiles,
      work: 2 * pixels * count,
      scratch: PRODUCT_SCRATCH + (GRADIENT_PIXELS + panelFloats) * FLOAT,
    },
    {
      input: steps.at(image),
      pixelLoops: loopTable(steps, pixelLoops(image, sizes, attrs.stride)),
      windowLoops: loopTable(steps, windowLoops(image, kernel, attrs.dilation, channels)),
      window,
      grad: steps.at(steps.arranged(grad, gradStrides)),
      pixels,
      partPixels,
      groups,
      channels,
      filters: allFilters / groups,
      sums: steps.at(sums),
      tileColumns,
      stripRows: stripRows(steps.settings),
    },
  );
  const launch = { tiles: Math.ceil(count / SUM_PARTS_TILE), work: parts * count };
  if (parts > 1) kernels.sumParts(steps, launch, { sums: steps.at(sums), parts, count });
  const strides = stridesInOrder(result.shape, isDepthwise ? [...spatial, 0, 1] : [0, ...spatial, 1]);
  steps.copy(windowOn(sums, result.shape, strides), result);
}
