import { checkOptions } from "../core/arguments.js";
import { checkDType, type DType } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import type { Value } from "../core/value.js";
import { cast } from "../ops/copy.js";
import { bincount, unique } from "../ops/counting.js";
import { histc, mode, type QuantileInterpolation, quantile } from "../ops/order-statistics.js";
import { all, amax, amin, any, argmax, argmin, countNonzero, type Dims, mean, prod, sum } from "../ops/reduce.js";
import { cumprod, cumsum, diff } from "../ops/scan.js";
import { logSoftmax, softmax } from "../ops/softmax.js";
import { argsort, kthvalue, max, median, min, sort, topk } from "../ops/sort.js";
import { logsumexp, nanmean, nansum, norm, std, variance } from "../ops/statistics.js";
import { flatten } from "../ops/view.js";
import type { Tensor } from "../tensor.js";
import { Handle } from "./handle.js";
import { LogicMethods } from "./logic-methods.js";
import { type DimAnd, type Methods, named } from "./methods.js";

/** Options of every reduction. */
export interface ReduceOptions {
  /** Keeps each reduced dimension, with size 1. */
  keepdim?: boolean;
}

/** Elements chosen along a dimension, and where each one was. */
export interface ValuesAndIndices {
  values: Tensor;
  /** int64. */
  indices: Tensor;
}

/** What `unique` gives when it is passed options. */
export interface Unique {
  values: Tensor;
  /** With `returnInverse`: the index in `values` of each element. */
  inverse?: Tensor;
  /** With `returnCounts`: how often each of `values` occurs. */
  counts?: Tensor;
}

type UniqueOptions = { returnInverse?: boolean; returnCounts?: boolean };

/** The input is converted to `dtype` first, and the result has it. */
type InDType = { dtype?: DType };

/** The divisor is the count less `correction`, which is 1 by default. */
type Correction = { correction?: number };

/** Every sort is stable, whatever `stable` says. */
type Order = { descending?: boolean; stable?: boolean };

type NormArgs = [p?: number, ...DimAnd<ReduceOptions, Dims>] | [options: ReduceOptions & { p?: number; dim?: Dims }];

type DiffEnds = { prepend?: Tensor; append?: Tensor };

type DiffArgs = [n?: number, ...DimAnd<DiffEnds>] | [options: DiffEnds & { n?: number; dim?: number }];

type HistogramRange = { min?: number; max?: number };

type HistogramArgs = [bins?: number, options?: HistogramRange] | [options: HistogramRange & { bins?: number }];

function inDType(who: string, x: Value, dtype: DType | undefined, op: (x: Value) => Value): Value {
  return dtype === undefined ? op(x) : cast(op(cast(x, checkDType(who, dtype))), dtype);
}

function paired([values, indices]: readonly Tensor[]): ValuesAndIndices {
  return { values, indices };
}

function total(self: Methods, who: string, op: typeof sum, args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
  const { dim, keepdim, dtype } = named(who, args, ["dim"], ["keepdim", "dtype"]);
  return self.derive(who, (x) => inDType(who, x, dtype, (y) => op(y, dim, keepdim)));
}

function reduce<Dim>(
  self: Methods,
  who: string,
  op: (x: Value, dim?: Dim, keepdim?: boolean) => Value,
  args: unknown[],
): Tensor {
  const { dim, keepdim } = named(who, args as [ReduceOptions & { dim?: Dim }], ["dim"], ["keepdim"]);
  return self.derive(who, (x) => op(x, dim, keepdim));
}

function spread(self: Methods, who: string, op: typeof std, args: DimAnd<ReduceOptions & Correction, Dims>): Tensor {
  const { dim, keepdim, correction } = named(who, args, ["dim"], ["keepdim", "correction"]);
  return self.derive(who, op, dim, keepdim, correction);
}

function choose(
  self: Methods,
  who: string,
  whole: typeof amax,
  alongDim: typeof max,
  args: DimAnd<ReduceOptions>,
): Tensor | ValuesAndIndices {
  const { dim, keepdim } = named(who, args, ["dim"], ["keepdim"]);
  if ((dim as unknown) instanceof Handle && who !== "median") {
    fail("ARGUMENT", `${who}: expected a dimension, not a tensor; to compare two tensors, use ${who}imum()`);
  }
  return dim === undefined
    ? self.derive(who, whole, undefined, keepdim)
    : paired(self.derive(who, alongDim, dim, keepdim));
}

