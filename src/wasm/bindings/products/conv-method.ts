// Chooses how a convolution is computed, by an estimate of each method's time. The estimates follow from the shapes and
// layouts alone, and count in multiply-adds of a matrix product.

import { numel } from "../../../core/shape.js";
import { PANEL_COLUMNS, PLANAR_RUN } from "../../generated/kernels.js";
import type { Settings } from "../../steps.js";
import type { ConvShape } from "./conv-node.js";
import { FLOAT, roundUp } from "./loops.js";
import { planarPoints, tilePlanar } from "./planar-tiles.js";
import { FINISH_COST, LEAST_GAIN, WEIGHT_COST, type Winograd, winogradVariants } from "./winograd-rule.js";

export interface ConvMethod {
  readonly name: "direct" | "transposed" | "depthwise" | "planar" | "winograd" | "planar Winograd";
  readonly cost: number;
  readonly variant?: Winograd;
  /** For the planar methods, Winograd's points along the width, or 1. */
  readonly points?: number;
}

/** The depthwise and planar kernels take all their terms in one float32 sum, which would drift past this many. */
const MOST_TERMS = 2 ** 15;

/** The floats of a tile's planes and lines, past which they would leave the cache. */
const MOST_PLANAR_FLOATS = 2 ** 21;

// For one float: to copy it within the cache as part of a vector, to move it there alone, and a pass over memory that
// pads it or changes its layout.
const COPY_COST = 2.5;
const SCALAR_COST = 14;
const PAD_COST = 8;
const LAYOUT_COST = 24;

/** To begin a short loop, such as the one over a run or a row. */
const LOOP_COST = 50;

/** A product of the depthwise kernel, which loads an operand of its own. */
const DEPTHWISE_COST = 2;

// In the planar kernel: a product, to begin a plane or a row of the output, to begin a row of the input, and to take a
// float to or from its phase.
const PLANAR_COST = 1.25;
const BEGIN_COST = 150;
const INPUT_ROW_COST = 300;
const PHASE_COST = 7;

/** To make the tables and filters of planar Winograd, which an eager call does each time. */
const TABLES_COST = 3e5;

function planarCost(shape: ConvShape, taps: number, points: number): number {
  const { channels, filters, axes } = shape;
  if (axes.length > 2 || channels * taps > MOST_TERMS) return Infinity;
  const { extents, planes, sumPlanes, planePitch, linePitch, tiles } = tilePlanar(shape, points);
  if ((planes + sumPlanes) * planePitch + linePitch > MOST_PLANAR_FLOATS) return Infinity;
  const [height, width] = extents;
  const { stride, dilation, inputStride, outputStride } = axes[1];
  const pitch = width.tileSize + width.halo;
  const read =
    width.inputStep * (inputStride === FLOAT ? PAD_COST : SCALAR_COST + COPY_COST) +
    (width.inputStep > 1 ? width.inputPhases * PHASE_COST : 0);
  const write =
    width.outputPhases * (outputStride === FLOAT ? COPY_COST : SCALAR_COST + COPY_COST) +
    (sumPlanes > 1 ? sumPlanes * PHASE_COST : 0);
  const reads = channels * height.inputPhases * (height.tileSize + height.halo) * (INPUT_ROW_COST + pitch * read);
  const writes = filters * height.outputPhases * height.tileSize * (BEGIN_COST + width.tileSize * write);
  const terms = channels * (points > 1 ? axes[0].taps * stride * ((points - 1) * (width.halo + 1) + 1) : taps);
  const run = roundUp(height.tileSize * Math.min(roundUp(width.tileSize, 8), pitch), filters < 4 ? PLANAR_RUN : 8);
  // To load the pixels takes about as long as half a filter more.
  const products = PLANAR_COST * (filters + 0.5) * run * (points > 1 ? dilation : 1);
  return tiles * (planes * BEGIN_COST + reads + terms * (products + SCALAR_COST * filters) + writes);
}

