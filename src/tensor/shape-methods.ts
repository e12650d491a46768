import { checkValue } from "../core/apply.js";
import { checkOptions } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { chunk, split, unbind } from "../ops/join.js";
import { flip, type PadMode, pad, repeat, repeatInterleave, roll, tile } from "../ops/rearrange.js";
import type { Dims } from "../ops/reduce.js";
import { movedim, transposeMatrix, unflatten, unfold } from "../ops/regroup.js";
import {
  expand,
  flatten,
  narrow,
  permute,
  reshape,
  select,
  slice,
  squeeze,
  transpose,
  unsqueeze,
} from "../ops/view.js";
import type { Tensor } from "../tensor.js";
import { type DimAnd, listed, type Numbers, named } from "./methods.js";
import { ReductionMethods } from "./reduction-methods.js";

type DimRange = [startDim?: number, endDim?: number] | [options: { startDim?: number; endDim?: number }];

type Bounds =
  | [start?: number, end?: number, step?: number]
  | [start: number | undefined, end: number | undefined, options: { step?: number }]
  | [options: { start?: number; end?: number; step?: number }];

/** Views, which share this tensor's memory, and then copies that rearrange its elements. */
export abstract class ShapeMethods extends ReductionMethods {
  /** The same elements, in row-major order, in another shape. One size may be -1. It may or may not be a view. */
  reshape(...shape: Numbers): Tensor {
    return this.derive("reshape", reshape, listed(shape));
  }

  /** {@link reshape}, under PyTorch's other name for it. Unlike PyTorch's, it copies where the strides allow no view. */
  view(...shape: Numbers): Tensor {
    return this.derive("view", reshape, listed(shape));
  }

  /** {@link reshape} to the shape of `other`. */
  reshapeAs(other: Tensor): Tensor {
    return this.derive("reshapeAs", (x, model: Value) => reshape(x, checkValue("reshapeAs", model).shape), other);
  }

  /** Joins the dimensions from `startDim` to `endDim`, by default all, into one. */
  flatten(...args: DimRange): Tensor {
    const { startDim, endDim } = named("flatten", args, ["startDim", "endDim"]);
    return this.derive("flatten", flatten, startDim, endDim);
  }

  /** Splits `dim` into several. One size may be -1. */
  unflatten(dim: number, sizes: Shape): Tensor {
    return this.derive("unflatten", unflatten, dim, sizes);
  }

  /** A view without the dimensions of size 1, or without those of them that `dim` names. */
  squeeze(...args: DimAnd<object, Dims>): Tensor {
    return this.derive("squeeze", squeeze, named("squeeze", args, ["dim"]).dim);
  }

  /** A view with a new dimension of size 1 at `dim`. */
  unsqueeze(dim: number): Tensor {
    return this.derive("unsqueeze", unsqueeze, dim);
  }

  /** A view with the dimensions in this order. */
  permute(...dims: Numbers): Tensor {
    return this.derive("permute", permute, listed(dims));
  }

  /** A view with two dimensions swapped. */
  transpose(dim0: number, dim1: number): Tensor {
    return this.derive("transpose", transpose, dim0, dim1);
  }

  /** A view of a matrix with rows and columns swapped. A vector or a scalar stays as it is. */
  t(): Tensor {
    return this.derive("t", transposeMatrix);
  }

  /** {@link t}. Each read makes a new handle. */
  get T(): Tensor {
    return this.t();
  }

  /** A view with the last two dimensions swapped. Each read makes a new handle. */
  get mT(): Tensor {
    return this.transpose(-2, -1);
  }

  /** A view with the dimensions in `source` moved to the places in `destination`. */
  movedim(source: Dims, destination: Dims): Tensor {
    return this.derive("movedim", movedim, source, destination);
  }

  /** A view that repeats dimensions of size 1, and may add leading ones. -1 keeps a size. */
  expand(...shape: Numbers): Tensor {
    return this.derive("expand", expand, listed(shape));
  }

  /** {@link expand} to the shape of `other`. */
  expandAs(other: Tensor): Tensor {
    return this.derive("expandAs", (x, model: Value) => expand(x, checkValue("expandAs", model).shape), other);
  }

  /** Python's `start:end:step` along `dim`, as a view. Negative bounds count from the end, and the step is positive. */
  slice(dim: number, ...args: Bounds): Tensor {
    const { start, end, step } = named("slice", args, ["start", "end", "step"]);
    return this.derive("slice", slice, dim, start, end, step);
  }

  /** A view of `length` slices along `dim`, from `start`. */
  narrow(dim: number, start: number, length: number): Tensor {
    return this.derive("narrow", narrow, dim, start, length);
  }

  /** A view of one slice along `dim`, without that dimension. */
  select(dim: number, index: number): Tensor {
    return this.derive("select", select, dim, index);
  }

  /** Views of these sizes along `dim`, by default 0. With one size, the last view may be shorter. */
  split(sizes: number | readonly number[], ...args: DimAnd<object>): Tensor[] {
    return [...this.derive("split", split, sizes, named("split", args, ["dim"]).dim)];
  }

  /** At most `chunks` views of equal size along `dim`, by default 0. The last may be shorter. */
  chunk(chunks: number, ...args: DimAnd<object>): Tensor[] {
    return [...this.derive("chunk", chunk, chunks, named("chunk", args, ["dim"]).dim)];
  }

  /** A view of each slice along `dim`, by default 0. */
  unbind(...args: DimAnd<object>): Tensor[] {
    return this.derive("unbind", unbind, named("unbind", args, ["dim"]).dim);
  }

  /** A copy of the windows of `size` along `dim`, `step` apart. Each window is the new last dimension. */
  unfold(dim: number, size: number, step: number): Tensor {
    return this.derive("unfold", unfold, dim, size, step);
  }

  /** A copy that is reversed along these dimensions. */
  flip(...dims: Numbers): Tensor {
    return this.derive("flip", flip, listed(dims));
  }

  /** A copy that is shifted round along `dims`. Without them it shifts the flattened tensor. */
  roll(shifts: Dims, ...args: [dims?: Dims] | [options: { dims?: Dims }]): Tensor {
    return this.derive("roll", roll, shifts, named("roll", args, ["dims"]).dims);
  }

  /** Copies of the whole tensor side by side. The counts are for the last dimensions. */
  tile(...counts: Numbers): Tensor {
    return this.derive("tile", tile, listed(counts));
  }

  /** {@link tile}, with a count for every dimension. */
  repeat(...counts: Numbers): Tensor {
    return this.derive("repeat", repeat, listed(counts));
  }

  /** Each slice along `dim` several times in a row. Without `dim` it repeats each element of the flattened tensor. */
  repeatInterleave(repeats: number | Tensor, ...args: DimAnd<object>): Tensor {
    return this.derive("repeatInterleave", repeatInterleave, repeats, named("repeatInterleave", args, ["dim"]).dim);
  }

  /** Adds [before, after] elements to the last dimension, then to the one before it, and so on. Negative counts crop. */
  pad(counts: readonly number[], options?: { mode?: PadMode; value?: Scalar }): Tensor {
    const { mode, value } = checkOptions("pad", options, ["mode", "value"]);
    return this.derive("pad", pad, counts, mode, value);
  }
}
