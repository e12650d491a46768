// Every architecture is the one decoder of decoder.ts, with other settings. Weights go by GGUF's names.

import type { Shape } from "../core/shape.js";

/** What an architecture does that Llama does not. */
export interface Traits {
  /** Each head's queries and keys are normalized before they are turned. */
  readonly normalizesHeads?: boolean;
  /** What attention and the feed-forward network give is normalized before it joins the residual stream. */
  readonly normalizesBranches?: boolean;
  /** Embeddings are multiplied by the square root of the width. */
  readonly scalesEmbeddings?: boolean;
  /** The gate is GELU's tanh form, in place of SiLU. */
  readonly gatesWithGelu?: boolean;
}

export const LLAMA: Traits = {};
export const QWEN3: Traits = { normalizesHeads: true };
export const GEMMA3: Traits = {
  normalizesHeads: true,
  normalizesBranches: true,
  scalesEmbeddings: true,
  gatesWithGelu: true,
};

/** The frequency by which a pair of features turns is `rescale(base ** (-2 * pair / headSize))`. */
export interface RopeSettings {
  readonly base: number;
  rescale(frequency: number): number;
}

export interface DecoderSettings extends Traits {
  readonly vocabularySize: number;
  readonly layers: number;
  readonly width: number;
  readonly feedForwardWidth: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly trainedLength: number;
  readonly epsilon: number;
  readonly attentionScale: number;
  /** The logits are squashed into ± this. */
  readonly logitCap: number | undefined;
  /** The embeddings give the logits too. */
  readonly tiesEmbeddings: boolean;
  /** How many tokens a query of this layer sees, itself included. Undefined for all before it. */
  windowOf(layer: number): number | undefined;
  readonly rope: RopeSettings;
  /** For the layers that have a window, where it differs. */
  readonly windowRope?: RopeSettings;
  /** The two features of a pair are neighbours, and not half a head apart. */
  readonly interleavesPairs?: boolean;
}

/** Whether a layer has a window, where every `period`th has none. */
export function slidesAt(layer: number, period: number): boolean {
  return (layer + 1) % period !== 0;
}

export interface WeightSpec {
  readonly name: string;
  readonly shape: Shape;
  readonly isOptional?: boolean;
}

/** It is lazy, so that a header which claims a billion layers fails at the first that is missing. */
export function* weightsOf(settings: DecoderSettings): Generator<WeightSpec> {
  const { vocabularySize, width, feedForwardWidth, heads, keyHeads, headSize } = settings;
  yield { name: "token_embd.weight", shape: [vocabularySize, width] };
  yield { name: "output_norm.weight", shape: [width] };
  if (!settings.tiesEmbeddings) yield { name: "output.weight", shape: [vocabularySize, width] };
  // llama.cpp's form of Llama 3's scaling: a divisor for each frequency.
  yield { name: "rope_freqs.weight", shape: [headSize / 2], isOptional: true };

  const parts = {
    attn_norm: [width],
    attn_q: [heads * headSize, width],
    attn_k: [keyHeads * headSize, width],
    attn_v: [keyHeads * headSize, width],
    attn_output: [width, heads * headSize],
    ffn_norm: [width],
    ffn_gate: [feedForwardWidth, width],
    ffn_up: [feedForwardWidth, width],
    ffn_down: [width, feedForwardWidth],
    ...(settings.normalizesHeads && { attn_q_norm: [headSize], attn_k_norm: [headSize] }),
    ...(settings.normalizesBranches && { post_attention_norm: [width], post_ffw_norm: [width] }),
  };
  for (let layer = 0; layer < settings.layers; layer++) {
    for (const [part, shape] of Object.entries(parts)) {
      yield { name: `blk.${layer}.${part}.weight`, shape };
      if (shape.length === 2) yield { name: `blk.${layer}.${part}.bias`, shape: [shape[0]], isOptional: true };
    }
  }
}
