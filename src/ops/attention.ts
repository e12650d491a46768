import { apply, applyAll, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkNumber } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { fail, LanewiseError } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { stridesInOrder } from "../core/layout.js";
import { mode } from "../core/mode.js";
import type { Op } from "../core/op.js";
import { broadcastShapes, formatShape, numel, type Shape, sameShape } from "../core/shape.js";
import type { Spec, Value } from "../core/value.js";
import { add, div, mul, sub } from "./arithmetic.js";
import { assign } from "./assign.js";
import { eq, isnan, le, lt, where } from "./compare.js";
import { cast, full } from "./copy.js";
import { arange, columnsAndDiagonal, positions } from "./create.js";
import { keptBy } from "./dropout.js";
import { reserveDraw } from "./generator.js";
import { asIndices, indexSelect } from "./indexing.js";
import { cat } from "./join.js";
import { matmul } from "./matmul.js";
import { affine } from "./norm.js";
import { allWidened, needsWidening } from "./precision.js";
import { randomMask } from "./random.js";
import { amax, checkFloat, sum } from "./reduce.js";
import { softmax, softmaxBackwardOp } from "./softmax.js";
import { tanh } from "./unary.js";
import { detach, expand, narrow, reshape, transpose, unsqueeze } from "./view.js";

export type AttentionInputs = readonly [
  query: Value,
  key: Value,
  value: Value,
  mask?: Value,
  lengths?: Value,
  sinks?: Value,
  generator?: Value,
];

export interface AttentionAttrs {
  readonly scale: number;
  /** A query sees no key after its own position. The keys and values that it does not see may go unread. */
  readonly causal: boolean;
  /**
   * The position of the first query among the keys, by default 0. With `lengths` it counts from where the last query
   * would be at the last key.
   */
  readonly causalOffset?: number;
  /** A query sees no key that lies this far before its own position, or further. By default there is no limit. */
  readonly window?: number;
  /** Squashes the scores into ±softcap before they are masked, unless it is 0. */
  readonly softcap?: number;
  /** Whether a query that sees no key gives zeros, as in PyTorch. By default it gives NaN, as softmax does. */
  readonly zeroMaskedRows?: boolean;
  /** Replaces every NaN that the softmax gives by 0, whatever its cause, as PyTorch's ONNX export does. */
  readonly zeroNanRows?: boolean;
  /** The share of the weights that is dropped, if there is a generator. */
  readonly dropout?: number;
}

export interface AttentionSettings {
  readonly mask?: Value;
  /** By default one over the square root of the keys' width. */
  readonly scale?: number;
  readonly causal?: boolean;
  readonly causalOffset?: number;
  readonly lengths?: Value;
  readonly window?: number;
  readonly softcap?: number;
  readonly sinks?: Value;
  readonly dropout?: number;
}

/**
 * `softmax(query @ keyᵀ * scale + mask) @ value`, for [B, H, S, D], [B, G, T, D] and [B, G, T, E] with any strides.
 * G divides H, and each run of H / G query heads shares one head of keys and values. The mask broadcasts to
 * [B, H, S, T]; a bool mask is true where a query sees a key.
 *
 * `lengths`, int32 with one element or B, says how many of the T keys are filled, as in a cache of fixed capacity. The
 * rest are never read, and the queries are the last S of those that are. `sinks` [H] gives each head the score of one
 * more key, whose value is zero. `generator`, from `reserveDraw`, gives the mask that `dropout` would draw for all the
 * weights.
 *
 * A row whose scores are all −∞ gives NaN, exactly as the separate ops do, unless an attribute asks for zeros.
 * The result is [B, H, S, E] and lies in memory as [B, S, H, E], so that merging the heads is a view.
 */
export const attentionOp: Op<AttentionInputs, AttentionAttrs> = {
  name: "attention",
  infer(inputs) {
    const [query, key, value, mask] = inputs;
    checkOperands(inputs);
    if (mask) checkMask(mask, [...query.shape.slice(0, 3), key.shape[2]]);
    return byHead(query, query.shape[2], value.shape[3]);
  },
  expand(inputs, attrs) {
    const [query, key, value, mask, lengths, sinks] = inputs;
    if (needsWidening(inputs)) return cast(apply(attentionOp, allWidened(inputs), attrs), query.dtype);
    const heads = query.shape[1];
    const weights = attentionStages([query, repeatHeads(key, heads), value, mask, lengths, sinks], attrs)[3];
    // A weight of zero would still pass on a NaN from the part that is not filled.
    const filled = lengths ? where(lt(positions(key.backend, key.shape[2], 2), perItem(lengths)), value, 0) : value;
    return matmul(affine(weights, dropoutMask(inputs, attrs)), repeatHeads(filled, heads));
  },
  fault: (length, capacity) =>
    new LanewiseError("INDEX", `attention: a length of ${length} does not fit ${capacity} keys`),
  flops([query, key, value], _, { causal }) {
    const pairs = numel(query.shape.slice(0, 3)) * key.shape[2];
    return (causal ? 1 : 2) * pairs * (key.shape[3] + value.shape[3]);
  },
};

