// The transformer that every supported architecture is.

import type { Value } from "../core/value.js";
import { gelu, silu } from "../ops/activation.js";
import { add, div, mul } from "../ops/arithmetic.js";
import { attention } from "../ops/attention.js";
import { indexCopyInto, indexSelect } from "../ops/indexing.js";
import { rmsNorm } from "../ops/norm.js";
import { rope } from "../ops/rope.js";
import { type StoredMatrix, storedLinear, storedRows } from "../ops/stored/matrix.js";
import { tanh } from "../ops/unary.js";
import { reshape, transpose } from "../ops/view.js";
import type { DecoderSettings } from "./architecture.js";

/** [positions, headSize / 2] each. */
export type RopeTables = readonly [cos: Value, sin: Value];

/** A model on a device. The weights go by the names of `weightsOf`. */
export interface Decoder {
  readonly settings: DecoderSettings;
  readonly matrices: Readonly<Record<string, StoredMatrix>>;
  readonly vectors: Readonly<Record<string, Value>>;
  readonly ropeTables: RopeTables;
  readonly windowRopeTables: RopeTables;
}

/** [1, keyHeads, capacity, headSize] each. */
export type LayerCache = readonly [keys: Value, values: Value];

/** Some tokens that follow those in the cache. All of it is int32 data, so one plan serves every position. */
export interface TokenBatch {
  readonly ids: Value;
  readonly positions: Value;
  /** One element: how many tokens the cache holds afterwards. */
  readonly length: Value;
  /** One element: the token of the batch whose logits are wanted. */
  readonly wanted: Value;
}

/** Adds the batch's keys and values to the cache, and returns the logits of one token, as [1, vocabularySize]. */
export function decode(decoder: Decoder, cache: readonly LayerCache[], batch: TokenBatch): Value {
  const { settings, matrices, vectors } = decoder;
  const { width, headSize, epsilon, logitCap } = settings;
  const { ids, positions } = batch;

  const project = (x: Value, name: string): Value =>
    storedLinear(x, matrices[`${name}.weight`], vectors[`${name}.bias`]);
  const normalize = (x: Value, name: string): Value =>
    rmsNorm(x, x.shape.slice(-1), vectors[`${name}.weight`], epsilon);

  const attend = (x: Value, layer: number): Value => {
    const window = settings.windowOf(layer);
    const [cos, sin] = window ? decoder.windowRopeTables : decoder.ropeTables;
    const [query, key, value] = ["q", "k", "v"].map((role) => {
      const name = `blk.${layer}.attn_${role}`;
      let heads = reshape(project(x, name), [1, ids.numel, -1, headSize]);
      if (role === "v") return transpose(heads, 1, 2);
      if (settings.normalizesHeads) heads = normalize(heads, `${name}_norm`);
      return rope(transpose(heads, 1, 2), cos, sin, positions, settings.interleavesPairs);
    });
    const [keys, values] = cache[layer];
    indexCopyInto(keys, 2, positions, key);
    indexCopyInto(values, 2, positions, value);
    const scale = settings.attentionScale;
    const mixed = attention(query, keys, values, { causal: true, lengths: batch.length, window, scale });
    return project(reshape(transpose(mixed, 1, 2), [ids.numel, -1]), `blk.${layer}.attn_output`);
  };

  const feedForward = (x: Value, layer: number): Value => {
    const gate = project(x, `blk.${layer}.ffn_gate`);
    const opening = settings.gatesWithGelu ? gelu(gate, { approximate: "tanh" }) : silu(gate);
    return project(mul(opening, project(x, `blk.${layer}.ffn_up`)), `blk.${layer}.ffn_down`);
  };

  const join = (x: Value, branch: Value, norm: string): Value =>
    add(x, settings.normalizesBranches ? normalize(branch, norm) : branch);

  let x = storedRows(matrices["token_embd.weight"], ids);
  if (settings.scalesEmbeddings) x = mul(x, Math.sqrt(width));
  for (let layer = 0; layer < settings.layers; layer++) {
    const block = `blk.${layer}`;
    x = join(x, attend(normalize(x, `${block}.attn_norm`), layer), `${block}.post_attention_norm`);
    x = join(x, feedForward(normalize(x, `${block}.ffn_norm`), layer), `${block}.post_ffw_norm`);
  }
  const features = normalize(indexSelect(x, 0, batch.wanted), "output_norm");
  const logits = project(features, settings.tiesEmbeddings ? "token_embd" : "output");
  return logitCap ? mul(tanh(div(logits, logitCap)), logitCap) : logits;
}
