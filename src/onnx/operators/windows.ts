// Convolution and pooling.

import { fail } from "../../core/errors.js";
import { contiguousStrides } from "../../core/layout.js";
import { checkShape, formatShape, numel, range, type Shape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, floorDivide, mul, remainder } from "../../ops/arithmetic.js";
import { conv, convTranspose } from "../../ops/conv.js";
import { full } from "../../ops/copy.js";
import { arange } from "../../ops/create.js";
import { scatter } from "../../ops/indexing.js";
import { padConstant } from "../../ops/join.js";
import { adaptiveAvgPool, avgPool, maxPool, maxPoolIndices } from "../../ops/pool.js";
import { slidingGeometry } from "../../ops/pool-geometry.js";
import { amax, mean } from "../../ops/reduce.js";
import { norm } from "../../ops/statistics.js";
import { abs, pow } from "../../ops/unary.js";
import { reshape } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkLength, checkRank, integersOf } from "./arguments.js";

/** How a window slides, as the convolution and pooling ops take it. */
export interface Sliding {
  readonly stride: readonly number[];
  readonly dilation: readonly number[];
  readonly padding: readonly number[];
  readonly padAfter: readonly number[];
}

/** The total padding that one dimension needs, given the span of the dilated kernel. The last dimension is -1. */
type TotalPadding = (size: number, span: number, stride: number, fromEnd: number) => number;

const samePadding: TotalPadding = (size, span, stride) =>
  Math.max((Math.ceil(size / stride) - 1) * stride + span - size, 0);

/**
 * Reads strides, dilations, pads and auto_pad. `automatic` gives the padding that "SAME" asks for, and `always` has it
 * override the pads even without that.
 */