/** Attention whose memory stays linear in the length in training too. The mask gets no gradient. */
export const recomputedAttentionOp: Op<AttentionInputs, AttentionAttrs> = {
  name: "recomputedAttention",
  infer: (inputs, attrs) => attentionOp.infer(inputs, attrs),
  expand: (inputs, attrs) => apply(attentionOp, inputs, attrs),
  saves: "inputs",
  gradient({ grad, inputs, attrs }) {
    const [batch, keyHeads, keys] = inputs[1].shape;
    const heads = grad.shape[1];
    const [gradQuery, ...others] = applyAll(attentionBackwardOp, allWidened([grad, ...inputs] as const), attrs);
    const overGroup = (each: Value): Value =>
      keyHeads === heads ? each : sum(reshape(each, [batch, keyHeads, heads / keyHeads, keys, each.shape[3]]), 2);
    return [gradQuery, ...others.map(overGroup)];
  },
};

export type AttentionBackwardInputs = readonly [grad: Value, ...AttentionInputs];

/** How many queries' weights exist at once in the expansion of the backward pass. */
const QUERIES_AT_ONCE = 128;

/** What each query head gives to the gradients of the query, the key and the value. No lengths, sinks or softcap. */
export const attentionBackwardOp: Op<AttentionBackwardInputs, AttentionAttrs> = {
  name: "attentionBackward",
  infer: ([, query, key, value]) => [query, key, value].map(({ shape }) => byHead(query, shape[2], shape[3])),
  expand([grad, ...inputs], attrs) {
    const [query, key, value, mask] = inputs;
    const [[, heads, queries], keys] = [query.shape, key.shape[2]];
    const totals = [query, key, value].map(({ shape }) => full(grad.backend, byHead(query, shape[2], shape[3]), 0));
    const [allKeys, allValues] = [key, value].map((operand) => repeatHeads(operand, heads));
    const masks = [mask && expand(mask, [...mask.shape.slice(0, -2), queries, keys]), dropoutMask(inputs, attrs)];
    for (let start = 0; start < queries; start += QUERIES_AT_ONCE) {
      const count = Math.min(QUERIES_AT_ONCE, queries - start);
      const causalOffset = (attrs.causalOffset ?? 0) + start;
      const seen = attrs.causal ? Math.min(Math.max(causalOffset + count, 1), keys) : keys;
      const ofBlock = (rows: Value): Value => narrow(rows, -2, start, count);
      const ofSeen = (rows: Value): Value => narrow(rows, -2, 0, seen);
      const addTo = (total: Value, term: Value): unknown => assign(total, add(total, term));
      framed(() => {
        const [q, k, v, gradOutput] = [ofBlock(query), ofSeen(allKeys), ofSeen(allValues), ofBlock(grad)];
        const [blockMask, kept] = masks.map((whole) => whole && narrow(ofBlock(whole), -1, 0, seen));
        const weights = attentionWeights(q, k, blockMask, { ...attrs, causalOffset });
        const gradWeights = affine(matmul(gradOutput, transpose(v, 2, 3)), kept);
        const gradScores = apply(softmaxBackwardOp, [weights, gradWeights], { dim: 3, logarithmic: false });
        assign(ofBlock(totals[0]), mul(matmul(gradScores, k), attrs.scale));
        addTo(ofSeen(totals[1]), matmul(transpose(gradScores, 2, 3), mul(q, attrs.scale)));
        addTo(ofSeen(totals[2]), matmul(transpose(affine(weights, kept), 2, 3), gradOutput));
      });
    }
    return totals;
  },
  // Five products, where the forward pass has two.
  flops: ([, ...inputs], outputs, attrs) => 2.5 * (attentionOp.flops?.(inputs, outputs, attrs) ?? 0),
};

