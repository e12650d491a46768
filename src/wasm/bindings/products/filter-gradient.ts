import { channelsLastStrides, stridesInOrder } from "../../../core/layout.js";
import type { Node } from "../../../core/op.js";
import { numel, range } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import type { FilterGradientAttrs } from "../../../ops/conv.js";
import * as kernels from "../../generated/kernels.js";
import {
  type FilterGradientArgs,
  GRADIENT_FILTERS,
  GRADIENT_PIXELS,
  PANEL_COLUMNS,
  PRODUCT_SCRATCH,
  SUM_PARTS_TILE,
} from "../../generated/kernels.js";
import type { Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import { type ConvShape, convShape } from "./conv-node.js";
import { windowOn } from "./epilogue.js";
import { paddedImage, pixelLoops, windowLoops, withChannelsLast, withRepeatedChannels } from "./image.js";
import { evenBlock, FLOAT, loop, loopTable, roundUp } from "./loops.js";
import { stripRows } from "./tiling.js";
import { patchesOf, planeBytes } from "./winograd.js";
import { filterMatrix, transformPlanes } from "./winograd-filters.js";
import { LEAST_GAIN, WEIGHT_COST, type Winograd, winogradVariants } from "./winograd-rule.js";

type GradientNode = Node<readonly [Value, Value], FilterGradientAttrs>;

/** Parts are cut until there are this many tiles. The number is fixed, since the parts decide the order of the sum. */
const ENOUGH_TILES = 32;

/** Their panels, at GRADIENT_PIXELS deep, take 256 KB of L2. */
const TILE_COLUMNS = 256;

/** The floats that one tile of `winogradPoints` writes. */
const TILE_POINTS = 32 * 1024;

export function prepareFilterGradient(steps: Steps, node: GradientNode): void {
  const [x, grad] = node.inputs;
  const [result] = node.outputs;
  const shape = convShape(x, result, grad, node.attrs);
  const winograd = steps.settings.winograd && gradientVariant(shape);
  steps.copy(winograd ? winogradGradient(steps, node, winograd) : directGradient(steps, node), result);
}

/** The gradient has transforms for squares of four outputs alone, and takes its filter in one part. */
function gradientVariant(shape: ConvShape): Winograd | undefined {
  const { groups, channels, filters, axes, windows } = shape;
  const { taps } = axes[0];
  const isPlain = groups === 1 && axes.every((axis) => axis.taps === taps && axis.stride * axis.dilation === 1);
  const [variant] = isPlain && (taps === 3 || taps === 5) ? winogradVariants(shape) : [];
  const directCost = taps ** 2 * channels * filters * (windows + WEIGHT_COST);
  return variant?.sides[0].outputs === 4 && LEAST_GAIN * variant.cost < directCost ? variant : undefined;
}

function directGradient(steps: Steps, { inputs: [x, grad], attrs }: GradientNode): Value {
  const { shape } = attrs;
  const [allFilters, channels, ...kernel] = shape;
  const [items, , ...sizes] = grad.shape;
  const isDepthwise = channels === 1 && attrs.groups > 1;
  const groups = isDepthwise ? allFilters : attrs.groups;
  const input = isDepthwise ? withRepeatedChannels(steps, x, allFilters / attrs.groups) : x;
  const image = paddedImage(steps, input, sizes, kernel, attrs);
  const sums = sumOverPixels(steps, isDepthwise, {
    input: steps.at(image),
    inputGroupStride: channels * FLOAT,
    pixelLoops: loopTable(steps, pixelLoops(image, sizes, attrs.stride)),
    windowLoops: loopTable(steps, windowLoops(image, kernel, attrs.dilation, channels)),
    window: numel(kernel) * channels,
    grad: steps.at(steps.arranged(grad, channelsLastStrides(grad.shape))),
    gradGroupStride: (allFilters / groups) * FLOAT,
    gradPixelStride: allFilters * FLOAT,
    pixels: items * numel(sizes),
    groups,
    filters: allFilters / groups,
  });
  const spatial = range(shape.length).slice(2);
  return windowOn(sums, shape, stridesInOrder(shape, isDepthwise ? [...spatial, 0, 1] : [0, ...spatial, 1]));
}

/** At each point, the gradient is that of a 1x1 filter, whose pixels are the patches. */
function winogradGradient(steps: Steps, node: GradientNode, variant: Winograd): Value {
  const { attrs } = node;
  const [x, grad] = node.inputs;
  const { sides } = variant;
  const { taps, points } = sides[0];
  const filters = grad.shape[1];
  const window = roundUp(x.shape[1], 4);
  const toPoints = (value: Value, ofOutput: boolean): { to: Pointer; plane: number; count: number } => {
    const image = withChannelsLast(steps, value);
    const geometry = ofOutput ? { ...attrs, padBefore: [0, 0] } : attrs;
    const { table, count } = patchesOf(steps, image, convShape(image, node.outputs[0], grad, geometry), sides);
    const patchFloats = points * points * roundUp(image.shape[1], 4);
    const plane = planeBytes(count, image.shape[1]);
    const to = steps.workspace(points * points * plane);
    const tilePatches = Math.ceil(TILE_POINTS / patchFloats);
    const launch = {
      tiles: Math.ceil(count / tilePatches),
      work: 16 * count * patchFloats,
      scratch: 2 * patchFloats * FLOAT,
    };
    kernels.winogradPoints(steps, launch, { patches: table, ofOutput, to, plane, tilePatches });
    return { to, plane, count };
  };
  const [inputPoints, gradPoints] = [toPoints(x, false), toPoints(grad, true)];
  const sums = sumOverPixels(steps, false, {
    input: inputPoints.to,
    inputGroupStride: inputPoints.plane,
    pixelLoops: loopTable(steps, loop(inputPoints.count, window)),
    windowLoops: loopTable(steps, loop(window, 1)),
    window,
    grad: gradPoints.to,
    gradGroupStride: gradPoints.plane,
    gradPixelStride: roundUp(filters, 4) * FLOAT,
    pixels: inputPoints.count,
    groups: points * points,
    filters,
  });

  const rows = filterMatrix(sides[0]);
  const transposed = range(taps).map((tap) => rows.map((row) => row[tap]));
  const plane = filters * window;
  const result = steps.temporary({ dtype: "float32", shape: [taps, taps, plane] });
  transformPlanes(steps, [transposed, transposed], { first: steps.at(sums), stride: plane * FLOAT }, steps.at(result));
  return windowOn(result, attrs.shape, [window, 1, taps * plane, plane]);
}

/** Returns a temporary that starts with the sums. */
function sumOverPixels(
  steps: Steps,
  isDepthwise: boolean,
  operands: Omit<FilterGradientArgs, "partPixels" | "sums" | "tileColumns" | "stripRows">,
): Value {
  const { window, pixels, groups, filters } = operands;
  const tileColumns = evenBlock(window, TILE_COLUMNS, PANEL_COLUMNS);
  const partTiles = isDepthwise ? 1 : groups * Math.ceil(window / tileColumns);
  const partPixels = evenBlock(pixels, (pixels * partTiles) / ENOUGH_TILES, GRADIENT_PIXELS);
  const parts = Math.max(Math.ceil(pixels / partPixels), 1);
  const count = groups * filters * window;
  const sums = steps.temporary({ dtype: "float32", shape: [parts, count] });
  // An upper bound on the packed operands with their lists and padding.
  const scratch = PRODUCT_SCRATCH + (GRADIENT_PIXELS + 32) * (GRADIENT_FILTERS + tileColumns) * FLOAT;
  (isDepthwise ? kernels.depthwiseFilterGradient : kernels.filterGradient)(
    steps,
    { tiles: parts * partTiles, work: 2 * pixels * count, scratch },
    { ...operands, partPixels, sums: steps.at(sums), tileColumns, stripRows: stripRows(steps.settings) },
  );
  const launch = { tiles: Math.ceil(count / SUM_PARTS_TILE), work: parts * count };
  if (parts > 1) kernels.sumParts(steps, launch, { sums: steps.at(sums), parts, count });
  return sums;
}