export function slidingOf(
  { attributes, opType }: OnnxNode,
  automatic = samePadding,
  always = false,
): (x: Pick<Value, "shape">, kernel: Shape) => Sliding {
  const [strides, dilations, pads] = ["strides", "dilations", "pads"].map((name) => attributes.optionalInts(name));
  const autoPad = attributes.choice("auto_pad", ["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]);
  return (x, kernel) => {
    const count = kernel.length;
    checkRank(opType, "the input", x, count + 2);
    const ones = kernel.map(() => 1);
    const [stride, dilation] = [strides ?? ones, dilations ?? ones];
    if (!always && !autoPad.startsWith("SAME")) {
      const sides = pads && autoPad !== "VALID" ? pads : Array(2 * count).fill(0);
      checkLength(opType, "pads", sides, 2 * count);
      return { stride, dilation, padding: sides.slice(0, count), padAfter: sides.slice(count) };
    }
    const totals = kernel.map((taps, dim) =>
      automatic(x.shape[2 + dim], (taps - 1) * dilation[dim] + 1, stride[dim], dim - count),
    );
    const padding = totals.map((total) => (autoPad === "SAME_UPPER" ? Math.floor : Math.ceil)(total / 2));
    return { stride, dilation, padding, padAfter: totals.map((total, dim) => total - padding[dim]) };
  };
}

/** The settings of Conv, and of the operators that share its attributes. */
export function convSettingsOf(
  node: OnnxNode,
  sliding = slidingOf(node),
): (x: Value, weight: Pick<Value, "shape">) => Sliding & { groups: number } {
  const { attributes, opType } = node;
  const [groups, declared] = [attributes.int("group", 1), attributes.optionalInts("kernel_shape")];
  return (x, { shape }) => {
    const kernel = shape.slice(2);
    if (declared && !sameShape(declared, kernel)) {
      fail("SHAPE", `${opType}: kernel_shape is ${formatShape(declared)}, but the weight is ${formatShape(shape)}`);
    }
    return { ...sliding(x, kernel), groups };
  };
}

export function poolOf(node: OnnxNode): (x: Value) => [Value, Shape, Sliding & { ceilMode: boolean }] {
  const { attributes } = node;
  const [kernel, sliding, ceilMode] = [attributes.ints("kernel_shape"), slidingOf(node), attributes.flag("ceil_mode")];
  return (x) => [x, kernel, { ...sliding(x, kernel), ceilMode }];
}

/** From places in each plane to ONNX's indices, which count through the whole tensor. */
function flatIndices(places: Value, shape: Shape, columnMajor: boolean): Value {
  const sizes = shape.slice(2);
  const rowStrides = contiguousStrides(sizes);
  const coordinate = (dim: number): Value => remainder(floorDivide(places, rowStrides[dim]), sizes[dim]);
  const terms = columnMajor ? sizes.map((_, dim) => mul(coordinate(dim), numel(sizes.slice(0, dim)))) : [places];
  const planes = arange(places.backend, "int64", 0, numel(shape), numel(sizes));
  return terms.reduce((a, b) => add(a, b), reshape(planes, [shape[0], shape[1], ...sizes.map(() => 1)]));
}

function spatialDims(who: string, x: Value): number[] {
  checkRank(who, "the input", x, 2, Infinity);
  return range(x.rank).slice(2);
}

export const WINDOWS: OperatorTable = {
  Conv: operator([2, 3], (node) => {
    const settingsOf = convSettingsOf(node);
    return ([x, weight, bias]) => conv(x, weight, bias, settingsOf(x, weight));
  }),
  ConvTranspose: operator([2, 3], (node) => {
    const [extra, wanted] = ["output_padding", "output_shape"].map((name) => node.attributes.optionalInts(name));
    // Counted from the end, since some exporters list the batch and the channels in output_shape too.
    const excess: TotalPadding = (size, span, stride, fromEnd) =>
      (size - 1) * stride + span + (extra?.at(fromEnd) ?? 0) - (wanted?.at(fromEnd) ?? size * stride);
    const settingsOf = convSettingsOf(node, slidingOf(node, excess, wanted !== undefined));
    return ([x, weight, bias]) => convTranspose(x, weight, bias, { ...settingsOf(x, weight), outputPadding: extra });
  }),

  MaxPool: operator(1, (node) => {
    const [pool, columnMajor, wantsIndices] = [poolOf(node), node.attributes.flag("storage_order"), node.hasOutput(1)];
    return ([x]) => [
      maxPool(...pool(x)),
      wantsIndices ? flatIndices(maxPoolIndices(...pool(x)), x.shape, columnMajor) : undefined,
    ];
  }),
  AveragePool: operator(1, (node) => {
    const [pool, countIncludePad] = [poolOf(node), node.attributes.flag("count_include_pad")];
    return ([x]) => {
      const [, kernel, settings] = pool(x);
      return avgPool(x, kernel, { ...settings, countIncludePad });
    };
  }),
  LpPool: operator(1, (node) => {
    const [pool, p] = [poolOf(node), node.attributes.int("p", 2)];
    return ([x]) => {
      const [, kernel, settings] = pool(x);
      const powers = pow(abs(x), p);
      // With zeros under every tap, those that hang over the end too, a sum is the mean times the kernel's size.
      const { size } = slidingGeometry("LpPool", x.shape, kernel, settings);
      const { stride, dilation, padding } = settings;
      const reach = kernel.map((taps, dim) => (size[dim] - 1) * stride[dim] + (taps - 1) * dilation[dim] + 1);
      const after = reach.map((end, dim) => end - padding[dim] - x.shape[2 + dim]);
      const means = avgPool(padConstant(powers, [0, 0, ...padding], [0, 0, ...after], 0), kernel, { stride, dilation });
      return pow(mul(means, numel(kernel)), 1 / p);
    };
  }),
  GlobalAveragePool: operator(
    1,
    () =>
      ([x]) =>
        x.rank >= 3 && x.rank <= 5 ? adaptiveAvgPool(x, 1) : mean(x, spatialDims("GlobalAveragePool", x), true),
  ),
  GlobalMaxPool: operator(
    1,
    () =>
      ([x]) =>
        amax(x, spatialDims("GlobalMaxPool", x), true),
  ),
  GlobalLpPool: operator(1, ({ attributes }) => {
    const p = attributes.int("p", 2);
    return ([x]) => norm(x, p, spatialDims("GlobalLpPool", x), true);
  }),
  MaxUnpool: operator([2, 3], (node) => {
    const [pool, { backend }] = [poolOf(node), node];
    return ([x, indices, wanted]) => {
      const [, kernel, { stride, padding, padAfter }] = pool(x);
      const sizes = kernel.map(
        (taps, dim) => (x.shape[2 + dim] - 1) * stride[dim] + taps - padding[dim] - padAfter[dim],
      );
      const shape = checkShape("MaxUnpool", [...x.shape.slice(0, 2), ...sizes]);
      const zeros = full(backend, { dtype: x.dtype, shape: [numel(shape)] }, 0);
      const unpooled = reshape(scatter(zeros, 0, reshape(indices, [-1]), reshape(x, [-1])), shape);
      if (!wanted) return unpooled;
      const target = integersOf("MaxUnpool", "output_shape", wanted);
      checkLength("MaxUnpool", "output_shape", target, x.rank);
      const gains = target.map((size, dim) => size - shape[dim]);
      return padConstant(unpooled, Array(x.rank).fill(0), gains, 0);
    };
  }),
};