/** Dropout's factor for each weight, all at once. A kernel draws the same ones row by row. */
function dropoutMask([query, key, , , , , generator]: AttentionInputs, attrs: AttentionAttrs): Value | undefined {
  const shape = query.shape.with(3, key.shape[2]);
  return generator && randomMask(query.backend, query.dtype, shape, ...keptBy(attrs.dropout ?? 0), generator);
}

/** PyTorch's `scaled_dot_product_attention`, for [..., H, S, D] or [S, D]. Keys and values may have fewer heads. */
export function attention(query: Value, key: Value, value: Value, settings: AttentionSettings = {}): Value {
  const operands = [query, key, value].map((operand) => checkValue("attention", operand));
  if (operands.some(({ rank }) => rank < 2)) {
    fail("SHAPE", `attention: the query, key and value need at least 2 dimensions: ${operands.join(", ")}`);
  }
  const attrs = {
    scale: checkNumber("attention", "scale", settings.scale ?? 1 / Math.sqrt(query.shape[query.rank - 1] || 1)),
    causal: checkChoice("attention", "causal", settings.causal ?? false, [true, false]),
    causalOffset: checkInteger("attention", "causalOffset", settings.causalOffset ?? 0),
    window: settings.window === undefined ? undefined : checkInteger("attention", "window", settings.window, 1),
    softcap: settings.softcap,
    zeroMaskedRows: true,
    dropout: settings.dropout,
  };
  const batch = operands
    .map(({ shape }): Shape => shape.slice(0, -3))
    .reduce((a, b) => broadcastShapes("attention, in the batch dimensions", a, b));
  const [q, k, v] = operands.map((operand) => withOneBatchDim(operand, batch));
  const { mask, lengths, sinks } = settings;
  if (mask !== undefined) checkMask(checkValue("attention", mask), [...batch, q.shape[1], q.shape[2], k.shape[2]]);
  const isTrained = mode.recordsGradients && [q, k, v].some((operand) => operand.history);
  const isPlain = !mask?.history && !lengths && !sinks && !attrs.softcap;
  const op = isTrained && isPlain ? recomputedAttentionOp : attentionOp;
  const itemMask = mask && mask.rank > 3 ? withOneBatchDim(mask, batch) : mask;
  const filled = lengths && cast(asIndices("attention", lengths), "int32");
  const result = apply(
    op,
    [q, k, v, itemMask, filled, sinks, attrs.dropout ? reserveDraw(q.backend) : undefined],
    attrs,
  );
  const rank = Math.max(query.rank, key.rank, value.rank);
  return rank === 4 ? result : reshape(result, [...batch, ...result.shape.slice(1)].slice(-rank));
}

/** The scores [..., S, T] at each stage. The last is the share of each key in each query's result. */
export function attentionStages(
  [query, key, , mask, lengths, sinks]: AttentionInputs,
  attrs: AttentionAttrs,
): [product: Value, capped: Value, masked: Value, weights: Value] {
  const { softcap } = attrs;
  const product = matmul(mul(query, attrs.scale), transpose(key, -2, -1));
  const capped = softcap ? mul(tanh(div(product, softcap)), softcap) : product;
  const masked = [mask, ...positionMasks(product, attrs, lengths)].reduce(applyMask, capped);
  if (sinks) {
    const sinkScores = expand(reshape(sinks, [-1, 1, 1]), [...masked.shape.slice(0, -1), 1]);
    return [product, capped, masked, narrow(softmaxOfVisible(cat([masked, sinkScores], -1)), -1, 0, key.shape[2])];
  }
  const mayHideRow = mask || lengths || attrs.window || (attrs.causal && (attrs.causalOffset ?? 0) < 0);
  const weights = attrs.zeroMaskedRows && mayHideRow ? softmaxOfVisible(masked) : softmax(masked, -1);
  return [product, capped, masked, attrs.zeroNanRows ? where(isnan(weights), 0, weights) : weights];
}

export function attentionWeights(query: Value, key: Value, mask: Value | undefined, attrs: AttentionAttrs): Value {
  return attentionStages([query, key, key, mask], attrs)[3];
}

export function applyMask(scores: Value, mask: Value | undefined): Value {
  if (!mask) return scores;
  return mask.dtype === "bool" ? where(mask, scores, -Infinity) : add(scores, cast(mask, scores.dtype));
}

/** One number for each item of the batch, to broadcast against scores. */
export function perItem(vector: Value): Value {
  return reshape(vector, [vector.numel, 1, 1, 1]);
}

