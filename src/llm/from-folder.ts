// A model as a Hugging Face folder describes it. Where a setting is absent, the default is transformers'.

import { describe, fail } from "../core/errors.js";
import type { FileTensor } from "../io/gguf.js";
import { listSafetensors, readJson } from "../io/safetensors.js";
import type { SourceFile } from "../io/source.js";
import { readText } from "../io/text.js";
import { FLOAT_FORMATS } from "../ops/stored/formats.js";
import {
  type DecoderSettings,
  GEMMA3,
  LLAMA,
  QWEN3,
  type RopeSettings,
  slidesAt,
  type Traits,
} from "./architecture.js";
import type { ModelDescription } from "./description.js";
import { COUNT, either, Fields, FLAG, INDEX, listOf, POSITIVE, RECORD, TEXT } from "./fields.js";
import { ChatTemplate } from "./template.js";
import { TextCodec, type TokenizerJson } from "./tokenizer.js";

interface FolderArchitecture {
  readonly traits: Traits;
  readonly defaults?: Readonly<Record<string, unknown>>;
  /** Whether a layer has a window, where no `layer_types` says. */
  slides(config: Fields, layer: number): boolean;
  /** Its names for a layer's parts, where they differ from Llama's. */
  readonly names?: Readonly<Record<string, string>>;
  readonly normOffset?: number;
}

const QWEN2_FOLDER: FolderArchitecture = {
  traits: LLAMA,
  defaults: { sliding_window: 4096, max_window_layers: 28 },
  slides: (config, layer) =>
    config.optional("use_sliding_window", FLAG) === true && layer >= config.get("max_window_layers", INDEX),
};

const GEMMA3_FOLDER: FolderArchitecture = {
  traits: GEMMA3,
  defaults: {
    vocab_size: 262_208,
    num_attention_heads: 8,
    num_key_value_heads: 4,
    head_dim: 256,
    query_pre_attn_scalar: 256,
    max_position_embeddings: 131_072,
    tie_word_embeddings: true,
    sliding_window: 4096,
    sliding_window_pattern: 6,
    rope_theta: 1_000_000,
    rope_local_base_freq: 10_000,
  },
  slides: (config, layer) => slidesAt(layer, config.get("sliding_window_pattern", COUNT)),
  names: {
    post_attention_norm: "post_attention_layernorm",
    ffn_norm: "pre_feedforward_layernorm",
    post_ffw_norm: "post_feedforward_layernorm",
  },
  normOffset: 1,
};

const ARCHITECTURES: Readonly<Record<string, FolderArchitecture>> = {
  llama: { traits: LLAMA, defaults: { max_position_embeddings: 2048 }, slides: () => false },
  mistral: { traits: LLAMA, defaults: { sliding_window: 4096 }, slides: () => true },
  qwen2: QWEN2_FOLDER,
  qwen3: { ...QWEN2_FOLDER, traits: QWEN3, defaults: { ...QWEN2_FOLDER.defaults, head_dim: 128 } },
  gemma3_text: GEMMA3_FOLDER,
  gemma3: GEMMA3_FOLDER,
};

const LLAMA_NAMES: Readonly<Record<string, string>> = {
  token_embd: "embed_tokens",
  output_norm: "norm",
  attn_norm: "input_layernorm",
  attn_q: "self_attn.q_proj",
  attn_k: "self_attn.k_proj",
  attn_v: "self_attn.v_proj",
  attn_q_norm: "self_attn.q_norm",
  attn_k_norm: "self_attn.k_norm",
  attn_output: "self_attn.o_proj",
  ffn_norm: "post_attention_layernorm",
  ffn_gate: "mlp.gate_proj",
  ffn_up: "mlp.up_proj",
  ffn_down: "mlp.down_proj",
};

/** Buffers that old versions of transformers saved, and Gemma 3's image encoder. */
const UNUSED = /\.rotary_emb\.|(^|\.)(vision_tower|multi_modal_projector)\./;

