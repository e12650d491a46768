// Convolution, its transpose and its filter gradient. Each one's gradients are the other two.

import { apply, checkValue } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { channelsLastStrides, stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, numel, range, type Shape } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import {
  type ConvGeometry,
  type ConvSettings,
  type ConvTransposeSettings,
  exactGeometry,
  forEachTerm,
  resolveGeometry,
  resolveTransposedGeometry,
  travel,
} from "./conv-geometry.js";
import { checkEpilogue, checkFactorTypes, type EpilogueAttrs, type ProductInputs } from "./epilogue.js";
import { biasedProduct, hostMultiplyAdd } from "./product.js";
import { permute, squeeze, unsqueeze } from "./view.js";

export interface ConvAttrs extends ConvGeometry, EpilogueAttrs {
  /** Makes the result contiguous instead of channels-last. Only plans set it, in place of a copy. */
  readonly planar?: boolean;
}

export interface FilterGradientAttrs extends ConvGeometry {
  /** The filter's shape, and the gapless strides that its gradient takes. */
  readonly shape: Shape;
  readonly strides: readonly number[];
}

/** [N, C, ...] with a weight of [F, C / groups, ...kernel], then the epilogue. The result is channels-last. */
export const convOp: Op<ProductInputs, ConvAttrs> = {
  name: "conv",
  infer(inputs, attrs) {
    const [x, weight] = inputs;
    checkOperands("conv", x, weight, weight.shape[1] * attrs.groups, attrs.groups);
    const room = travel(spatial(x), spatial(weight), attrs);
    if (room.some((size) => size < 0)) {
      fail("SHAPE", `conv: the filter is larger than the padded input: ${describeOperands(x, weight)}`);
    }
    const sizes = room.map((size, dim) => Math.floor(size / attrs.stride[dim]) + 1);
    return resultSpec("conv", inputs, attrs, [x.shape[0], weight.shape[0], ...sizes]);
  },
  host([x, weight], [output], attrs) {
    const multiplyAdd = hostMultiplyAdd(output.dtype, output.data, x.data, weight.data);
    forEachTerm([x.shape, weight.shape, output.shape], attrs, (xAt, weightAt, at) => multiplyAdd(at, xAt, weightAt));
  },
  saves: [[1], [0]],
  gradient: ({ grad, inputs: [x, weight], attrs }) => [
    () => inputGradient(grad, weight, x, attrs),
    () => filterGradient(x, grad, weight, attrs),
    undefined,
    () => channelsInnermost(grad),
  ],
  flops: ([, weight], [output]) => 2 * output.numel * numel(weight.shape.slice(1)),
};

/** [N, C, ...] with a weight of [C, F / groups, ...kernel], then the epilogue. The result is channels-last. */
export const convTransposeOp: Op<ProductInputs, ConvAttrs> = {
  name: "convTranspose",
  infer(inputs, attrs) {
    const [x, weight] = inputs;
    checkOperands("convTranspose", x, weight, weight.shape[0], attrs.groups);
    const spans = spatial(x).map((size, dim) => (size - 1) * attrs.stride[dim]);
    const sizes = travel(
      spans.map(() => 0),
      spatial(weight),
      attrs,
    ).map((room, dim) => spans[dim] - room);
    if (sizes.some((size) => size < 0) || spatial(x).includes(0)) {
      fail("SHAPE", `convTranspose: no output is left after padding: ${describeOperands(x, weight)}`);
    }
    return resultSpec("convTranspose", inputs, attrs, [x.shape[0], weight.shape[1] * attrs.groups, ...sizes]);
  },
  host([x, weight], [output], attrs) {
    const multiplyAdd = hostMultiplyAdd(output.dtype, output.data, x.data, weight.data);
    forEachTerm([output.shape, weight.shape, x.shape], attrs, (at, weightAt, xAt) => multiplyAdd(at, xAt, weightAt));
  },
  saves: [[1], [0]],
  gradient: ({ grad, inputs: [x, weight], attrs }) => [
    () => apply(convOp, [grad, weight], attrs),
    () => filterGradient(grad, x, weight, attrs),
    undefined,
    () => channelsInnermost(grad),
  ],
  flops: ([x, weight]) => 2 * x.numel * numel(weight.shape.slice(1)),
};

