// Losses, with PyTorch's formulas. All are composites, and none reads an element on the host.

import { apply, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkNumber } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { checkedIn } from "../core/mode.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { logSigmoid } from "./activation.js";
import { add, clamp, div, mul, neg, square, sub } from "./arithmetic.js";
import { eq, lt, ne, where } from "./compare.js";
import { cast } from "./copy.js";
import { asIndices, gather, indexSelect } from "./indexing.js";
import { checkParameters } from "./norm.js";
import { checkFloat, mean, sum, widened } from "./reduce.js";
import { logSoftmax } from "./softmax.js";
import { abs, exp, log, log1p, rsqrt } from "./unary.js";
import { reshape, squeeze, unsqueeze } from "./view.js";

export interface Reduced {
  /** By default "mean". */
  reduction?: "mean" | "sum" | "none";
}

export interface Weighted<Weight> extends Reduced {
  weight?: Weight;
}

export interface NllSettings<Weight> extends Weighted<Weight> {
  /** Targets of this class, by default -100, add nothing to the loss and do not count in its mean. */
  ignoreIndex?: number;
}

export interface CrossEntropySettings<Weight> extends NllSettings<Weight> {
  /** The share of each target that is spread evenly over the classes. */
  labelSmoothing?: number;
}

export interface LogitSettings<Weight> extends Weighted<Weight> {
  /** Scales the loss of the positive targets. */
  posWeight?: Weight;
}

export interface KlSettings {
  /** By default "mean". "batchmean", the sum divided by the first size, is the divergence itself. */
  reduction?: Reduced["reduction"] | "batchmean";
  /** Whether the target is a logarithm too. */
  logTarget?: boolean;
}

/** `count` gives the divisor of the mean, if that is not the number of losses. */
function reduced(who: string, losses: Value, { reduction = "mean" }: Reduced, count?: () => Value): Value {
  if (checkChoice(who, "reduction", reduction, ["mean", "sum", "none"]) === "none") return losses;
  if (reduction === "sum") return sum(losses);
  return count ? cast(div(sum(widened(losses)), count()), losses.dtype) : mean(losses);
}

/** PyTorch only warns of [N, 1] against [N], which broadcasts to [N, N] and trains to nonsense. */
function checkAlike(who: string, input: Value, target: Value): void {
  if (sameShape(checkFloat(who, input).shape, checkValue(who, target).shape)) return;
  fail("SHAPE", `${who}: the input is ${formatShape(input.shape)}, but the target is ${formatShape(target.shape)}`);
}

function weighted(who: string, losses: Value, weight: Value | undefined): Value {
  if (weight === undefined) return losses;
  if (!sameShape(broadcastShapes(who, losses.shape, checkValue(who, weight).shape), losses.shape)) {
    fail(
      "SHAPE",
      `${who}: a weight of ${formatShape(weight.shape)} does not broadcast to ${formatShape(losses.shape)}`,
    );
  }
  return mul(losses, weight);
}

/** The dimension of the classes in [C] or [N, C, ...]. */
function classDim(who: string, input: Value, weight: Value | undefined): number {
  if (checkFloat(who, input).rank === 0) fail("SHAPE", `${who}: the input must be [C] or [N, C, ...], not a scalar`);
  const dim = Math.min(input.rank - 1, 1);
  checkParameters(who, [input.shape[dim]], { weight });
  return dim;
}

function byClass(input: Value, weight: Value | undefined): Value {
  return weight ? mul(input, reshape(weight, [...weight.shape, ...input.shape.slice(2).fill(1)])) : input;
}

function classLoss(who: string, logs: Value, target: Value, settings: NllSettings<Value>, smoothing: number): Value {
  const { weight, ignoreIndex = -100 } = settings;
  const dim = classDim(who, logs, weight);
  const shape = logs.shape.toSpliced(dim, 1);
  if (!sameShape(checkValue(who, target).shape, shape)) {
    const wanted = `class indices of ${formatShape(shape)}`;
    const advice = sameShape(target.shape, logs.shape.slice(0, -1))
      ? `; classes lie along dimension 1, so if yours are last, pass input.flatten(0, -2) and target.flatten()`
      : "";
    fail("SHAPE", `${who}: an input of ${formatShape(logs.shape)} needs ${wanted}, not ${target}${advice}`);
  }
  const indices = asIndices(who, target);
  const counts = ne(indices, checkInteger(who, "ignoreIndex", ignoreIndex));
  const classes = where(counts, indices, 0);
  let terms = checkedIn(`the target classes of ${who}`, () => squeeze(gather(logs, dim, unsqueeze(classes, dim)), dim));
  const weights = weight && indexSelect(weight, 0, classes);
  if (weights) terms = mul(terms, weights);
  if (smoothing > 0) terms = add(mul(terms, 1 - smoothing), mul(mean(byClass(logs, weight), dim), smoothing));
  return reduced(who, where(counts, neg(terms), 0), settings, () => sum(weights ? where(counts, weights, 0) : counts));
}

export function nllLoss(input: Value, target: Value, settings: NllSettings<Value>): Value {
  return classLoss("nllLoss", input, target, settings, 0);
}

export function crossEntropy(input: Value, target: Value, settings: CrossEntropySettings<Value>): Value {
  const who = "crossEntropy";
  const smoothing = checkNumber(who, "labelSmoothing", settings.labelSmoothing ?? 0, 0, 1);
  const dim = classDim(who, input, settings.weight);
  const logs = logSoftmax(input, dim);
  if (!isFloat(checkValue(who, target).dtype) || !sameShape(target.shape, input.shape)) {
    return classLoss(who, logs, target, settings, smoothing);
  }
  if ((settings.ignoreIndex ?? -1) >= 0) fail("ARGUMENT", `${who}: ignoreIndex is for indices, not probabilities`);
  const shares = smoothing > 0 ? add(mul(target, 1 - smoothing), smoothing / input.shape[dim]) : target;
  return reduced(who, neg(sum(mul(byClass(logs, settings.weight), shares), dim)), settings);
}

