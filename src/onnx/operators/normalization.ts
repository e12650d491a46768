import type { DType } from "../../core/dtype.js";
import { normalizeDim, numel, range, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, div, mul, sub } from "../../ops/arithmetic.js";
import { batchNorm, groupNorm } from "../../ops/channel-norm.js";
import { eq, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { positions } from "../../ops/create.js";
import { localResponseNorm } from "../../ops/local-response.js";
import { affine, layerNorm, rmsNorm, standardize } from "../../ops/norm.js";
import { repeatInterleave } from "../../ops/rearrange.js";
import { argmax, mean, widened } from "../../ops/reduce.js";
import { logSoftmax, softmax } from "../../ops/softmax.js";
import { norm, std, variance } from "../../ops/statistics.js";
import { reshape } from "../../ops/view.js";
import { DataType, dtypeOf } from "../format/tensor-data.js";
import { type OnnxNode, type Operator, type OperatorTable, operator } from "../operator.js";
import { checkRank } from "./arguments.js";

/** Before opset 13, these worked on the axis and all after it as one. */
function alongAxis(op: (x: Value, dim: number) => Value): Operator {
  return operator(1, ({ attributes, opset, opType }) => {
    const axis = attributes.int("axis", opset < 13 ? 1 : -1);
    return ([x]) => {
      const dim = normalizeDim(opType, axis, x.rank);
      if (opset >= 13 || dim >= x.rank - 1) return op(x, dim);
      return reshape(op(reshape(x, [...x.shape.slice(0, dim), numel(x.shape.slice(dim))]), dim), x.shape);
    };
  });
}

function hardmax(x: Value, dim: number): Value {
  checkRank("Hardmax", "the input", x, 1, Infinity);
  return cast(eq(argmax(x, dim, true), positions(x.backend, x.shape[dim], x.rank - dim)), x.dtype);
}

function epsilonOf({ attributes }: OnnxNode): number {
  return attributes.float("epsilon", 1e-5);
}

/** The dtype of the statistics that a node gives out. Inside, 16-bit floats are always computed in float32. */
function stashTypeOf({ attributes }: OnnxNode): DType {
  return dtypeOf(attributes.int("stash_type", DataType.float32));
}

const layerNormalization = operator([2, 3], (node) => {
  const [axis, eps, stashType] = [node.attributes.int("axis", -1), epsilonOf(node), stashTypeOf(node)];
  const wantsStatistics = node.hasOutput(1) || node.hasOutput(2);
  return ([x, scale, bias]) => {
    const first = normalizeDim("LayerNormalization", axis, x.rank);
    const shape = x.shape.slice(first);
    const y = [scale, bias].every((parameter) => !parameter || sameShape(parameter.shape, shape))
      ? layerNorm(x, shape, scale, bias, eps)
      : affine(layerNorm(x, shape, undefined, undefined, eps), scale, bias);
    if (!wantsStatistics) return y;
    const [wide, dims] = [widened(x), range(x.rank).slice(first)];
    return [y, cast(mean(wide, dims, true), stashType), cast(standardize(wide, dims, eps, true)[1], stashType)];
  };
});

export const rmsNormalization = operator(2, (node) => {
  const [axis, eps] = [node.attributes.int("axis", -1), epsilonOf(node)];
  node.attributes.ignore("stash_type");
  return ([x, scale]) => {
    const shape = x.shape.slice(normalizeDim("RMSNormalization", axis, x.rank));
    const y = sameShape(scale.shape, shape)
      ? rmsNorm(x, shape, scale, eps)
      : mul(rmsNorm(x, shape, undefined, eps), scale);
    return cast(y, scale.dtype);
  };
});

const batchNormalization = operator(5, (node) => {
  const { attributes, opset } = node;
  const [eps, momentum] = [epsilonOf(node), attributes.float("momentum", 0.9)];
  const isTraining =
    opset < 7 ? !attributes.flag("is_test") : opset < 14 ? node.outputCount > 1 : attributes.flag("training_mode");
  // Without `spatial`, each place in each channel has parameters of its own.
  const isSpatial = attributes.flag("spatial", true);
  return ([input, ...parameters]) => {
    checkRank("BatchNormalization", "the input", input, 1, Infinity);
    const x = isSpatial && input.rank > 1 ? input : reshape(input, [input.shape[0], numel(input.shape.slice(1))]);
    const [scale, bias, center, spread] = isSpatial ? parameters : parameters.map((each) => reshape(each, [-1]));
    const restored = (y: Value): Value => (x === input ? y : reshape(y, input.shape));
    if (!isTraining) return restored(batchNorm(x, center, spread, scale, bias, { eps }));

    const dims = range(x.rank).filter((dim) => dim !== 1);
    const [batchCenter, batchSpread] = [mean(x, dims), variance(x, dims, false, 0)];
    const blend = (running: Value, latest: Value): Value =>
      cast(add(mul(running, momentum), mul(latest, 1 - momentum)), running.dtype);
    const y = restored(batchNorm(x, batchCenter, batchSpread, scale, bias, { eps }));
    return [y, blend(center, batchCenter), blend(spread, batchSpread)];
  };
});

export const NORMALIZATION: OperatorTable = {
  Softmax: alongAxis(softmax),
  LogSoftmax: alongAxis(logSoftmax),
  Hardmax: alongAxis(hardmax),

  LayerNormalization: layerNormalization,
  RMSNormalization: rmsNormalization,
  BatchNormalization: batchNormalization,
  InstanceNormalization: operator(3, (node) => {
    const eps = epsilonOf(node);
    return ([x, scale, bias]) => groupNorm(x, x.shape[1], scale, bias, eps);
  }),
  GroupNormalization: operator(3, (node) => {
    const [groups, eps, { opset }] = [node.attributes.int("num_groups"), epsilonOf(node), node];
    node.attributes.ignore("stash_type");
    return ([x, ...parameters]) => {
      // Before opset 21 there was a scale and a bias for each group.
      const [scale, bias] = parameters.map((each) => (opset < 21 ? repeatInterleave(each, x.shape[1] / groups) : each));
      return groupNorm(x, groups, scale, bias, eps);
    };
  }),
  LpNormalization: operator(1, ({ attributes }) => {
    const [axis, p] = [attributes.int("axis", -1), attributes.int("p", 2)];
    return ([x]) => {
      const length = norm(x, p, axis, true);
      return div(x, where(eq(length, 0), 1, length));
    };
  }),
  MeanVarianceNormalization: operator(1, ({ attributes }) => {
    const axes = attributes.ints("axes", [0, 2, 3]);
    return ([x]) => div(sub(x, mean(x, axes, true)), add(std(x, axes, true, 0), 1e-9));
  }),
  LRN: operator(1, ({ attributes }) => {
    const [size, alpha] = [attributes.int("size"), attributes.float("alpha", 1e-4)];
    const [beta, k] = [attributes.float("beta", 0.75), attributes.float("bias", 1)];
    return ([x]) => localResponseNorm(x, { size, before: Math.floor((size - 1) / 2), alpha, beta, k });
  }),
};
