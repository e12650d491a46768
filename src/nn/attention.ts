import { checkValue } from "../core/apply.js";
import { checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { fail } from "../core/errors.js";
import { formatShape, type Shape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add } from "../ops/arithmetic.js";
import { type AttentionSettings, attention, attentionWeights } from "../ops/attention.js";
import { where } from "../ops/compare.js";
import { cast } from "../ops/copy.js";
import { dropout as drop } from "../ops/dropout.js";
import { chunk } from "../ops/join.js";
import { linear, matmul } from "../ops/matmul.js";
import { mean } from "../ops/reduce.js";
import { unflatten } from "../ops/regroup.js";
import { flatten, reshape, squeeze, transpose, unsqueeze } from "../ops/view.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import type { Optional } from "./arguments.js";
import { xavierUniform_, zeros_ } from "./init.js";
import { Linear } from "./linear.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

interface AttentionOptions {
  /** Broadcasts to [..., H, S, T]. A bool mask is true where a query sees a key; a float one is added to the scores. */
  attnMask?: Optional;
  dropoutP?: number;
  /** Query `i` sees only the keys up to `i`. */
  isCausal?: boolean;
  /** By default one over the root of the keys' width. */
  scale?: number;
  /** Lets keys and values have fewer heads, each shared by a run of query heads. */
  enableGqa?: boolean;
}

/** The result and the weights, by separate ops, since the fused one does not show its weights. */
function attentionWithWeights(q: Value, k: Value, v: Value, settings: AttentionSettings): Value[] {
  const causal = checkFlag("attention", "isCausal", settings.causal ?? false);
  const attrs = { scale: 1 / Math.sqrt(q.shape[3]), causal, zeroMaskedRows: true };
  const weights = drop(attentionWeights(q, k, settings.mask, attrs), settings.dropout ?? 0);
  return [matmul(weights, v), weights];
}

/** `softmax(query @ key.T * scale + mask) @ value`, for [..., H, S, D], [..., H, T, D] and [..., H, T, E]. */
export function scaledDotProductAttention(
  query: Tensor,
  key: Tensor,
  value: Tensor,
  options?: AttentionOptions,
): Tensor {
  const who = "scaledDotProductAttention";
  const given = checkOptions(who, options, ["attnMask", "dropoutP", "isCausal", "scale", "enableGqa"]);
  const { attnMask, dropoutP = 0, isCausal: causal, scale, enableGqa = false } = given;
  checkNumber(who, "dropoutP", dropoutP, 0, 1);
  const [queryHeads, keyHeads] = [query, key].map((operand) => unwrap(operand, who).shape.at(-3) ?? 1);
  if (!checkFlag(who, "enableGqa", enableGqa) && keyHeads !== queryHeads && keyHeads !== 1) {
    fail("SHAPE", `${who}: ${queryHeads} query heads on ${keyHeads} key heads need enableGqa`);
  }
  return call(who, attention, query, key, value, { mask: attnMask ?? undefined, causal, scale, dropout: dropoutP });
}

interface MultiheadOptions extends Placement {
  /** Applied to the attention weights, in training. */
  dropout?: number;
  bias?: boolean;
  /** The width of the keys that come in, by default `embedDim`. */
  kdim?: number;
  /** The width of the values that come in, by default `embedDim`. */
  vdim?: number;
  /** Takes and gives [N, S, E] instead of [S, N, E]. */
  batchFirst?: boolean;
}

/** A bool mask is true where a key is hidden, the opposite of `scaledDotProductAttention`'s. A float one is added. */
interface MultiheadMasks<Mask = Optional> {
  /** [N, T] */
  keyPaddingMask?: Mask;
  /** [S, T] or [N * numHeads, S, T] */
  attnMask?: Mask;
  /** Query `i` sees only the keys up to `i`. It needs no `attnMask`. */
  isCausal?: boolean;
}

interface MultiheadCallOptions<Mask = Optional> extends MultiheadMasks<Mask> {
  /** True by default. Without the weights, it runs as one fused kernel. */
  needWeights?: boolean;
  /** Whether the weights are the mean over the heads, [N, S, T], as by default, or [N, numHeads, S, T]. */
  averageAttnWeights?: boolean;
}

const WHO = "MultiheadAttention";

/** Attention in `numHeads` heads, between projections of its own. */
export class MultiheadAttention extends Module {
  /** The three projections in one, unless `kdim` or `vdim` differs from `embedDim`. */
  inProjWeight: Tensor | null;
  qProjWeight: Tensor | null;
  kProjWeight: Tensor | null;
  vProjWeight: Tensor | null;
  inProjBias: Tensor | null;
  outProj: Linear;
  readonly dropout: number;
  readonly batchFirst: boolean;
  readonly #widths: readonly number[];

  constructor(
    readonly embedDim: number,
    readonly numHeads: number,
    options?: MultiheadOptions,
  ) {
    super();
    const given = checkOptions(WHO, options, ["dropout", "bias", "kdim", "vdim", "batchFirst", ...PLACEMENT]);
    const { dropout = 0, bias = true, kdim = embedDim, vdim = embedDim, batchFirst = false, ...placement } = given;
    this.#widths = Object.entries({ embedDim, kdim, vdim }).map(([name, width]) => checkInteger(WHO, name, width, 1));
    if (embedDim % checkInteger(WHO, "numHeads", numHeads, 1) !== 0) {
      fail("ARGUMENT", `${WHO}: embedDim ${embedDim} does not divide into ${numHeads} heads`);
    }
    this.dropout = checkNumber(WHO, "dropout", dropout, 0, 1);
    this.batchFirst = checkFlag(WHO, "batchFirst", batchFirst);
    checkFlag(WHO, "bias", bias);
    const make = new Maker(WHO, placement);
    const projection = (rows: number, width: number): Tensor => xavierUniform_(make.filled([rows, width], 0));
    const isPacked = kdim === embedDim && vdim === embedDim;
    this.inProjWeight = isPacked ? projection(3 * embedDim, embedDim) : null;
    [this.qProjWeight, this.kProjWeight, this.vProjWeight] = this.#widths.map((width) =>
      isPacked ? null : projection(embedDim, width),
    );
    this.inProjBias = bias ? make.filled([3 * embedDim], 0) : null;
    this.outProj = new Linear(embedDim, embedDim, { bias, ...placement });
    if (this.outProj.bias) zeros_(this.outProj.bias);
    this.built(embedDim, numHeads, options);
  }

  /** For queries [S, N, E], and keys and values [T, N, E]. N may be left out. */
  override forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    options?: MultiheadCallOptions,
  ): [output: Tensor, weights: Tensor | null] {
    const known = ["keyPaddingMask", "needWeights", "attnMask", "averageAttnWeights", "isCausal"] as const;
    const attend = (inputs: Value[], given: MultiheadCallOptions<Value | null>): Value[] => this.#attend(inputs, given);
    const [output, weights] = call(WHO, attend, [query, key, value], checkOptions(WHO, options, known));
    return [output, weights ?? null];
  }

  #attend(inputs: readonly Value[], options: MultiheadCallOptions<Value | null>): Value[] {
    const needWeights = checkFlag(WHO, "needWeights", options.needWeights ?? true);
    const averages = checkFlag(WHO, "averageAttnWeights", options.averageAttnWeights ?? true);
    this.#checkInputs(inputs);
    const isBatched = inputs[0].rank === 3;
    const batchMajor = (x: Value): Value => (this.batchFirst ? x : transpose(x, 0, 1));
    const [q, k, v] = this.#project(inputs).map((x) =>
      transpose(unflatten(isBatched ? batchMajor(x) : unsqueeze(x, 0), 2, [this.numHeads, -1]), 1, 2),
    );
    const dropout = this.training ? this.dropout : 0;
    const settings = { mask: mergeMasks(q, k, options, isBatched), causal: options.isCausal, dropout };
    const [heads, weights] = needWeights ? attentionWithWeights(q, k, v, settings) : [attention(q, k, v, settings)];
    const merged = flatten(transpose(heads, 1, 2), 2);
    const { weight, bias } = this.outProj;
    const output = linear(
      isBatched ? batchMajor(merged) : squeeze(merged, 0),
      parameterValue(weight),
      optionalValue(bias),
    );
    if (!needWeights) return [output];
    const shown = averages ? mean(weights, 1) : weights;
    return [output, isBatched ? shown : squeeze(shown, 0)];
  }

  #project(inputs: readonly Value[]): readonly Value[] {
    const [packed, bias] = [this.inProjWeight, this.inProjBias].map(optionalValue);
    if (packed && inputs.every((x) => x === inputs[0])) return chunk(linear(inputs[0], packed, bias), 3, -1);
    const weights = packed
      ? chunk(packed, 3)
      : [this.qProjWeight, this.kProjWeight, this.vProjWeight].map(parameterValue);
    const biases = bias ? chunk(bias, 3) : [];
    return inputs.map((x, i) => linear(x, weights[i], biases[i]));
  }

  #checkInputs(inputs: readonly Value[]): void {
    const [query, key, value] = inputs.map((x) => checkValue(WHO, x).shape);
    const batchDim = this.batchFirst ? 0 : 1;
    const fits =
      inputs.every(({ rank, shape }, i) => rank === query.length && shape.at(-1) === this.#widths[i]) &&
      (query.length === 2 || (query.length === 3 && query[batchDim] === key[batchDim])) &&
      sameShape(key.slice(0, -1), value.slice(0, -1));
    if (fits) return;
    const wanted = this.#widths.map((width, i) => formatShape(["STT"[i], width].toSpliced(batchDim, 0, "N")));
    fail("SHAPE", `${WHO}: expected ${wanted.join(", ")}, not ${[query, key, value].map(formatShape).join(", ")}`);
  }
}

