// Operators that change a tensor's shape, or cut and join tensors.

import { fail } from "../../core/errors.js";
import {
  broadcastShapes,
  checkShape,
  formatShape,
  normalizeDim,
  normalizeDims,
  numel,
  range,
} from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { cat, padConstant, split } from "../../ops/join.js";
import { flip, type PadMode, pad, tile } from "../../ops/rearrange.js";
import { constant, scalar, toHost } from "../../ops/transfer.js";
import { expand, narrow, permute, reshape, slice } from "../../ops/view.js";
import { type OperatorTable, operator, VARIADIC } from "../operator.js";
import { checkLength, checkRank, integersOf, listArgument, required } from "./arguments.js";

function clamped(index: number, least: number, most: number): number {
  return Math.min(Math.max(index, least), most);
}

function sliceAlong(x: Value, dim: number, start: number, end: number, step: number): Value {
  const size = x.shape[dim];
  const [from, to] = [start < 0 ? start + size : start, end < 0 ? end + size : end];
  if (step === 0) fail("ARGUMENT", "Slice: a step must not be 0");
  // A longer step takes the same one element, and could be too large for a stride.
  const stride = Math.min(Math.abs(step), Math.max(size, 1));
  if (step > 0) return slice(x, dim, clamped(from, 0, size), clamped(to, 0, size), stride);
  const last = clamped(from, 0, size - 1);
  const count = Math.max(Math.ceil((last - clamped(to, -1, size - 1)) / stride), 0);
  return count === 0 ? narrow(x, dim, 0, 0) : flip(slice(x, dim, last - (count - 1) * stride, last + 1, stride), dim);
}

const PAD_MODES: Readonly<Record<string, PadMode>> = {
  constant: "constant",
  reflect: "reflect",
  edge: "replicate",
  wrap: "circular",
};

const padOperator = operator([1, 4], (node) => {
  const mode = PAD_MODES[node.attributes.choice("mode", Object.keys(PAD_MODES))];
  const fill = node.opset < 11 ? node.attributes.float("value", 0) : 0;
  const [padsOf, axesOf] = [listArgument(node, "pads", 1, 11), listArgument(node, "axes", 3)];
  return (inputs) => {
    const [x, , value] = inputs;
    const axes = normalizeDims("Pad", axesOf(inputs) ?? range(x.rank), x.rank);
    const pads = required("Pad", "pads", padsOf(inputs));
    checkLength("Pad", "pads", pads, 2 * axes.length);
    const pairOf = (dim: number): number[] =>
      axes.includes(dim) ? [pads[axes.indexOf(dim)], pads[axes.indexOf(dim) + axes.length]] : [0, 0];
    const pairs = range(x.rank).reverse().flatMap(pairOf);
    if (mode === "constant") return pad(x, pairs, mode, (value && toHost("Pad", value).data[0]) ?? fill);
    // What is cropped is gone before the edges are repeated.
    const [crops, gains] = [Math.min, Math.max].map((keep) => pairs.map((amount) => keep(amount, 0)));
    return pad(crops.some(Boolean) ? pad(x, crops) : x, gains, mode);
  };
});

