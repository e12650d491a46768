import { checkValue } from "../core/apply.js";
import { checkChoice, checkOptions } from "../core/arguments.js";
import type { Scalar } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import type { Value } from "../core/value.js";
import { mul } from "../ops/arithmetic.js";
import { gather, indexAdd, indexCopy, indexScatter, indexSelect, scatter, scatterAdd } from "../ops/indexing.js";
import { maskedFill, maskedSelect, nonzero } from "../ops/masks.js";
import { type ScatterReduction, scatterReduce, take, takeAlongDim } from "../ops/picking.js";
import { index, indexPut, type ValueSubscript } from "../ops/subscripts.js";
import { reshape } from "../ops/view.js";
import type { Tensor } from "../tensor.js";
import { isTypedArray, type TensorData, valueFromData } from "./elements.js";
import type { Operand } from "./methods.js";
import { ShapeMethods } from "./shape-methods.js";

/**
 * One item between NumPy's brackets: an integer, a slice such as "1:5:2" or ":", "...", null for a new dimension, or a
 * tensor or list of integers or booleans.
 */
export type Subscript = string | null | Tensor | TensorData;

/** Lists and booleans become values, as NumPy makes arrays of them. */
function subscriptsFor(who: string, { backend }: Value, given: readonly unknown[]): ValueSubscript[] {
  return given.map((item) => {
    if (typeof item === "bigint") return Number(item);
    if (typeof item === "boolean" || isTypedArray(item)) return valueFromData(backend, item);
    if (!Array.isArray(item)) return item as ValueSubscript;
    const elements = item.flat(Infinity);
    const isMask = typeof elements[0] === "boolean";
    if (
      !elements.every((each) =>
        isMask ? typeof each === "boolean" : Number.isInteger(each) || typeof each === "bigint",
      )
    ) {
      fail("ARGUMENT", `${who}: a list among the subscripts holds integers or booleans, not ${describe(item)}`);
    }
    return valueFromData(backend, item, isMask ? "bool" : "int64");
  });
}

/** As in PyTorch, one index keeps the dimension and a scalar stays a scalar. */
function selectSlices(x: Value, dim: number, index: Value): Value {
  const selected = indexSelect(x, dim, checkValue("indexSelect", index).rank === 0 ? reshape(index, [1]) : index);
  return x.rank === 0 ? reshape(selected, []) : selected;
}

function addScaled(
  x: Value,
  dim: number,
  index: Value,
  source: Value,
  options?: { alpha?: number },
  inPlace = false,
): Value {
  const { alpha } = checkOptions("indexAdd", options, ["alpha"]);
  return indexAdd(x, dim, index, alpha === undefined ? source : mul(source, alpha), inPlace);
}

function indexFill(x: Value, dim: number, index: Value, value: Scalar, inPlace = false): Value {
  return indexScatter("indexFill", x, dim, index, value, { wraps: true, inPlace });
}

function includesSelf(options: { includeSelf?: boolean } | undefined): boolean | undefined {
  return checkOptions("scatterReduce", options, ["includeSelf"]).includeSelf;
}

/** Indices are tensors of any integer dtype. One out of range is an `INDEX` error, and then nothing is written. */
export abstract class IndexingMethods extends ShapeMethods {
  /**
   * NumPy's `x[...]`, as in `x.index("1:5:2", -1)`, `x.index("...", null, ids)` or `x.index(mask)`. The result is a view,
   * unless there is a tensor, a list or a negative step among the subscripts.
   */
  index(...subscripts: Subscript[]): Tensor {
    return this.derive("index", (x, given: unknown[]) => index(x, subscriptsFor("index", x, given)), subscripts);
  }

  /**
   * NumPy's `x[...] = values`, with the subscripts of {@link index}. Of repeats the last stays, or with `accumulate` all
   * are added to what is there.
   */
  indexPut_(
    subscripts: readonly Subscript[] | Tensor | string,
    values: Operand,
    options?: { accumulate?: boolean },
  ): this {
    const who = "indexPut_";
    const { accumulate = false } = checkOptions(who, options, ["accumulate"]);
    checkChoice(who, "accumulate", accumulate, [true, false]);
    const put = (x: Value, given: unknown[], source: Value | Scalar): void =>
      indexPut(x, subscriptsFor(who, x, given), source, accumulate);
    this.derive(who, put, [subscripts].flat(), values);
    return this;
  }

  /** The slices along `dim` that `index` names. Its shape, which may have several dimensions, takes the place of that dimension. */
  indexSelect(dim: number, index: Tensor): Tensor {
    return this.derive("indexSelect", selectSlices, dim, index);
  }

