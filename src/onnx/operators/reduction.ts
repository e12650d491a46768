import { type DType, integerRange, isFloat, type Scalar } from "../../core/dtype.js";
import { normalizeDim } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { square, sub, truncDivide } from "../../ops/arithmetic.js";
import { cast, full, fullLike } from "../../ops/copy.js";
import { cat } from "../../ops/join.js";
import { flip } from "../../ops/rearrange.js";
import { amax, amin, argmax, argmin, mean, prod, sum, widened } from "../../ops/reduce.js";
import { cumprod, cumsum } from "../../ops/scan.js";
import { topk } from "../../ops/sort.js";
import { logsumexp, norm } from "../../ops/statistics.js";
import { abs, log } from "../../ops/unary.js";
import { narrow } from "../../ops/view.js";
import { type Operator, type OperatorTable, operator } from "../operator.js";
import { listArgument, numberOf, required } from "./arguments.js";

type Reduce = (x: Value, dims: readonly number[] | undefined, keepdim: boolean) => Value;

/** `since` is the opset in which the axes became an input. */
function reduction(reduce: Reduce, since = 18): Operator {
  return operator([1, 2], (node) => {
    const axesOf = listArgument(node, "axes", 1, since);
    const keepdim = node.attributes.flag("keepdims", true);
    const withNoAxes = node.attributes.flag("noop_with_empty_axes") ? [] : undefined;
    return (inputs) => {
      const [x] = inputs;
      const axes = axesOf(inputs);
      return cast(reduce(widened(x), axes?.length ? axes : withNoAxes, keepdim), x.dtype);
    };
  });
}

/** For the reductions that ONNX also allows on integers, though only a float can hold what lies between. */
function asFloat(x: Value): Value {
  return isFloat(x.dtype) ? x : cast(x, "float64");
}

function rangeOf(dtype: DType): readonly [Scalar, Scalar] {
  return isFloat(dtype) ? [-Infinity, Infinity] : dtype === "bool" ? [false, true] : integerRange(dtype);
}

/** Of no elements, the greatest is the least that the dtype holds, and the other way round. */
function extreme(reduce: Reduce, ofNothing: 0 | 1): Reduce {
  return (x, dims, keepdim) => {
    if (x.numel > 0) return reduce(x, dims, keepdim);
    return full(x.backend, { dtype: x.dtype, shape: sum(x, dims, keepdim).shape }, rangeOf(x.dtype)[ofNothing]);
  };
}

const average: Reduce = (x, dims, keepdim) => {
  if (isFloat(x.dtype)) return mean(x, dims, keepdim);
  const total = sum(x, dims, keepdim);
  return x.numel === 0 ? total : truncDivide(total, x.numel / total.numel);
};

function placeOfExtreme(find: typeof argmax): Operator {
  return operator(1, ({ attributes }) => {
    const [axis, keepdim] = [attributes.int("axis", 0), attributes.flag("keepdims", true)];
    if (!attributes.flag("select_last_index")) return ([x]) => find(x, axis, keepdim);
    return ([x]) => {
      const fromEnd = find(flip(x, axis), axis, keepdim);
      return sub((x.shape.at(axis) ?? 1) - 1, fromEnd);
    };
  });
}

function cumulative(scan: typeof cumsum, identity: number): Operator {
  return operator(2, ({ attributes, opType }) => {
    const [isExclusive, isReversed] = [attributes.flag("exclusive"), attributes.flag("reverse")];
    return ([x, axis]) => {
      const dim = normalizeDim(opType, numberOf(opType, "axis", axis), x.rank);
      const turned = (y: Value): Value => (isReversed ? flip(y, dim) : y);
      const shifted = (y: Value): Value =>
        cat([fullLike(narrow(y, dim, 0, 1), identity), narrow(y, dim, 0, y.shape[dim] - 1)], dim);
      return cast(turned(scan(isExclusive && x.numel > 0 ? shifted(turned(x)) : turned(x), dim)), x.dtype);
    };
  });
}

export const REDUCTION: OperatorTable = {
  ReduceSum: reduction(sum, 13),
  ReduceMean: reduction(average),
  ReduceProd: reduction(prod),
  ReduceMax: reduction(extreme(amax, 0)),
  ReduceMin: reduction(extreme(amin, 1)),
  ReduceL1: reduction((x, ...how) => sum(abs(x), ...how)),
  ReduceL2: reduction((x, ...how) => norm(asFloat(x), 2, ...how)),
  ReduceSumSquare: reduction((x, ...how) => sum(square(x), ...how)),
  ReduceLogSum: reduction((x, ...how) => log(sum(asFloat(x), ...how))),
  ReduceLogSumExp: reduction((x, ...how) => logsumexp(asFloat(x), ...how)),
  ArgMax: placeOfExtreme(argmax),
  ArgMin: placeOfExtreme(argmin),
  CumSum: cumulative(cumsum, 0),
  CumProd: cumulative(cumprod, 1),
  TopK: operator([1, 2], ({ attributes, opset }) => {
    const [axis, largest] = [attributes.int("axis", -1), attributes.flag("largest", true)];
    const fixed = opset < 10 ? attributes.int("k") : undefined;
    attributes.ignore("sorted");
    return ([x, k]) => topk(x, fixed ?? numberOf("TopK", "K", required("TopK", "K", k)), axis, largest);
  }),
};