function along(self: Methods, who: string, op: typeof cumsum, args: DimAnd<InDType>): Tensor {
  const { dim, dtype } = named(who, args, ["dim"], ["dtype"]);
  return self.derive(who, (x) => inDType(who, x, dtype, (y) => op(y, dim as number)));
}

/** Reductions take one `dim` or a list, and without one they reduce the whole tensor. */
export abstract class ReductionMethods extends LogicMethods {
  /** The sum. Integers and booleans add up exactly, in int64. */
  sum(...args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
    return total(this, "sum", sum, args);
  }

  /** The mean of floats; for integers, name a float `dtype`. */
  mean(...args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
    return total(this, "mean", mean, args);
  }

  /** {@link sum}, with NaN taken as 0. */
  nansum(...args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
    return total(this, "nansum", nansum, args);
  }

  /** The mean of the elements that are not NaN. */
  nanmean(...args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
    return total(this, "nanmean", nanmean, args);
  }

  /** The product. Integers and booleans give int64. */
  prod(...args: DimAnd<ReduceOptions & InDType, Dims>): Tensor {
    return total(this, "prod", prod, args);
  }

  /** The greatest elements, or NaN where there is one. */
  amax(...args: DimAnd<ReduceOptions, Dims>): Tensor {
    return reduce(this, "amax", amax, args);
  }

  /** The least elements, or NaN where there is one. */
  amin(...args: DimAnd<ReduceOptions, Dims>): Tensor {
    return reduce(this, "amin", amin, args);
  }

  /** The greatest element. To compare two tensors, use `maximum`. */
  max(): Tensor;
  /** The greatest elements along `dim`, and their indices. */
  max(dim: number | (ReduceOptions & { dim: number }), options?: ReduceOptions): ValuesAndIndices;
  max(...args: unknown[]): Tensor | ValuesAndIndices {
    return choose(this, "max", amax, max, args as DimAnd<ReduceOptions>);
  }

  /** The least element. To compare two tensors, use `minimum`. */
  min(): Tensor;
  /** The least elements along `dim`, and their indices. */
  min(dim: number | (ReduceOptions & { dim: number }), options?: ReduceOptions): ValuesAndIndices;
  min(...args: unknown[]): Tensor | ValuesAndIndices {
    return choose(this, "min", amin, min, args as DimAnd<ReduceOptions>);
  }

  /** The middle element, or the lower of the middle two. */
  median(): Tensor;
  /** The middle elements along `dim`, and their indices. */
  median(dim: number | (ReduceOptions & { dim: number }), options?: ReduceOptions): ValuesAndIndices;
  median(...args: unknown[]): Tensor | ValuesAndIndices {
    return choose(this, "median", (x) => median(flatten(x), 0)[0], median, args as DimAnd<ReduceOptions>);
  }

  /** The value below which a share `q` of the elements lie, along `dim` or in all. Several shares add a first dimension. */
  quantile(
    q: number | readonly number[] | Tensor,
    ...args: DimAnd<ReduceOptions & { interpolation?: QuantileInterpolation }>
  ): Tensor {
    const { dim, keepdim, interpolation } = named("quantile", args, ["dim"], ["keepdim", "interpolation"]);
    return this.derive("quantile", quantile, q, dim, keepdim, interpolation);
  }

  /** The `k`-th least elements along `dim`, by default the last, and their indices. `k` counts from 1. */
  kthvalue(k: number, ...args: DimAnd<ReduceOptions>): ValuesAndIndices {
    const { dim, keepdim } = named("kthvalue", args, ["dim"], ["keepdim"]);
    return paired(this.derive("kthvalue", kthvalue, k, dim, keepdim));
  }

  /** The commonest elements along `dim`, by default the last, and where each last occurs. Of a tie, the least wins. */
  mode(...args: DimAnd<ReduceOptions>): ValuesAndIndices {
    const { dim, keepdim } = named("mode", args, ["dim"], ["keepdim"]);
    return paired(this.derive("mode", mode, dim, keepdim));
  }

  /** Counts in `bins` (100) equal parts of [`min`, `max`]. By default that is the elements' range, and NaN if it is not finite. */
  histc(...args: HistogramArgs): Tensor {
    const { bins, min, max } = named("histc", args, ["bins", "min", "max"]);
    return this.derive("histc", histc, bins, min, max);
  }

  /** Each element less the one before it along `dim` (-1), `n` (1) times over. `prepend` and `append` are joined on first. */
  diff(...args: DiffArgs): Tensor {
    const { n, dim, prepend, append } = named("diff", args, ["n", "dim"], ["prepend", "append"]);
    return this.derive("diff", diff, n, dim, prepend, append);
  }

