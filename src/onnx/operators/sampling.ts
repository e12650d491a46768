// Operators that read an image at coordinates which are themselves a tensor, and the inverse of cutting it into blocks.

import { fail } from "../../core/errors.js";
import { checkShape, formatShape, numel, range, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, mul } from "../../ops/arithmetic.js";
import { convTranspose } from "../../ops/conv.js";
import { resolveGeometry, travel } from "../../ops/conv-geometry.js";
import { cast } from "../../ops/copy.js";
import { eye, sequence } from "../../ops/create.js";
import { gridSample as sampleAtGrid } from "../../ops/grid-sample.js";
import { matmul } from "../../ops/matmul.js";
import { widened } from "../../ops/reduce.js";
import { meshgrid } from "../../ops/regroup.js";
import { type AxisTaps, sample } from "../../ops/sample.js";
import { reshape, select, unsqueeze } from "../../ops/view.js";
import { type OperatorTable, operator } from "../operator.js";
import { along, checkLength, checkRank, checkShapeOf, integersOf } from "./arguments.js";
import { convSettingsOf, slidingOf } from "./windows.js";

const gridSample = operator(2, ({ attributes }) => {
  const mode = attributes.choice("mode", ["linear", "bilinear", "nearest", "cubic", "bicubic"]);
  const options = {
    mode: mode === "linear" ? "bilinear" : mode === "cubic" ? "bicubic" : mode,
    paddingMode: attributes.choice("padding_mode", ["zeros", "border", "reflection"]),
    alignCorners: attributes.flag("align_corners"),
  } as const;
  return ([x, grid]) => {
    checkRank("GridSample", "the input", x, 3, 5);
    return sampleAtGrid("GridSample", x, grid, options);
  };
});

const affineGrid = operator(2, ({ attributes, backend }) => {
  const alignsCorners = attributes.flag("align_corners");
  const normalized = (i: number, size: number): number =>
    alignsCorners ? (2 * i) / Math.max(size - 1, 1) - 1 : (2 * i + 1) / size - 1;
  return ([theta, size]) => {
    const [batch, , ...sizes] = checkShape("AffineGrid", integersOf("AffineGrid", "size", size));
    if (sizes.length < 2) fail("SHAPE", `AffineGrid: size must be [N, C, H, W] or [N, C, D, H, W], not ${size}`);
    checkShapeOf("AffineGrid", "theta", theta, [batch, sizes.length, sizes.length + 1]);
    // Where terms cancel, float32 would leave few digits.
    const grids = meshgrid(sizes.map((n) => sequence("AffineGrid", backend, "float64", n, (i) => normalized(i, n))));
    const [shift, ...factors] = [-1, ...range(sizes.length)].map((column) =>
      reshape(cast(select(theta, 2, column), "float64"), [batch, ...sizes.map(() => 1), sizes.length]),
    );
    const terms = grids.toReversed().map((grid, i) => mul(unsqueeze(grid, -1), factors[i]));
    return cast(
      terms.reduce((a, b) => add(a, b), shift),
      theta.dtype,
    );
  };
});

/** The coordinate along `axis` of each element of a row-major grid of `shape`, times `step`, plus `first`. */
function coordinates(like: Value, shape: Shape, axis: number, step: number, first = 0): Value {
  const inner = numel(shape.slice(axis + 1));
  const element = (i: number): number => (Math.floor(i / inner) % shape[axis]) * step + first;
  return sequence("DeformConv", like.backend, like.dtype, numel(shape), element);
}

const deformConv = operator([3, 5], (node) => {
  const who = "DeformConv";
  const [settingsOf, offsetGroups] = [convSettingsOf(node), node.attributes.int("offset_group", 1)];
  return (inputs) => {
    const [x, weight, offset, bias, mask] = inputs.map((input) => input && widened(input));
    checkRank(who, "the weight", weight, 3, 5);
    const [[batch, channels, ...sizes], [filters, groupChannels, ...kernel]] = [x.shape, weight.shape];
    const geometry = resolveGeometry(who, kernel, settingsOf(x, weight));
    const { stride, dilation, padBefore, groups } = geometry;
    const places = travel(sizes, kernel, geometry).map((room, axis) => Math.floor(room / stride[axis]) + 1);
    const [taps, points, images] = [numel(kernel), numel(places), batch * offsetGroups];
    if (groupChannels * groups !== channels || channels % offsetGroups !== 0) {
      fail("SHAPE", `${who}: the groups do not fit an input of ${formatShape(x.shape)} and a weight of ${weight}`);
    }
    checkShapeOf(who, "offset", offset, [batch, offsetGroups * taps * sizes.length, ...places]);
    if (mask) checkShapeOf(who, "mask", mask, [batch, offsetGroups * taps, ...places]);
    if (bias) checkShapeOf(who, "the bias", bias, [filters]);

    const shifts = reshape(offset, [images, taps, sizes.length, points]);
    const axes = sizes.map((_, axis): AxisTaps => {
      const starts = coordinates(x, places, axis, stride[axis], -padBefore[axis]);
      const regular = add(unsqueeze(coordinates(x, kernel, axis, dilation[axis]), 1), starts);
      return [reshape(add(select(shifts, 2, axis), regular), [images, taps * points])];
    });
    const read = sample(reshape(x, [images, channels / offsetGroups, ...sizes]), axes);
    const masked = mask ? mul(read, reshape(mask, [images, 1, taps * points])) : read;
    const columns = reshape(masked, [batch, groups, groupChannels * taps, points]);
    const product = matmul(reshape(weight, [groups, filters / groups, groupChannels * taps]), columns);
    const y = reshape(product, [batch, filters, ...places]);
    return cast(bias ? add(y, along(bias, 1, y.shape)) : y, inputs[0].dtype);
  };
});

/** A transposed convolution whose filters each put one tap of a block in its place. */
const col2Im = operator(3, (node) => {
  const who = "Col2Im";
  const sliding = slidingOf(node);
  return ([columns, ...shapes]) => {
    checkRank(who, "the input", columns, 3);
    const [sizes, block] = shapes.map((shape) => checkShape(who, integersOf(who, "a shape", shape)));
    checkLength(who, "block_shape", block, sizes.length);
    const [[batch, rows], taps] = [columns.shape, numel(block)];
    const image = [batch, rows / taps, ...sizes];
    const settings = sliding({ shape: image }, block);
    const geometry = resolveGeometry(who, block, settings);
    const rooms = travel(sizes, block, geometry);
    const places = rooms.map((room, axis) => Math.floor(room / geometry.stride[axis]) + 1);
    if (rows % taps !== 0 || rooms.some((room) => room < 0) || columns.shape[2] !== numel(places)) {
      fail("SHAPE", `${who}: ${columns} is not the blocks of ${formatShape(block)} in ${formatShape(sizes)}`);
    }
    const blocks = reshape(columns, [batch * image[1], taps, ...places]);
    const filters = reshape(eye(columns.backend, columns.dtype, taps), [taps, 1, ...block]);
    const outputPadding = rooms.map((room, axis) => room % geometry.stride[axis]);
    return reshape(convTranspose(blocks, filters, undefined, { ...settings, outputPadding }), image);
  };
});

export const SAMPLING: OperatorTable = {
  GridSample: gridSample,
  AffineGrid: affineGrid,
  DeformConv: deformConv,
  Col2Im: col2Im,
};