export const SHAPE: OperatorTable = {
  Shape: operator(1, ({ attributes, backend }) => {
    const [start, end] = [attributes.int("start", 0), attributes.optionalInt("end")];
    return ([x]) => {
      const sizes = x.shape.slice(start, end);
      return constant(backend, "int64", [sizes.length], sizes);
    };
  }),
  Size: operator(
    1,
    ({ backend }) =>
      ([x]) =>
        scalar(backend, "int64", x.numel),
  ),

  Reshape: operator(2, (node) => {
    const shapeOf = listArgument(node, "shape", 1);
    const keepsZeros = node.attributes.flag("allowzero");
    return (inputs) => {
      const x = inputs[0];
      const sizes = required("Reshape", "shape", shapeOf(inputs));
      const copied = (dim: number): number =>
        x.shape[dim] ?? fail("SHAPE", `Reshape: ${formatShape(sizes)} copies a size that ${x} does not have`);
      return reshape(x, keepsZeros ? sizes : sizes.map((size, dim) => size || copied(dim)));
    };
  }),
  Flatten: operator(1, ({ attributes }) => {
    const axis = attributes.int("axis", 1);
    return ([x]) => {
      const dim = axis === x.rank ? axis : normalizeDim("Flatten", axis, x.rank);
      return reshape(x, [numel(x.shape.slice(0, dim)), numel(x.shape.slice(dim))]);
    };
  }),
  Squeeze: operator([1, 2], (node) => {
    const axesOf = listArgument(node, "axes", 1, 13);
    return (inputs) => {
      const [x] = inputs;
      const axes = axesOf(inputs);
      const dims = axes && normalizeDims("Squeeze", axes, x.rank);
      if (dims?.some((dim) => x.shape[dim] !== 1)) {
        fail("SHAPE", `Squeeze: the axes ${formatShape(dims)} of ${formatShape(x.shape)} must have size 1`);
      }
      return reshape(
        x,
        x.shape.filter((size, dim) => (dims ? !dims.includes(dim) : size !== 1)),
      );
    };
  }),
  Unsqueeze: operator([1, 2], (node) => {
    const axesOf = listArgument(node, "axes", 1, 13);
    return (inputs) => {
      const [x] = inputs;
      const axes = required("Unsqueeze", "axes", axesOf(inputs));
      const shape = x.shape.slice();
      const dims = normalizeDims("Unsqueeze", axes, x.rank + axes.length);
      for (const dim of dims.sort((a, b) => a - b)) shape.splice(dim, 0, 1);
      return reshape(x, shape);
    };
  }),
  Transpose: operator(1, ({ attributes }) => {
    const order = attributes.optionalInts("perm");
    return ([x]) => permute(x, order ?? range(x.rank).reverse());
  }),
  Expand: operator(2, () => ([x, sizes]) => {
    const shape = checkShape("Expand", integersOf("Expand", "shape", sizes));
    return expand(x, broadcastShapes("Expand", x.shape, shape));
  }),
  Tile: operator(2, () => ([x, repeats]) => {
    const counts = integersOf("Tile", "repeats", repeats);
    checkLength("Tile", "repeats", counts, x.rank);
    return tile(x, counts);
  }),

  Slice: operator([1, 5], (node) => {
    const readers = ["starts", "ends", "axes", "steps"].map((name, i) => listArgument(node, name, i + 1, 10));
    return (inputs) => {
      const [x] = inputs;
      const lists = readers.map((read) => read(inputs));
      const [starts, ends] = [required("Slice", "starts", lists[0]), required("Slice", "ends", lists[1])];
      for (const list of lists) if (list) checkLength("Slice", "each list", list, starts.length);
      checkRank("Slice", "the input", x, starts.length, Infinity);
      const dims = normalizeDims("Slice", lists[2] ?? range(starts.length), x.rank);
      return dims.reduce((part, dim, i) => sliceAlong(part, dim, starts[i], ends[i], lists[3]?.[i] ?? 1), x);
    };
  }),
  Split: operator([1, 2], (node) => {
    const [axis, sizesOf] = [node.attributes.int("axis", 0), listArgument(node, "split", 1, 13)];
    const count = node.outputCount;
    if (node.attributes.int("num_outputs", count) !== count) fail("FORMAT", `Split: num_outputs must be ${count}`);
    return (inputs) => {
      const [x] = inputs;
      const dim = normalizeDim("Split", axis, x.rank);
      const length = Math.ceil(x.shape[dim] / count);
      const sizes = sizesOf(inputs) ?? range(count).map((i) => clamped(x.shape[dim] - i * length, 0, length));
      checkLength("Split", "split", sizes, count);
      return split(x, sizes, dim);
    };
  }),
  Concat: operator(VARIADIC, ({ attributes }) => {
    const axis = attributes.int("axis");
    return (inputs) => (inputs.length === 1 ? inputs[0] : cat(inputs, axis));
  }),
  Pad: padOperator,
  CenterCropPad: operator(2, ({ attributes }) => {
    const axes = attributes.optionalInts("axes");
    return ([x, shape]) => {
      const dims = normalizeDims("CenterCropPad", axes ?? range(x.rank), x.rank);
      const sizes = checkShape("CenterCropPad", integersOf("CenterCropPad", "shape", shape));
      checkLength("CenterCropPad", "shape", sizes, dims.length);
      const gains = x.shape.map((size, dim) => (sizes[dims.indexOf(dim)] ?? size) - size);
      const before = gains.map((gain) => Math.trunc(gain / 2));
      return padConstant(
        x,
        before,
        gains.map((gain, dim) => gain - before[dim]),
        0,
      );
    };
  }),

  DepthToSpace: operator(1, ({ attributes }) => {
    const [block, mode] = [attributes.int("blocksize"), attributes.choice("mode", ["DCR", "CRD"])];
    return ([x]) => {
      checkRank("DepthToSpace", "the input", x, 4);
      const [batch, channels, height, width] = x.shape;
      const kept = channels / block ** 2;
      const blocks =
        mode === "DCR"
          ? permute(reshape(x, [batch, block, block, kept, height, width]), [0, 3, 4, 1, 5, 2])
          : permute(reshape(x, [batch, kept, block, block, height, width]), [0, 1, 4, 2, 5, 3]);
      return reshape(blocks, [batch, kept, height * block, width * block]);
    };
  }),
  SpaceToDepth: operator(1, ({ attributes }) => {
    const block = attributes.int("blocksize");
    return ([x]) => {
      checkRank("SpaceToDepth", "the input", x, 4);
      const [batch, channels, height, width] = x.shape;
      const blocks = reshape(x, [batch, channels, height / block, block, width / block, block]);
      const shape = [batch, channels * block ** 2, height / block, width / block];
      return reshape(permute(blocks, [0, 3, 5, 1, 2, 4]), shape);
    };
  }),
};