  /** The int64 index of the first greatest element along `dim`, or in the flattened tensor. */
  argmax(...args: DimAnd<ReduceOptions>): Tensor {
    return reduce(this, "argmax", argmax, args);
  }

  /** The int64 index of the first least element along `dim`, or in the flattened tensor. */
  argmin(...args: DimAnd<ReduceOptions>): Tensor {
    return reduce(this, "argmin", argmin, args);
  }

  /** Whether any element is not zero. */
  any(...args: DimAnd<ReduceOptions, Dims>): Tensor {
    return reduce(this, "any", any, args);
  }

  /** Whether no element is zero. */
  all(...args: DimAnd<ReduceOptions, Dims>): Tensor {
    return reduce(this, "all", all, args);
  }

  /** How many elements are not zero. */
  countNonzero(...args: DimAnd<object, Dims>): Tensor {
    return this.derive("countNonzero", countNonzero, named("countNonzero", args, ["dim"]).dim);
  }

  /** The variance: by default the sample's, and with `correction: 0` the population's. */
  var(...args: DimAnd<ReduceOptions & Correction, Dims>): Tensor {
    return spread(this, "var", variance, args);
  }

  /** The square root of {@link var}. */
  std(...args: DimAnd<ReduceOptions & Correction, Dims>): Tensor {
    return spread(this, "std", std, args);
  }

  /** The vector `p`-norm, by default the Euclidean one. As in PyTorch, `p` comes before `dim`. */
  norm(...args: NormArgs): Tensor {
    const { p, dim, keepdim } = named("norm", args, ["p", "dim"], ["keepdim"]);
    return this.derive("norm", norm, p, dim, keepdim);
  }

  /** `log(sum(exp(x)))`, without overflow. */
  logsumexp(...args: DimAnd<ReduceOptions, Dims>): Tensor {
    return reduce(this, "logsumexp", logsumexp, args);
  }

  /** `exp(x)`, scaled so that it adds up to 1 along `dim`. */
  softmax(dim: number, options?: InDType): Tensor {
    return along(this, "softmax", softmax, [dim, options]);
  }

  /** The logarithm of {@link softmax}, without its overflow. */
  logSoftmax(dim: number, options?: InDType): Tensor {
    return along(this, "logSoftmax", logSoftmax, [dim, options]);
  }

  /** The running sums along `dim`. */
  cumsum(dim: number, options?: InDType): Tensor {
    return along(this, "cumsum", cumsum, [dim, options]);
  }

  /** The running products along `dim`. */
  cumprod(dim: number, options?: InDType): Tensor {
    return along(this, "cumprod", cumprod, [dim, options]);
  }

  /** Sorts along `dim`, by default the last. Equal elements keep their order, and NaN counts as greatest. */
  sort(...args: DimAnd<Order>): ValuesAndIndices {
    const { dim, descending } = named("sort", args, ["dim"], ["descending", "stable"]);
    return paired(this.derive("sort", sort, dim, descending));
  }

  /** The indices that {@link sort} gives. */
  argsort(...args: DimAnd<Order>): Tensor {
    const { dim, descending } = named("argsort", args, ["dim"], ["descending", "stable"]);
    return this.derive("argsort", argsort, dim, descending);
  }

  /** The `k` greatest elements along `dim`, by default the last, or the least. They are always sorted. */
  topk(k: number, ...args: DimAnd<{ largest?: boolean; sorted?: boolean }>): ValuesAndIndices {
    const { dim, largest } = named("topk", args, ["dim"], ["largest", "sorted"]);
    return paired(this.derive("topk", topk, k, dim, largest));
  }

  /** The distinct elements, in ascending order. */
  unique(): Tensor;
  /** Also where each element is among them, and how often each occurs. */
  unique(options: UniqueOptions): Unique;
  unique(options?: UniqueOptions): Tensor | Unique {
    const { returnInverse, returnCounts } = checkOptions("unique", options, ["returnInverse", "returnCounts"]);
    const [values, ...others] = this.derive("unique", unique, Boolean(returnInverse), Boolean(returnCounts));
    const [inverse, counts] = [others[0], others[others.length - 1]];
    return options ? { values, ...(returnInverse && { inverse }), ...(returnCounts && { counts }) } : values;
  }

  /** How often each of 0, 1, 2... is in this vector, or the sum of its `weights`. */
  bincount(options?: { weights?: Tensor; minlength?: number }): Tensor {
    const { weights, minlength } = checkOptions("bincount", options, ["weights", "minlength"]);
    return this.derive("bincount", bincount, weights, minlength);
  }
}
