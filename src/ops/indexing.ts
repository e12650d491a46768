// Reading and writing the elements that a tensor of indices picks. The kernel checks every index.

import { apply, applyInto, checkValue } from "../core/apply.js";
import { checkChoice } from "../core/arguments.js";
import { isHalf, isInteger, type Scalar } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { stridesLike } from "../core/layout.js";
import type { Op } from "../core/op.js";
import { formatShape, normalizeDim, replaceAt, type Shape, sameShape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { div, mul } from "./arithmetic.js";
import { isTracked, update } from "./assign.js";
import { eq } from "./compare.js";
import { cast, clone, scalar } from "./copy.js";
import { resultType } from "./elementwise.js";
import { factorsOf, productWithout } from "./factors.js";
import { widened } from "./reduce.js";
import { expand, narrow, reshape } from "./view.js";

export interface IndexOptions {
  /** A negative index counts from the end, as in ONNX. Otherwise it is an error, as in PyTorch. */
  readonly wraps?: boolean;
}

export interface Indexing {
  readonly dim: number;
  readonly wraps: boolean;
}

/** How a scatter combines a new element with the one that is there. */
export type ScatterReduce = "replace" | "sum" | "prod" | "amax" | "amin";

export interface Scattering extends Indexing {
  readonly reduce: ScatterReduce;
}

export interface ScatterOptions extends IndexOptions {
  readonly reduce?: ScatterReduce;
  /** For `update`: allows writing to the input and returning it, at a cost that follows the source's size alone. */
  readonly inPlace?: boolean;
}

const SCATTER_REDUCES: readonly ScatterReduce[] = ["replace", "sum", "prod", "amax", "amin"];

/** `index` in one of the two dtypes that the kernel reads. */
export function asIndices(who: string, index: Value): Value {
  const { dtype } = checkValue(who, index);
  if (!isInteger(dtype)) fail("DTYPE", `${who}: indices must be integers, not ${dtype}; pass { dtype: "int64" }`);
  return dtype === "int32" ? index : cast(index, "int64");
}

/** A number from the user, as a scalar of the dtype of `like`. */
export function elementOf(who: string, like: Value, element: Scalar): Value {
  resultType(who, [element]);
  return scalar(like.backend, like.dtype, like.dtype === "bool" ? Number(element) !== 0 : element);
}

/** One element, seen at every place of `shape`. */
function everywhere(like: Value, shape: Shape, element: Scalar): Value {
  return expand(elementOf("scatter", like, element), shape);
}

/** A scalar as a vector of one element, so that it has a dimension to index. */
function atLeast1d(x: Value): Value {
  return x.rank === 0 ? reshape(x, [1]) : x;
}

/** The corner of `x` that has `shape`. */
function corner(x: Value, shape: Shape): Value {
  return shape.reduce((part, size, dim) => (size === part.shape[dim] ? part : narrow(part, dim, 0, size)), x);
}

/** Refuses indices that reach outside `x` in any dimension but `free`. */
function checkFits(who: string, index: Value, name: string, x: Value, free?: number): void {
  if (index.rank === x.rank && index.shape.every((size, dim) => dim === free || size <= x.shape[dim])) return;
  const apart = free === undefined ? "" : ` outside dim ${free}`;
  fail(
    "SHAPE",
    `${who}: the index must have the rank of the ${name} and be no larger${apart}: ` +
      `${formatShape(index.shape)} and ${formatShape(x.shape)}`,
  );
}

/** The indices, of any shape, take the place of `dim`. */
function selectedShape(shape: Shape, dim: number, index: Value): Shape {
  return shape.toSpliced(dim, 1, ...index.shape);
}

export const indexSelectOp: Op<readonly [Value, Value], Indexing> = {
  name: "indexSelect",
  infer([x, index], { dim }) {
    const shape = selectedShape(x.shape, dim, index);
    // A flipped or padded image keeps its physical order.
    return { dtype: x.dtype, shape, strides: index.rank === 1 && x.rank > 2 ? stridesLike(x, shape) : undefined };
  },
  saves: [[1]],
  gradient: ({ grad, inputs: [x, index], attrs: { dim, wraps } }) => [
    indexScatter("indexAdd", everywhere(grad, x.shape, 0), dim, index, grad, { reduce: "sum", wraps }),
  ],
};

/** The slices along `dim` that `index` names. Its shape, whatever the rank, replaces that dimension. */
export function indexSelect(x: Value, dim: number, index: Value, { wraps = false }: IndexOptions = {}): Value {
  const axis = normalizeDim("indexSelect", dim, checkValue("indexSelect", x).rank);
  return apply(indexSelectOp, [atLeast1d(x), asIndices("indexSelect", index)], { dim: axis, wraps });
}

/** The rows of `weight` that `ids` name. */
export function embedding(ids: Value, weight: Value): Value {
  if (checkValue("embedding", weight).rank !== 2) {
    fail("SHAPE", `embedding: the weight must be [count, size], not ${formatShape(weight.shape)}`);
  }
  return indexSelect(weight, 0, asIndices("embedding", ids));
}

export const gatherOp: Op<readonly [Value, Value], Indexing> = {
  name: "gather",
  infer([x, index], { dim }) {
    checkFits("gather", index, "input", x, dim);
    return { dtype: x.dtype, shape: index.shape };
  },
  saves: [[1]],
  gradient: ({ grad, inputs: [x, index], attrs: { dim, wraps } }) => [
    scatter(everywhere(grad, x.shape, 0), dim, index, grad, { reduce: "sum", wraps }),
  ],
};

/** For dim 0 of a matrix, `result[i][j] = x[index[i][j]][j]`. */
export function gather(x: Value, dim: number, index: Value, { wraps = false }: IndexOptions = {}): Value {
  const axis = normalizeDim("gather", dim, checkValue("gather", x).rank);
  const picked = apply(gatherOp, [atLeast1d(x), atLeast1d(asIndices("gather", index))], { dim: axis, wraps });
  return index.rank === 0 ? reshape(picked, []) : picked;
}

/**
 * The source has the shape of the indices. Repeated indices are applied in order, so the last replacement stays. The
 * output may be the first input itself, and is then left as it was if any index is out of range.
 */
export const scatterOp: Op<readonly [Value, Value, Value], Scattering> = {
  name: "scatter",
  infer: ([x]) => ({ dtype: x.dtype, shape: x.shape }),
  flops: ([, index]) => index.numel,
  saves: [[1], [], [1]],
  gradient({ grad, inputs: [, index], attrs: { dim, wraps, reduce } }) {
    const ofInput = (): Value => (reduce === "sum" ? grad : scatter(grad, dim, index, 0, { wraps }));
    return [ofInput, undefined, () => gather(grad, dim, index, { wraps })];
  },
};

/** The scatters whose gradients read the elements too. */
export const scatterReduceOp: Op<readonly [Value, Value, Value], Scattering> = {
  ...scatterOp,
  name: "scatterReduce",
  saves: "all",
  gradient({ grad, inputs: [x, index, source], output, attrs: { dim, wraps, reduce } }) {
    const spread = (to: Value, from: Value, how: ScatterReduce): Value =>
      scatter(to, dim, index, from, { wraps, reduce: how });
    const pick = (from: Value): Value => gather(from, dim, index, { wraps });
    const flag = (a: Value, b: Value | number): Value => cast(eq(a, b), x.dtype);
    if (reduce !== "prod") {
      const [inputWins, sourceWins] = [flag(x, output), flag(source, pick(output))];
      const share = div(grad, spread(inputWins, sourceWins, "sum"));
      return [mul(inputWins, share), undefined, mul(sourceWins, pick(share))];
    }
    const [ofInput, ofSource] = [x, source].map(factorsOf);
    const nonzero = spread(ofInput.nonzero, ofSource.nonzero, "prod");
    const count = spread(ofInput.count, ofSource.count, "sum");
    const zeros = spread(ofInput.zeros, ofSource.zeros, "sum");
    const picked = { nonzero: pick(nonzero), count: pick(count), zeros: pick(zeros) };
    return [
      mul(grad, productWithout({ nonzero, count, zeros }, ofInput)),
      undefined,
      mul(pick(grad), productWithout(picked, ofSource)),
    ];
  },
};

function scatterAs(who: string, x: Value, dim: number, index: Value, source: Value, options: ScatterOptions): Value {
  const { wraps = false } = options;
  const reduce = checkChoice(who, "reduce", options.reduce ?? "replace", SCATTER_REDUCES);
  if (source.dtype !== x.dtype) fail("DTYPE", `${who}: the source is ${source.dtype}, but the input is ${x.dtype}`);
  const [into, indices, from] = [x, index, source].map(atLeast1d);
  checkFits(who, indices, "input", into, dim);
  checkFits(who, indices, "source", from);
  const op = reduce === "replace" || reduce === "sum" ? scatterOp : scatterReduceOp;
  const [attrs, part] = [{ dim, wraps, reduce }, corner(from, indices.shape)];
  const widens = reduce !== "replace" && isHalf(x.dtype);
  if (options.inPlace && !widens && !isTracked(x, source)) {
    const apart = (operand: Value): Value => (operand.storage === x.storage ? clone(operand) : operand);
    applyInto(op, [into, apart(indices), apart(part)], attrs, [into]);
    return x;
  }
  const inputs = widens ? ([widened(into), indices, widened(part)] as const) : ([into, indices, part] as const);
  const result = cast(apply(op, inputs, attrs), x.dtype);
  return x.rank === 0 ? reshape(result, []) : result;
}

/** A copy of `x` in which, for dim 0 of a matrix, `result[index[i][j]][j] = source[i][j]`. */
export function scatter(
  x: Value,
  dim: number,
  index: Value,
  source: Value | Scalar,
  options: ScatterOptions = {},
): Value {
  const axis = normalizeDim("scatter", dim, checkValue("scatter", x).rank);
  const indices = asIndices("scatter", index);
  const from = source instanceof Value ? source : everywhere(x, index.shape, source);
  return scatterAs("scatter", x, axis, indices, from, options);
}

export function scatterAdd(x: Value, dim: number, index: Value, source: Value, inPlace = false): Value {
  return scatter(x, dim, index, source, { reduce: "sum", inPlace });
}

/** The inverse of `indexSelect`: a copy of `x` with the slices of `source` put at `index` along `dim`. */
export function indexScatter(
  who: string,
  x: Value,
  dim: number,
  index: Value,
  source: Value | Scalar,
  options: ScatterOptions = {},
): Value {
  const axis = normalizeDim(who, dim, checkValue(who, x).rank);
  const indices = asIndices(who, index);
  const { shape } = atLeast1d(x);
  const expected = selectedShape(shape, axis, indices);
  const from = source instanceof Value ? source : everywhere(x, expected, source);
  const slices = replaceAt(shape, axis, indices.numel);
  if (!sameShape(from.shape, expected) && !sameShape(atLeast1d(from).shape, slices)) {
    fail("SHAPE", `${who}: the source must be ${formatShape(expected)}, not ${formatShape(from.shape)}`);
  }
  const alongDim = slices.map((size, i) => (i === axis ? size : 1));
  return scatterAs(who, x, axis, expand(reshape(indices, alongDim), slices), reshape(from, slices), options);
}

export function indexAdd(x: Value, dim: number, index: Value, source: Value, inPlace = false): Value {
  return indexScatter("indexAdd", x, dim, index, source, { reduce: "sum", inPlace });
}

export function indexCopy(x: Value, dim: number, index: Value, source: Value, inPlace = false): Value {
  return indexScatter("indexCopy", x, dim, index, source, { inPlace });
}

/** Writes the slices of `source` over those of `target` that `index` names along `dim`, as into a cache. */
export function indexCopyInto(target: Value, dim: number, index: Value, source: Value): Value {
  return update("indexCopy_", target, (current) => indexCopy(current, dim, index, source, true), source);
}