export async function describeFolder(configFile: SourceFile): Promise<ModelDescription> {
  const outer = await readFields(configFile);
  const { traits, defaults, slides, names, normOffset = 0 } = outer.lookUp("model_type", "architecture", ARCHITECTURES);
  // A model that also sees images keeps its text model's settings apart.
  const config = new Fields(outer.label, { ...defaults, ...outer.values, ...outer.optional("text_config", RECORD) });
  if (config.optional("quantization_config", RECORD)) {
    fail("UNSUPPORTED", `${config.label}: has a quantization_config; use the model's float weights, or a GGUF file`);
  }
  const settings = readSettings(config, traits, slides);
  const vocabulary = await readVocabulary(configFile, config);
  const tensors = await listTensors(configFile);

  const partNames = { ...LLAMA_NAMES, ...names };
  const endingIn = (end: string): string | undefined => tensors.find(({ name }) => name.endsWith(end))?.name;
  // Saving puts "model." before the names, and more in a model that also sees images.
  const prefix = endingIn("embed_tokens.weight")?.slice(0, -"embed_tokens.weight".length) ?? "model.";
  const output = endingIn("lm_head.weight");
  return {
    label: outer.label,
    architecture: outer.get("model_type", TEXT),
    // A head that was saved although the config ties it may have been trained apart, so it is the one to use.
    settings: { ...settings, tiesEmbeddings: settings.tiesEmbeddings && output === undefined },
    tensors: tensors.filter(({ name }) => !UNUSED.test(name)),
    nameInFile(name) {
      if (name === "output.weight") return output ?? "lm_head.weight";
      return prefix + name.replace(/^blk/, "layers").replace(/\w+(?=\.\w+$)/, (part) => partNames[part] ?? part);
    },
    normOffset,
    ...vocabulary,
  };
}

async function readFields(file: SourceFile): Promise<Fields> {
  const json = await readJson(file, 0, file.size, "its text");
  return RECORD.has(json) ? new Fields(file.label, json) : fail("FORMAT", `${file.label}: is not a JSON object`);
}

function readSettings(config: Fields, traits: Traits, slides: FolderArchitecture["slides"]): DecoderSettings {
  if (traits.gatesWithGelu) config.expect("hidden_activation", "gelu_pytorch_tanh");
  else config.expect("hidden_act", "silu", "swish");
  config.expect("use_bidirectional_attention", false);
  config.expect("partial_rotary_factor", 1);

  const width = config.get("hidden_size", COUNT);
  const heads = config.get("num_attention_heads", COUNT);
  const headSize = config.optional("head_dim", COUNT) ?? width / heads;
  const window = config.optional("sliding_window", COUNT);
  const layerTypes = config.optional("layer_types", listOf(TEXT));
  // Version 5 of transformers gathers the settings of rotary embeddings, for each type of layer where they differ.
  const gathered = new Fields(config.label, config.optional("rope_parameters", RECORD) ?? {});
  const [base, windowBase] = [config.values.rope_theta, config.values.rope_local_base_freq];
  const rope = {
    ...gathered.values,
    ...gathered.optional("full_attention", RECORD),
    ...config.optional("rope_scaling", RECORD),
  };
  const windowRope = { rope_theta: windowBase, ...gathered.optional("sliding_attention", RECORD) };

  return {
    ...traits,
    vocabularySize: config.get("vocab_size", COUNT),
    layers: config.get("num_hidden_layers", COUNT),
    width,
    feedForwardWidth: config.get("intermediate_size", COUNT),
    heads,
    keyHeads: config.optional("num_key_value_heads", COUNT) ?? heads,
    headSize,
    trainedLength: config.get("max_position_embeddings", COUNT),
    epsilon: config.optional("rms_norm_eps", POSITIVE) ?? 1e-6,
    attentionScale: (config.optional("query_pre_attn_scalar", POSITIVE) ?? headSize) ** -0.5,
    logitCap: config.optional("final_logit_softcapping", POSITIVE),
    tiesEmbeddings: config.optional("tie_word_embeddings", FLAG) ?? false,
    windowOf: (layer) =>
      (layerTypes ? layerTypes[layer] === "sliding_attention" : slides(config, layer)) ? window : undefined,
    rope: readRope(config.label, { rope_theta: base, ...rope }),
    windowRope: windowBase === undefined ? undefined : readRope(config.label, windowRope),
  };
}