/** The method for channels-last images that transforms nothing. */
function plainMethod(shape: ConvShape, taps: number, inputs: number, outputs: number): ConvMethod {
  const { transposed, groups, channels, filters, axes, windows } = shape;
  const width = axes[axes.length - 1];
  if (groups > 1 && channels === 1 && (transposed || taps <= MOST_TERMS)) {
    const lanes = groups * filters;
    // Channels that fill no panel go a vector at a time, and pixels near a side list their taps one by one.
    const tapCost = DEPTHWISE_COST * (lanes - (lanes % 8)) + Math.ceil((lanes % 8) / 4) * SCALAR_COST;
    const sides = Math.min(
      (2 * width.padBefore + 1) / width.stride / (transposed ? width.inputSize : width.outputSize),
      1,
    );
    const repeats = filters > 1 ? LAYOUT_COST * inputs * filters : 0;
    return { name: "depthwise", cost: windows * taps * (tapCost + sides * LOOP_COST) + COPY_COST * outputs + repeats };
  }
  const weights = WEIGHT_COST * groups * channels * filters * taps;
  if (transposed) {
    const columns = width.taps * filters;
    const rows = taps / width.taps;
    const product = rows * ((channels + FINISH_COST) * (roundUp(columns, PANEL_COLUMNS) + COPY_COST) + LOOP_COST);
    const spread = COPY_COST * columns + LOOP_COST * (groups === 1 && width.dilation === 1 ? 1 : width.taps);
    return {
      name: "transposed",
      cost: groups * windows * (product + spread) + outputs * (PAD_COST + (2 * LOOP_COST) / filters) + weights,
    };
  }
  const runs = groups === 1 && width.dilation === 1 ? taps / width.taps : taps;
  const product =
    (channels * taps + FINISH_COST) * (roundUp(filters, PANEL_COLUMNS) + COPY_COST) + (runs / 3 + 1) * LOOP_COST;
  const pads = axes.some(({ padBefore }) => padBefore > 0) ? PAD_COST * inputs : 0;
  return { name: "direct", cost: groups * windows * product + pads + weights };
}

/** The methods that can compute a convolution, the cheapest first. Tests set `convMethods`, to put those first. */
export function rankMethods(
  shape: ConvShape,
  settings: Settings & { readonly convMethods?: readonly string[] },
): ConvMethod[] {
  const { items, groups, channels, filters, axes } = shape;
  const taps = numel(axes.map((axis) => axis.taps));
  const inputs = items * groups * channels * numel(axes.map((axis) => axis.inputSize));
  const outputs = items * groups * filters * numel(axes.map((axis) => axis.outputSize));
  // Only the planar methods need no pass to put the channels last, or to put them back.
  const layouts = LAYOUT_COST * ((shape.isInputChannelsLast ? 0 : inputs) + (shape.isOutputChannelsLast ? 0 : outputs));
  const plain = plainMethod(shape, taps, inputs, outputs);
  const methods: ConvMethod[] = [
    { ...plain, cost: plain.cost + layouts },
    { name: "planar", cost: planarCost(shape, taps, 1), points: 1 },
  ];
  const points = settings.winograd ? planarPoints(shape) : 1;
  if (points > 1)
    methods.push({
      name: "planar Winograd",
      cost: LEAST_GAIN * planarCost(shape, taps, points) + TABLES_COST,
      points,
    });
  for (const variant of settings.winograd ? winogradVariants(shape) : []) {
    methods.push({ name: "winograd", cost: LEAST_GAIN * variant.cost + layouts, variant });
  }
  const isWanted = ({ name }: ConvMethod): number => Number(settings.convMethods?.includes(name) ?? 0);
  return methods.filter(({ cost }) => cost < Infinity).sort((a, b) => isWanted(b) - isWanted(a) || a.cost - b.cost);
}
