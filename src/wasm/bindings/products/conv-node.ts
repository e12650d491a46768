import type { Node } from "../../../core/op.js";
import { numel } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import type { ConvAttrs } from "../../../ops/conv.js";
import type { ConvGeometry } from "../../../ops/conv-geometry.js";
import type { ProductInputs } from "../../../ops/epilogue.js";
import { hasChannelsLast } from "./image.js";
import { FLOAT } from "./loops.js";

export type ConvNode = Node<ProductInputs, ConvAttrs>;

/** One spatial dimension of a convolution. The strides of the input and the output are in bytes. */
export interface ConvAxis {
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  readonly padBefore: number;
  readonly inputSize: number;
  readonly inputStride: number;
  readonly outputSize: number;
  readonly outputStride: number;
}

/** All that the choice of a method may depend on. */
export interface ConvShape {
  readonly transposed: boolean;
  readonly items: number;
  readonly groups: number;
  /** In one group, as `filters` is. */
  readonly channels: number;
  readonly filters: number;
  /** At least two: a signal is an image of one row. */
  readonly axes: readonly ConvAxis[];
  /** How many times each weight is multiplied. */
  readonly windows: number;
  readonly isInputChannelsLast: boolean;
  readonly isOutputChannelsLast: boolean;
}

const ONE_ROW: ConvAxis = {
  taps: 1,
  stride: 1,
  dilation: 1,
  padBefore: 0,
  inputSize: 1,
  inputStride: 0,
  outputSize: 1,
  outputStride: 0,
};

export function convShape(x: Value, weight: Value, y: Value, geometry: ConvGeometry, transposed = false): ConvShape {
  const { groups } = geometry;
  const axes = weight.shape.slice(2).map((taps, dim) => ({
    taps,
    stride: geometry.stride[dim],
    dilation: geometry.dilation[dim],
    padBefore: geometry.padBefore[dim],
    inputSize: x.shape[dim + 2],
    inputStride: x.strides[dim + 2] * FLOAT,
    outputSize: y.shape[dim + 2],
    outputStride: y.strides[dim + 2] * FLOAT,
  }));
  return {
    transposed,
    items: x.shape[0],
    groups,
    channels: x.shape[1] / groups,
    filters: y.shape[1] / groups,
    axes: axes.length > 1 ? axes : [ONE_ROW, ...axes],
    windows: numel((transposed ? x : y).shape.with(1, 1)),
    isInputChannelsLast: hasChannelsLast(x),
    isOutputChannelsLast: hasChannelsLast(y),
  };
}

/** The remainder of a division that rounds down. */
export function modulo(dividend: number, divisor: number): number {
  return dividend - Math.floor(dividend / divisor) * divisor;
}