const ROPE_SCALINGS: Readonly<Record<string, (parameters: Fields) => RopeSettings["rescale"]>> = {
  default: () => (frequency) => frequency,
  linear(parameters) {
    const factor = parameters.get("factor", POSITIVE);
    return (frequency) => frequency / factor;
  },
  // A pair that turns few times in the original context is slowed, one that turns often is not, and between is a blend.
  llama3(parameters) {
    const keys = ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"];
    const [factor, few, many, length] = keys.map((key) => parameters.get(key, POSITIVE));
    return (frequency) => {
      const turns = (length * frequency) / (2 * Math.PI);
      const kept = Math.min(1, Math.max(0, (turns - few) / (many - few)));
      return frequency * (kept + (1 - kept) / factor);
    };
  },
};

function readRope(label: string, values: Readonly<Record<string, unknown>>): RopeSettings {
  const parameters = new Fields(label, { rope_type: values.type ?? "default", ...values });
  parameters.expect("partial_rotary_factor", 1);
  return {
    base: parameters.optional("rope_theta", POSITIVE) ?? 10_000,
    rescale: parameters.lookUp("rope_type", "rope scaling", ROPE_SCALINGS)(parameters),
  };
}

async function readVocabulary(
  beside: SourceFile,
  config: Fields,
): Promise<Pick<ModelDescription, "codec" | "template">> {
  const optionalFields = async (name: string): Promise<Fields> => {
    const file = await beside.optionalSibling(name);
    return file ? readFields(file) : new Fields(name, {});
  };
  const tokenizer = await readFields(await beside.sibling("tokenizer.json"));
  const settings = await optionalFields("tokenizer_config.json");
  const generation = await optionalFields("generation_config.json");
  const templateFile = await beside.optionalSibling("chat_template.jinja");

  const textOf = (key: string): string | undefined => {
    const token = settings.optional(key, either(TEXT, RECORD));
    return typeof token === "object" ? new Fields(settings.label, token).get("content", TEXT) : token;
  };
  const named = { bos_token: textOf("bos_token"), eos_token: textOf("eos_token") };
  const endIds = [config, generation].flatMap((each) => each.optional("eos_token_id", either(INDEX, listOf(INDEX))));
  const json = tokenizer.values as unknown as TokenizerJson;
  const codec = await TextCodec.from(tokenizer.label, json, { ends: [...endIds, named.eos_token] });

  const templates = settings.optional("chat_template", either(TEXT, listOf(RECORD)));
  const inSettings =
    typeof templates === "object" ? templates.find(({ name }) => name === "default")?.template : templates;
  const source = templateFile ? await readText(templateFile) : inSettings;
  return { codec, template: typeof source === "string" ? new ChatTemplate(source, named) : undefined };
}

async function listTensors(beside: SourceFile): Promise<FileTensor[]> {
  const weights =
    (await beside.optionalSibling("model.safetensors")) ??
    (await beside.optionalSibling("model.safetensors.index.json")) ??
    fail("IO", `${beside.label}: has no ${describe("model.safetensors")} beside it, and no index of shards`);
  const formats = new Map<string, string>(Object.entries(FLOAT_FORMATS).map(([format, dtype]) => [dtype, format]));
  const tensors: FileTensor[] = [];
  for await (const [name, { dtype, shape, file, offset }] of listSafetensors(weights)) {
    tensors.push({ name, format: formats.get(dtype) ?? dtype, shape, file, offset });
  }
  return tensors;
}