  /** For dim 0 of a matrix, `result[i][j] = x[index[i][j]][j]`. */
  gather(dim: number, index: Tensor): Tensor {
    return this.derive("gather", gather, dim, index);
  }

  /** The elements at these places of the flattened tensor. A negative index counts from the end. */
  take(index: Tensor): Tensor {
    return this.derive("take", take, index);
  }

  /** {@link gather}, with the other dimensions broadcast. */
  takeAlongDim(index: Tensor, dim: number): Tensor {
    return this.derive("takeAlongDim", takeAlongDim, index, dim);
  }

  /** A copy in which, for dim 0 of a matrix, `result[index[i][j]][j] = source[i][j]`. Of repeats, the last stays. */
  scatter(dim: number, index: Tensor, source: Operand): Tensor {
    return this.derive("scatter", scatter, dim, index, source);
  }

  /** {@link scatter}, in place. */
  scatter_(dim: number, index: Tensor, source: Operand): this {
    return this.update("scatter_", scatter, dim, index, source, { inPlace: true });
  }

  /** Like {@link scatter}, but it adds to the elements, always in the same order. */
  scatterAdd(dim: number, index: Tensor, source: Tensor): Tensor {
    return this.derive("scatterAdd", scatterAdd, dim, index, source);
  }

  /** {@link scatterAdd}, in place. */
  scatterAdd_(dim: number, index: Tensor, source: Tensor): this {
    return this.update("scatterAdd_", scatterAdd, dim, index, source, true);
  }

  /** Like {@link scatter}, but it reduces what lands on each element: with that element, unless `includeSelf` is false. */
  scatterReduce(
    dim: number,
    index: Tensor,
    source: Tensor,
    reduce: ScatterReduction,
    options?: { includeSelf?: boolean },
  ): Tensor {
    return this.derive("scatterReduce", scatterReduce, dim, index, source, reduce, includesSelf(options));
  }

  /** {@link scatterReduce}, in place. */
  scatterReduce_(
    dim: number,
    index: Tensor,
    source: Tensor,
    reduce: ScatterReduction,
    options?: { includeSelf?: boolean },
  ): this {
    return this.update("scatterReduce_", scatterReduce, dim, index, source, reduce, includesSelf(options), true);
  }

  /** A copy with `alpha` times each slice of `source` added to the slice along `dim` that `index` names. */
  indexAdd(dim: number, index: Tensor, source: Tensor, options?: { alpha?: number }): Tensor {
    return this.derive("indexAdd", addScaled, dim, index, source, options);
  }

  /** {@link indexAdd}, in place. */
  indexAdd_(dim: number, index: Tensor, source: Tensor, options?: { alpha?: number }): this {
    return this.update("indexAdd_", addScaled, dim, index, source, options, true);
  }

  /** A copy with the slices of `source` in place of those along `dim` that `index` names. */
  indexCopy(dim: number, index: Tensor, source: Tensor): Tensor {
    return this.derive("indexCopy", indexCopy, dim, index, source);
  }

  /** {@link indexCopy}, in place. */
  indexCopy_(dim: number, index: Tensor, source: Tensor): this {
    return this.update("indexCopy_", indexCopy, dim, index, source, true);
  }

  /** A copy with `value` in the slices along `dim` that `index` names. A negative index counts from the end. */
  indexFill(dim: number, index: Tensor, value: Scalar): Tensor {
    return this.derive("indexFill", indexFill, dim, index, value);
  }

  /** {@link indexFill}, in place. */
  indexFill_(dim: number, index: Tensor, value: Scalar): this {
    return this.update("indexFill_", indexFill, dim, index, value, true);
  }

  /** A copy with `value` where the bool `mask`, which broadcasts to this shape, is true. */
  maskedFill(mask: Tensor, value: Operand): Tensor {
    return this.derive("maskedFill", maskedFill, mask, value);
  }

  /** {@link maskedFill}, in place. */
  maskedFill_(mask: Tensor, value: Operand): this {
    return this.update("maskedFill_", maskedFill, mask, value);
  }

  /** A vector of the elements where the bool `mask` is true. The two broadcast. */
  maskedSelect(mask: Tensor): Tensor {
    return this.derive("maskedSelect", maskedSelect, mask);
  }

  /** The coordinates of the elements that are not zero, as int64 [count, rank]. */
  nonzero(): Tensor {
    return this.derive("nonzero", nonzero);
  }
}
