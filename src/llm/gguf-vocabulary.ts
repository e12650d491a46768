// Rebuilds a tokenizer.json from a GGUF file's metadata, which only names the rules that text is split by.

import { fail } from "../core/errors.js";
import type { ModelDescription } from "./description.js";
import { type Fields, FLAG, INDEX, listOf, NUMBER, TEXT } from "./fields.js";
import type { Merge } from "./merges.js";
import { BYTE_LEVEL, GPT2_WORDS, SPACE_MARK, splitAt } from "./pre-tokenizers.js";
import { ChatTemplate } from "./template.js";
import { TextCodec, type TokenizerJson } from "./tokenizer.js";

const TOKEN_TYPE = { normal: 1, unknown: 2, control: 3, userDefined: 4 };

const CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const LEAD = String.raw`[^\r\n\p{L}\p{N}]?`;
const UPPER = String.raw`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`;
const LOWER = String.raw`[\p{Ll}\p{Lm}\p{Lo}\p{M}]`;
const SYMBOLS = String.raw` ?[^\s\p{L}\p{N}]+`;
const SPACES = String.raw`\s*[\r\n]+|\s+(?!\S)|\s+`;

interface ByteLevelRules {
  /** Text is cut at the matches of each in turn. */
  readonly patterns: readonly string[];
  /** A word that is a token stays whole, whatever the merges would make of it. */
  readonly keepsWords?: boolean;
  readonly addsBos?: boolean;
  readonly composes?: boolean;
}

const LLAMA3: ByteLevelRules = {
  patterns: [String.raw`${CONTRACTIONS}|${LEAD}\p{L}+|\p{N}{1,3}|${SYMBOLS}[\r\n]*|${SPACES}`],
  keepsWords: true,
  addsBos: true,
};

const QWEN2: ByteLevelRules = {
  patterns: [String.raw`${CONTRACTIONS}|${LEAD}\p{L}+|\p{N}|${SYMBOLS}[\r\n]*|${SPACES}`],
  composes: true,
};

/** By llama.cpp's names for them. */
const PRE_TOKENIZERS: Readonly<Record<string, ByteLevelRules>> = {
  "gpt-2": { patterns: [GPT2_WORDS] },
  smollm: { patterns: [String.raw`\p{N}`, GPT2_WORDS] },
  "llama-bpe": LLAMA3,
  "llama-v3": LLAMA3,
  llama3: LLAMA3,
  qwen2: QWEN2,
  "deepseek-r1-qwen": QWEN2,
  tekken: {
    ...LLAMA3,
    patterns: [String.raw`${LEAD}${UPPER}*${LOWER}+|${LEAD}${UPPER}+${LOWER}*|\p{N}|${SYMBOLS}[\r\n/]*|${SPACES}`],
  },
};

/** What differs between the two kinds of tokenizer. */
interface Scheme {
  readonly stages: Pick<TokenizerJson, "normalizer" | "pre_tokenizer">;
  readonly model: Omit<TokenizerJson["model"], "vocab">;
  readonly addsBos: boolean;
  readonly defaultIds?: Readonly<Record<string, number>>;
}

export async function readVocabulary(metadata: Fields): Promise<Pick<ModelDescription, "codec" | "template">> {
  const fields = metadata.under("tokenizer.ggml.");
  const readScheme = fields.lookUp("model", "tokenizer", { gpt2: byteLevel, llama: sentencePiece });
  const tokens = fields.get("tokens", listOf(TEXT));
  const types = perToken(fields, "token_type", tokens);
  const { stages, model, addsBos, defaultIds } = readScheme(fields, tokens, types);

  const idOf = (role: string): number | undefined => fields.optional(`${role}_token_id`, INDEX) ?? defaultIds?.[role];
  const [bos, eos] = [idOf("bos"), idOf("eos")];
  const added = tokens.flatMap((content, id) => {
    const special = types[id] === TOKEN_TYPE.control || types[id] === TOKEN_TYPE.unknown;
    return special || types[id] === TOKEN_TYPE.userDefined ? { id, content, special, normalized: false } : [];
  });
  // Without a prototype, "__proto__" is a token like any other.
  const vocab: Record<string, number> = Object.create(null);
  for (const [id, token] of tokens.entries()) vocab[token] = id;

  const json = { ...stages, model: { ...model, vocab }, added_tokens: added, post_processor: null };
  const codec = await TextCodec.from(fields.label, json, {
    startIds: (fields.optional("add_bos_token", FLAG) ?? addsBos) && bos !== undefined ? [bos] : [],
    ends: [eos, idOf("eot"), idOf("eom")],
  });
  const source = metadata.optional("tokenizer.chat_template", TEXT);
  const named = { bos_token: tokens[bos ?? -1], eos_token: tokens[eos ?? -1] };
  return { codec, template: source === undefined ? undefined : new ChatTemplate(source, named) };
}

function perToken(fields: Fields, key: string, tokens: readonly string[]): readonly number[] {
  const list = fields.get(key, listOf(NUMBER));
  if (list.length >= tokens.length) return list;
  return fail("FORMAT", `${fields.label}: has ${tokens.length} tokens, but tokenizer.ggml.${key} has ${list.length}`);
}

function byteLevel(fields: Fields): Scheme {
  const { patterns, keepsWords, addsBos = false, composes } = fields.lookUp("pre", "pre-tokenizer", PRE_TOKENIZERS);
  return {
    stages: {
      normalizer: (fields.optional("normalizer.nfc", FLAG) ?? composes) ? { type: "NFC" } : null,
      pre_tokenizer: { type: "Sequence", pretokenizers: [...patterns.map(splitAt), BYTE_LEVEL] },
    },
    model: { type: "BPE", merges: fields.get("merges", listOf(TEXT)), ignore_merges: keepsWords },
    addsBos,
  };
}

function sentencePiece(fields: Fields, tokens: readonly string[], types: readonly number[]): Scheme {
  fields.expect("remove_extra_whitespaces", false);
  const addsSpace = fields.optional("add_space_prefix", FLAG) ?? true;
  // Only recent files say whether a space goes before every stretch of text between special tokens, or the first alone.
  const prepend_scheme = fields.optional("metaspace.prepend_scheme", TEXT);
  return {
    stages: {
      normalizer: addsSpace && prepend_scheme === undefined ? { type: "Prepend", prepend: " " } : null,
      pre_tokenizer: {
        type: "Metaspace",
        replacement: SPACE_MARK,
        prepend_scheme: prepend_scheme ?? "never",
        split: false,
      },
    },
    model: {
      type: "BPE",
      merges: mergesByScore(tokens, types, perToken(fields, "scores", tokens)),
      byte_fallback: true,
      unk_token: tokens[types.indexOf(TOKEN_TYPE.unknown)],
    },
    addsBos: true,
    defaultIds: { bos: 1, eos: 2 },
  };
}

/** SentencePiece joins whichever two neighbours make the piece with the best score, so every cut of one is a merge. */
function* mergesByScore(
  tokens: readonly string[],
  types: readonly number[],
  scores: readonly number[],
): Iterable<Merge> {
  const ids = [...tokens.keys()].filter((id) => types[id] === TOKEN_TYPE.normal).sort((a, b) => scores[b] - scores[a]);
  const pieces = new Set(ids.map((id) => tokens[id]));
  for (const piece of pieces) {
    for (let cut = piece.length - 1; cut > 0; cut--) {
      const left = piece.slice(0, cut);
      if (pieces.has(left) && pieces.has(piece.slice(cut))) yield [left, piece.slice(cut)];
    }
  }
}