/** PyTorch holds the logarithms at -100 and the slope at 1e12, so a saturated sigmoid gives no infinity. */
const binaryCrossEntropyOp: Op<readonly [p: Value, truth: Value], undefined> = {
  name: "binaryCrossEntropy",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  expand: ([p, truth]) => sub(mul(sub(truth, 1), clamp(log1p(neg(p)), -100)), mul(truth, clamp(log(p), -100))),
  saves: [[0, 1], [0]],
  gradient: ({ grad, inputs: [p, truth] }) => [
    () => div(mul(grad, sub(p, truth)), clamp(mul(p, sub(1, p)), 1e-12)),
    () => mul(grad, sub(log1p(neg(p)), log(p))),
  ],
};

/** A probability outside [0, 1] gives NaN. */
export function binaryCrossEntropy(input: Value, target: Value, settings: Weighted<Value>): Value {
  const who = "binaryCrossEntropy";
  checkAlike(who, input, target);
  const p = widened(input);
  const losses = apply(binaryCrossEntropyOp, [p, cast(target, p.dtype)], undefined);
  return cast(reduced(who, weighted(who, losses, settings.weight), settings), input.dtype);
}

export function binaryCrossEntropyWithLogits(input: Value, target: Value, settings: LogitSettings<Value>): Value {
  const who = "binaryCrossEntropyWithLogits";
  checkAlike(who, input, target);
  const truth = cast(target, input.dtype);
  const others = sub(1, truth);
  const logs = logSigmoid(input);
  const scaled = settings.posWeight ? mul(logs, add(others, weighted(who, truth, settings.posWeight))) : logs;
  return reduced(who, weighted(who, sub(mul(others, input), scaled), settings.weight), settings);
}

function errors(who: string, input: Value, target: Value): Value {
  checkAlike(who, input, target);
  return sub(input, target);
}

export function mseLoss(input: Value, target: Value, settings: Reduced): Value {
  return reduced("mseLoss", square(errors("mseLoss", input, target)), settings);
}

export function l1Loss(input: Value, target: Value, settings: Reduced): Value {
  return reduced("l1Loss", abs(errors("l1Loss", input, target)), settings);
}

function huber(error: Value, delta: number): Value {
  const size = abs(error);
  return where(lt(size, delta), mul(square(error), 0.5), mul(sub(size, delta / 2), delta));
}

export function huberLoss(input: Value, target: Value, settings: Reduced & { delta?: number }): Value {
  const who = "huberLoss";
  const delta = checkNumber(who, "delta", settings.delta ?? 1, 0);
  if (delta === 0) fail("ARGUMENT", `${who}: delta must be above 0`);
  return reduced(who, huber(errors(who, input, target), delta), settings);
}

export function smoothL1Loss(input: Value, target: Value, settings: Reduced & { beta?: number }): Value {
  const who = "smoothL1Loss";
  const beta = checkNumber(who, "beta", settings.beta ?? 1, 0);
  const error = errors(who, input, target);
  return reduced(who, beta === 0 ? abs(error) : div(huber(error, beta), beta), settings);
}

export function klDiv(input: Value, target: Value, { reduction, logTarget = false }: KlSettings): Value {
  const who = "klDiv";
  checkAlike(who, input, target);
  const losses = checkChoice(who, "logTarget", logTarget, [true, false])
    ? mul(exp(target), sub(target, input))
    : mul(target, sub(log(where(eq(target, 0), 1, target)), input));
  checkChoice(who, "reduction", reduction ?? "mean", ["mean", "batchmean", "sum", "none"]);
  return reduction === "batchmean" ? div(sum(losses), input.shape[0] ?? 1) : reduced(who, losses, { reduction });
}

export type MarginSettings = Reduced & { margin?: number };

export function marginRankingLoss(first: Value, second: Value, target: Value, settings: MarginSettings): Value {
  const who = "marginRankingLoss";
  if (checkFloat(who, first).rank !== checkFloat(who, second).rank || first.rank !== checkValue(who, target).rank) {
    fail("SHAPE", `${who}: the inputs and the target differ in rank: ${first}, ${second} and ${target}`);
  }
  const margin = checkNumber(who, "margin", settings.margin ?? 0);
  return reduced(who, clamp(sub(margin, mul(target, sub(first, second))), 0), settings);
}

export function cosineEmbeddingLoss(first: Value, second: Value, target: Value, settings: MarginSettings): Value {
  const who = "cosineEmbeddingLoss";
  const { rank } = checkValue(who, target);
  if (rank > 1 || [first, second].some((input) => checkFloat(who, input).rank !== rank + 1)) {
    fail("SHAPE", `${who}: expected [N, D], [N, D] and [N], or [D], [D] and []: ${first}, ${second} and ${target}`);
  }
  const margin = checkNumber(who, "margin", settings.margin ?? 0);
  const [a, b] = [first, second].map((input) => add(sum(square(widened(input)), -1), 1e-12));
  const cosine = cast(mul(sum(mul(widened(first), second), -1), rsqrt(mul(a, b))), first.dtype);
  const apart = where(eq(target, -1), clamp(sub(cosine, margin), 0), 0);
  return reduced(who, where(eq(target, 1), sub(1, cosine), apart), settings);
}
