// A model as a GGUF file describes it. Where a key is absent, the default is llama.cpp's.

import { fail } from "../core/errors.js";
import type { Gguf } from "../io/gguf.js";
import { type DecoderSettings, GEMMA3, LLAMA, QWEN3, slidesAt, type Traits } from "./architecture.js";
import type { ModelDescription } from "./description.js";
import { COUNT, either, Fields, FLAG, INDEX, listOf, NUMBER, POSITIVE, TEXT } from "./fields.js";
import { readVocabulary } from "./gguf-vocabulary.js";

interface GgufArchitecture extends Traits, Pick<DecoderSettings, "interleavesPairs"> {
  /** Every this many layers, one has no window. */
  readonly windowPeriod: number;
  readonly windowRopeBase?: number;
}

const ARCHITECTURES: Readonly<Record<string, GgufArchitecture>> = {
  // llama.cpp reorders the rows of Llama's queries and keys as it converts them.
  llama: { ...LLAMA, windowPeriod: Infinity, interleavesPairs: true },
  qwen2: { ...LLAMA, windowPeriod: 1 },
  qwen3: { ...QWEN3, windowPeriod: 1 },
  gemma3: { ...GEMMA3, windowPeriod: 6, windowRopeBase: 10_000 },
};

/** The file does not say that this one size scales its attention differently. */
const GEMMA3_27B_LAYERS = 62;

/** An image encoder, which some files hold beside the text model. */
const UNUSED = /^(v|mm)\./;

export async function describeGguf(label: string, gguf: Gguf): Promise<ModelDescription> {
  const metadata = new Fields(label, Object.fromEntries(gguf.metadata));
  metadata.expect("general.type", "model");
  const traits = metadata.lookUp("general.architecture", "architecture", ARCHITECTURES);
  const architecture = metadata.get("general.architecture", TEXT);
  return {
    label,
    architecture,
    settings: readSettings(metadata.under(`${architecture}.`), traits, gguf),
    tensors: gguf.tensors.filter(({ name }) => !UNUSED.test(name)),
    nameInFile: (name) => name,
    normOffset: 0,
    ...(await readVocabulary(metadata)),
  };
}

function readSettings(fields: Fields, architecture: GgufArchitecture, { tensors }: Gguf): DecoderSettings {
  const layers = fields.get("block_count", COUNT);
  const width = fields.get("embedding_length", COUNT);
  const heads = fields.get("attention.head_count", COUNT);
  const headSize = fields.optional("attention.key_length", COUNT) ?? width / heads;
  fields.expect("attention.value_length", headSize);
  fields.expect("rope.dimension_count", headSize);
  fields.expect("rope.scaling.type", "none", "linear");
  fields.expect("attention.causal", true);
  fields.expect("expert_count", 0);

  const stretch = fields.optional("rope.scaling.factor", NUMBER) || fields.optional("rope.scale_linear", NUMBER) || 1;
  const isStretched = fields.optional("rope.scaling.type", TEXT) !== "none";
  const window = fields.optional("attention.sliding_window", INDEX) || undefined;
  const pattern =
    fields.optional("attention.sliding_window_pattern", either(COUNT, listOf(FLAG))) ?? architecture.windowPeriod;
  const windowBase = fields.optional("rope.freq_base_swa", POSITIVE) ?? architecture.windowRopeBase;
  const isGemma27b = architecture === ARCHITECTURES.gemma3 && layers === GEMMA3_27B_LAYERS;
  const embeddings = tensors.find(({ name }) => name === "token_embd.weight");

  return {
    ...architecture,
    vocabularySize: embeddings?.shape[0] ?? fail("FORMAT", `${fields.label}: lacks the tensor "token_embd.weight"`),
    layers,
    width,
    feedForwardWidth: fields.get("feed_forward_length", COUNT),
    heads,
    keyHeads: fields.optional("attention.head_count_kv", COUNT) ?? heads,
    headSize,
    trainedLength: fields.get("context_length", COUNT),
    epsilon: fields.get("attention.layer_norm_rms_epsilon", POSITIVE),
    attentionScale: (isGemma27b ? width / heads : headSize) ** -0.5,
    logitCap: fields.optional("final_logit_softcapping", NUMBER),
    tiesEmbeddings: !tensors.some(({ name }) => name === "output.weight"),
    windowOf: (layer) =>
      (typeof pattern === "number" ? slidesAt(layer, pattern) : pattern[layer]) ? window : undefined,
    rope: {
      base: fields.optional("rope.freq_base", POSITIVE) ?? 10_000,
      rescale: (frequency) => (isStretched ? frequency / stretch : frequency),
    },
    windowRope: windowBase === undefined ? undefined : { base: windowBase, rescale: (frequency) => frequency },
  };
}
