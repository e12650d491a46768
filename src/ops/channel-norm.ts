// Group, instance and batch normalization of [N, C, ...spatial]. They differ only in what shares a mean and a variance.

import { apply, applyAll } from "../core/apply.js";
import { checkInteger, checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { channelsLastStrides, isContiguous } from "../core/layout.js";
import { withoutGradients } from "../core/mode.js";
import { type Op, outputAt } from "../core/op.js";
import { formatShape, numel, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, neg, square, sub } from "./arithmetic.js";
import { assign } from "./assign.js";
import { cast, clone } from "./copy.js";
import { affine, checkParameters, type NormInputs, standardize, standardizeBackward } from "./norm.js";
import { allWidened, needsWidening } from "./precision.js";
import { checkFloat, mean, sum } from "./reduce.js";
import { rsqrt } from "./unary.js";
import { detach, reshape } from "./view.js";

export interface ChannelNormAttrs {
  /** How many runs of channels are normalized apart. */
  readonly groups: number;
  /** Whether a group spans all the items of the batch, or there is one for each item. */
  readonly acrossBatch: boolean;
  readonly eps: number;
}

export interface BatchNormSettings {
  readonly training?: boolean;
  readonly momentum?: number;
  readonly eps?: number;
}

/** The input, the weight and the moments. The result is not among them, so a residual may be added to it in place. */
const READ_BY_BACKWARD = [0, 1, /* @__PURE__ */ outputAt(1), /* @__PURE__ */ outputAt(2)];

/**
 * The results are the normalized input, then the mean and the biased variance as [N or 1, groups]. No gradient flows
 * back from those two. The weight and the bias are [C].
 */
export const channelNormOp: Op<NormInputs, ChannelNormAttrs> = {
  name: "channelNorm",
  infer([x], attrs) {
    const { dtype, shape } = x;
    const moment = { dtype: dtype === "float64" ? dtype : ("float32" as const), shape: momentShape(x, attrs) };
    const staysRowMajor = !attrs.acrossBatch && isContiguous(x);
    return [{ dtype, shape, strides: staysRowMajor ? undefined : channelsLastStrides(shape) }, moment, moment];
  },
  expand(inputs, attrs) {
    const [x, weight, bias] = inputs;
    if (needsWidening(inputs)) {
      const [y, ...moments] = applyAll(channelNormOp, allWidened(inputs), attrs);
      return [cast(y, x.dtype), ...moments];
    }
    const [groups, dims] = [grouped(x, attrs), sharedDims(attrs)];
    const center = mean(groups, dims, true);
    const deviations = sub(groups, center);
    const variance = mean(square(deviations), dims, true);
    const normalized = reshape(mul(deviations, rsqrt(add(variance, attrs.eps))), x.shape);
    const y = affine(normalized, weight && byChannel(weight, x), bias && byChannel(bias, x));
    return [cast(y, x.dtype), ...[center, variance].map((moment) => reshape(moment, momentShape(x, attrs)))];
  },
  saves: [READ_BY_BACKWARD, READ_BY_BACKWARD, READ_BY_BACKWARD],
  gradient: ({ grad, inputs: [x, weight], outputs: [, center, variance], attrs }) =>
    applyAll(channelNormBackwardOp, [x, grad, detach(center), detach(variance), weight], attrs),
  flops: ([x]) => 6 * x.numel,
};

/** The gradients of the input, the weight and the bias. */
export const channelNormBackwardOp: Op<
  readonly [x: Value, grad: Value, mean: Value, variance: Value, weight?: Value],
  ChannelNormAttrs
> = {
  name: "channelNormBackward",
  infer([{ dtype, shape }]) {
    const parameter = { dtype, shape: [shape[1]] };
    return [{ dtype, shape, strides: channelsLastStrides(shape) }, parameter, parameter];
  },
  // The moments are computed again, so that a second derivative sees how they depend on x.
  expand(inputs, attrs) {
    const [x, grad, , , weight] = allWidened(inputs);
    const dims = sharedDims(attrs);
    const [normalized, inverseDeviation] = standardize(grouped(x, attrs), dims, attrs.eps, true);
    const weighted = grouped(weight ? mul(grad, byChannel(weight, x)) : grad, attrs);
    const gradX = reshape(standardizeBackward(weighted, normalized, inverseDeviation, dims, true), x.shape);
    const sums = [mul(grouped(grad, attrs), normalized), grouped(grad, attrs)].map((terms) =>
      reshape(sum(terms, [0, 3]), [x.shape[1]]),
    );
    return [gradX, ...sums].map((gradient) => cast(gradient, inputs[0].dtype));
  },
  flops: ([x]) => 8 * x.numel,
};

/** Batch norm outside training: one scale and one shift for each channel, which a plan folds into a convolution. */
export const normalizeByOp: Op<
  readonly [x: Value, mean: Value, variance: Value, weight?: Value, bias?: Value],
  { readonly eps: number }
> = {
  name: "normalizeBy",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  expand([x, ...parameters], { eps }) {
    const [center, variance, weight, bias] = allWidened(parameters);
    const scale = affine(rsqrt(add(variance, eps)), weight, undefined);
    const shift = affine(neg(center), scale, bias);
    return cast(affine(x, byChannel(scale, x), byChannel(shift, x)), x.dtype);
  },
};

/** With as many groups as channels, this is instance normalization. */
export function groupNorm(x: Value, groups: number, weight?: Value, bias?: Value, eps = 1e-5): Value {
  const channels = checkChannels("groupNorm", x, eps, { weight, bias });
  if (channels % checkInteger("groupNorm", "the number of groups", groups, 1) !== 0) {
    fail("SHAPE", `groupNorm: the ${channels} channels of ${formatShape(x.shape)} do not make ${groups} equal groups`);
  }
  return applyAll(channelNormOp, [x, weight, bias], { groups, acrossBatch: false, eps })[0];
}

/** In training it normalizes by the batch's own moments, and moves the running ones towards them, in place. */
export function batchNorm(
  x: Value,
  runningMean: Value | undefined,
  runningVar: Value | undefined,
  weight?: Value,
  bias?: Value,
  { training = false, momentum = 0.1, eps = 1e-5 }: BatchNormSettings = {},
): Value {
  const channels = checkChannels("batchNorm", x, eps, { runningMean, runningVar, weight, bias });
  if (!training) {
    if (!runningMean || !runningVar)
      fail("ARGUMENT", "batchNorm: outside training it needs runningMean and runningVar");
    return apply(normalizeByOp, [x, runningMean, runningVar, weight, bias], { eps });
  }
  checkNumber("batchNorm", "momentum", momentum);
  if (x.numel === 0) return clone(x);
  const count = x.numel / channels;
  if (count === 1) fail("SHAPE", `batchNorm: training needs more than one value per channel: ${formatShape(x.shape)}`);
  const [y, center, variance] = applyAll(channelNormOp, [x, weight, bias], {
    groups: channels,
    acrossBatch: true,
    eps,
  });
  withoutGradients(() => {
    if (runningMean) blend(runningMean, center, momentum);
    if (runningVar) blend(runningVar, variance, momentum, count / (count - 1));
  });
  return y;
}

/** Moves a running moment towards `latest` times `correction`, in place. */
function blend(running: Value, latest: Value, momentum: number, correction = 1): void {
  assign(running, add(mul(running, 1 - momentum), mul(reshape(latest, running.shape), momentum * correction)));
}

/** As `batchNorm`, but in training each item has moments of its own, and the running ones follow their mean. */
export function instanceNorm(
  x: Value,
  runningMean: Value | undefined,
  runningVar: Value | undefined,
  weight: Value | undefined,
  bias: Value | undefined,
  { training, momentum = 0.1, eps = 1e-5 }: BatchNormSettings,
): Value {
  const who = "instanceNorm";
  const groups = checkChannels(who, x, eps, { runningMean, runningVar, weight, bias });
  if (!training && runningMean && runningVar) return batchNorm(x, runningMean, runningVar, weight, bias, { eps });
  if (!training) fail("ARGUMENT", `${who}: without useInputStats it needs runningMean and runningVar`);
  checkNumber(who, "momentum", momentum);
  const count = numel(x.shape.slice(2));
  if (count === 1) fail("SHAPE", `${who}: each channel needs more than one place: ${formatShape(x.shape)}`);
  if (x.numel === 0) return clone(x);
  const [y, center, variance] = applyAll(channelNormOp, [x, weight, bias], { groups, acrossBatch: false, eps });
  withoutGradients(() => {
    if (runningMean) blend(runningMean, mean(center, 0), momentum);
    if (runningVar) blend(runningVar, mean(variance, 0), momentum, count / (count - 1));
  });
  return y;
}

/** Returns the number of channels. */
function checkChannels(who: string, x: Value, eps: number, parameters: Record<string, Value | undefined>): number {
  checkFloat(who, x);
  if (x.rank < 2) fail("SHAPE", `${who}: the input must be [N, C, ...], not ${formatShape(x.shape)}`);
  checkNumber(who, "eps", eps, 0);
  checkParameters(who, [x.shape[1]], parameters);
  return x.shape[1];
}

/** A [C] tensor, shaped to broadcast against `x`. */
function byChannel(parameter: Value, x: Value): Value {
  return reshape(parameter, [x.shape[1], ...x.shape.slice(2).fill(1)]);
}

/** As [N, groups, channels in a group, places]. */
function grouped(x: Value, { groups }: ChannelNormAttrs): Value {
  return reshape(x, [x.shape[0], groups, x.shape[1] / groups, numel(x.shape.slice(2))]);
}

function sharedDims({ acrossBatch }: ChannelNormAttrs): number[] {
  return acrossBatch ? [0, 2, 3] : [2, 3];
}

function momentShape(x: Value, { groups, acrossBatch }: ChannelNormAttrs): Shape {
  return [acrossBatch ? 1 : x.shape[0], groups];
}