function parameterValue(parameter: Tensor | null): Value {
  return unwrap(parameter as Tensor, WHO);
}

function optionalValue(parameter: Tensor | null): Value | undefined {
  return parameter ? parameterValue(parameter) : undefined;
}

/** Both masks as one that is added to the scores, for heads of [N, H, S, D] and [N, H, T, D]. */
function mergeMasks(q: Value, k: Value, masks: MultiheadMasks<Value | null>, isBatched: boolean): Value | undefined {
  const [[batch, heads, queries], keys] = [q.shape, k.shape[2]];
  const additive = (name: string, mask: Value, wanted: Shape, broadcast: Shape): Value => {
    if (!sameShape(checkValue(WHO, mask).shape, wanted)) {
      fail("SHAPE", `${WHO}: ${name} must be ${formatShape(wanted)}, not ${formatShape(mask.shape)}`);
    }
    if (mask.dtype !== "bool" && !isFloat(mask.dtype)) fail("DTYPE", `${WHO}: ${name} is bool or float, not ${mask}`);
    return reshape(cast(mask.dtype === "bool" ? where(mask, -Infinity, 0) : mask, q.dtype), broadcast);
  };
  const { keyPaddingMask, attnMask } = masks;
  const padding =
    keyPaddingMask &&
    additive("keyPaddingMask", keyPaddingMask, isBatched ? [batch, keys] : [keys], [batch, 1, 1, keys]);
  if (!attnMask) return padding ?? undefined;
  const pairs =
    attnMask.rank === 3
      ? additive("attnMask", attnMask, [batch * heads, queries, keys], [batch, heads, queries, keys])
      : additive("attnMask", attnMask, [queries, keys], [queries, keys]);
  return padding ? add(pairs, padding) : pairs;
}