/** The gradient of a convolution's weight, from its input and the gradient of its output. */
export const convFilterGradientOp: Op<readonly [x: Value, grad: Value], FilterGradientAttrs> = {
  name: "convFilterGradient",
  infer: ([x], { shape, strides }) => ({ dtype: x.dtype, shape, strides }),
  host([x, grad], [output], attrs) {
    const multiplyAdd = hostMultiplyAdd(output.dtype, output.data, x.data, grad.data);
    forEachTerm([x.shape, output.shape, grad.shape], attrs, (xAt, at, gradAt) => multiplyAdd(at, xAt, gradAt));
  },
  saves: [[1], [0]],
  gradient: ({ grad: weight, inputs: [x, grad], attrs }) => [
    () => inputGradient(grad, weight, x, attrs),
    () => apply(convOp, [x, weight], attrs),
  ],
  flops: ([, grad], _, { shape }) => 2 * grad.numel * numel(shape.slice(1)),
};

/** Convolution in as many spatial dimensions as `weight` has, from 1 to 3. The batch dimension may be left out. */
export function conv(x: Value, weight: Value, bias?: Value, settings: ConvSettings = {}): Value {
  checkRanks("conv", x, weight);
  return convolve(convOp, x, weight, bias, resolveGeometry("conv", spatial(weight), settings));
}

/** The transpose of `conv`, which is also the gradient of its input. */
export function convTranspose(x: Value, weight: Value, bias?: Value, settings: ConvTransposeSettings = {}): Value {
  checkRanks("convTranspose", x, weight);
  const geometry = resolveTransposedGeometry("convTranspose", spatial(weight), settings);
  return convolve(convTransposeOp, x, weight, bias, geometry);
}

function convolve(op: typeof convOp, x: Value, weight: Value, bias: Value | undefined, geometry: ConvGeometry): Value {
  if (x.rank < weight.rank) return squeeze(convolve(op, unsqueeze(x, 0), weight, bias, geometry), 0);
  return biasedProduct(op.name, [x, weight, bias], 1, (inputs) => apply(op, inputs, geometry));
}

function inputGradient(grad: Value, weight: Value, x: Value, geometry: ConvGeometry): Value {
  return apply(convTransposeOp, [grad, weight], exactGeometry(spatial(x), spatial(weight), geometry));
}

function filterGradient(x: Value, grad: Value, weight: Value, geometry: ConvGeometry): Value {
  return apply(convFilterGradientOp, [x, grad], { ...geometry, shape: weight.shape, strides: stridesLike(weight) });
}

/** A view that a bias broadcasts to, so that summing it gives the bias's gradient. */
function channelsInnermost(x: Value): Value {
  return permute(x, [0, ...range(x.rank).slice(2), 1]);
}

function spatial({ shape }: Value): Shape {
  return shape.slice(2);
}

function resultSpec(who: string, inputs: ProductInputs, attrs: ConvAttrs, shape: Shape): Spec {
  checkEpilogue(who, inputs, attrs, shape, shape[1]);
  return { dtype: inputs[0].dtype, shape, strides: attrs.planar ? undefined : channelsLastStrides(shape) };
}

function checkRanks(who: string, x: Value, weight: Value): void {
  const missing = checkValue(who, weight).rank - checkValue(who, x).rank;
  if (weight.rank < 3 || weight.rank > 5 || (missing !== 0 && missing !== 1)) {
    fail("SHAPE", `${who}: both need the same 1 to 3 spatial dimensions: ${describeOperands(x, weight)}`);
  }
}

function checkOperands(who: string, x: Value, weight: Value, channels: number, groups: number): void {
  checkFactorTypes(who, x, weight);
  if (x.shape[1] !== channels) {
    const grouping = groups > 1 ? ` in ${groups} groups` : "";
    const operands = describeOperands(x, weight) + grouping;
    fail("SHAPE", `${who}: input channels differ: ${operands} (${x.shape[1]} is not ${channels})`);
  }
  if (weight.shape[0] % groups !== 0) {
    fail("SHAPE", `${who}: a weight of ${formatShape(weight.shape)} does not divide into ${groups} groups`);
  }
  if (spatial(weight).includes(0)) fail("SHAPE", `${who}: the filter is empty: ${formatShape(weight.shape)}`);
}

function describeOperands(x: Value, weight: Value): string {
  return `input ${formatShape(x.shape)}, weight ${formatShape(weight.shape)}`;
}