/** Softmax along the last dimension, but zeros for a row that is all −∞. */
export function softmaxOfVisible(scores: Value): Value {
  if (scores.numel === 0) return softmax(scores, -1);
  // The scores are replaced too, since a NaN that is merely not selected would still reach the gradients.
  const isHidden = eq(amax(detach(scores), -1, true), -Infinity);
  return where(isHidden, 0, softmax(where(isHidden, 0, scores), -1));
}

/** Where a query sees a key, by each rule that their positions decide. */
function positionMasks({ backend, shape }: Value, attrs: AttentionAttrs, lengths?: Value): (Value | undefined)[] {
  const { causal, causalOffset = 0, window } = attrs;
  if (!causal && !window && !lengths) return [];
  const [queries, keys] = shape.slice(-2);
  const [columns, diagonal] = columnsAndDiagonal(backend, queries, keys, causalOffset - (lengths ? queries : 0));
  // The lookup refuses a length that does not fit.
  const ends = lengths && indexSelect(arange(backend, columns.dtype, 0, keys + 1), 0, perItem(lengths));
  const own = ends ? add(diagonal, ends) : diagonal;
  return [
    ends && lt(columns, ends),
    causal ? le(columns, own) : undefined,
    window ? lt(sub(own, window), columns) : undefined,
  ];
}

export function repeatHeads(x: Value, heads: number): Value {
  const [batch, groups, length, width] = x.shape;
  if (groups === heads || groups === 1) return x;
  const repeated = expand(unsqueeze(x, 2), [batch, groups, heads / groups, length, width]);
  return reshape(repeated, [batch, heads, length, width]);
}

/** [B, H, rows, width] with the query's heads, in the order in which merging the heads is a view. */
function byHead({ dtype, shape: [batch, heads] }: Value, rows: number, width: number): Spec {
  const shape = [batch, heads, rows, width];
  return { dtype, shape, strides: stridesInOrder(shape, [0, 2, 1, 3]) };
}

/** [..., H, S, D] as [B, H, S, D], where B counts the items of `batch`. */
function withOneBatchDim(x: Value, batch: Shape): Value {
  const item = [1, ...x.shape].slice(-3);
  const shape = [numel(batch), ...item];
  return batch.length === 1 && sameShape(x.shape, shape) ? x : reshape(expand(x, [...batch, ...item]), shape);
}

function checkOperands([query, key, value, , lengths, sinks]: AttentionInputs): void {
  const refuse = (code: "SHAPE" | "DTYPE", rule: string): never =>
    fail(code, `attention: ${rule}: query ${query}, key ${key}, value ${value}`);
  checkFloat("attention", query);
  if (key.dtype !== query.dtype || value.dtype !== query.dtype) refuse("DTYPE", "the dtypes differ");
  if (query.rank !== 4 || key.rank !== 4 || value.rank !== 4) refuse("SHAPE", "each must have 4 dimensions");
  if (query.shape[0] !== key.shape[0]) refuse("SHAPE", "the batch sizes differ");
  if (query.shape[3] !== key.shape[3]) refuse("SHAPE", "queries and keys differ in width");
  if (!sameShape(key.shape.slice(0, 3), value.shape.slice(0, 3))) refuse("SHAPE", "each key needs one value");
  if (query.shape[1] !== key.shape[1] && query.shape[1] % key.shape[1] !== 0) {
    refuse("SHAPE", "the query heads must be a multiple of the key heads");
  }
  if (lengths && lengths.dtype !== "int32") refuse("DTYPE", `the lengths ${lengths} must be int32`);
  if (lengths && lengths.numel !== 1 && !sameShape(lengths.shape, [query.shape[0]])) {
    refuse("SHAPE", `the lengths ${lengths} must be one number, or one for each item`);
  }
  if (sinks && !sameShape(sinks.shape, [query.shape[1]]))
    refuse("SHAPE", `the sinks ${sinks} must be one for each head`);
}

function checkMask(mask: Value, scores: Shape): void {
  if (mask.dtype !== "bool" && !isFloat(mask.dtype)) fail("DTYPE", `attention: a mask is bool or float, not ${mask}`);
  const added = scores.length - mask.rank;
  if (added < 0 || mask.shape.some((size, dim) => size !== 1 && size !== scores[added + dim])) {
    fail("SHAPE", `attention: the mask ${formatShape(mask.shape)} does not broadcast to ${formatShape(scores)}`);
  }
}
