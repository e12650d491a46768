// Between text and token ids, by Hugging Face's tokenizer for JavaScript.

import { Tokenizer } from "@huggingface/tokenizers";
import { describe, fail, LanewiseError } from "../core/errors.js";
import { nextTask } from "../core/event-loop.js";
import { concatenate } from "../io/stored.js";
import { type Merge, rankMerges } from "./merges.js";
import { byteOfSymbol, faithfulStages, removerOfUnknownBytes, SPACE_MARK, type Stage } from "./pre-tokenizers.js";

interface AddedTokenJson {
  readonly id: number;
  readonly content: string;
  readonly special?: boolean;
  readonly normalized?: boolean;
}

/** The parts of a tokenizer.json that are looked at here. */
export interface TokenizerJson {
  readonly added_tokens: readonly AddedTokenJson[];
  readonly normalizer: Stage | null;
  readonly pre_tokenizer: Stage | null;
  readonly post_processor: Stage | null;
  readonly model: {
    readonly type: string;
    readonly vocab: Readonly<Record<string, number>>;
    readonly merges: Iterable<Merge>;
    readonly byte_fallback?: boolean;
    readonly ignore_merges?: boolean;
    readonly unk_token?: string;
  };
}

interface TokenRoles {
  /** What goes before a text. By default, what the post-processor puts there. */
  readonly startIds?: readonly number[];
  /** The tokens that end a reply, by id or by text. */
  readonly ends: readonly (number | string | undefined)[];
}

/** Files often name only one of the tokens at which their model stops. */
const USUAL_ENDS = ["<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>"];

/** Some files do not mark these as special, and llama.cpp tells them by their bars: ASCII or full-width. */
const LOOKS_SPECIAL = /^<[|\uff5c].+[|\uff5c]>$/;

/**
 * Put inside the spelling of a special token, it keeps that from being recognized, and it is taken out again before the
 * text is cut into words. It is half of a surrogate pair, so well-formed text never holds it.
 */
const BREAK = "\ud800";
const BREAK_REMOVER: Stage = { type: "Replace", pattern: { String: BREAK }, content: "" };

const SPACE = 0x20;

/** As `TextEncoder` does, this replaces each half of a surrogate pair that stands alone. */
function wellFormed(text: string): string {
  return text.replace(/\p{Cs}/gu, "\ufffd");
}

function specialsOf({ added_tokens }: TokenizerJson): AddedTokenJson[] {
  return added_tokens.filter(({ special, content }) => special || LOOKS_SPECIAL.test(content));
}

function spellingsOf(json: TokenizerJson): Set<string> {
  return new Set(specialsOf(json).flatMap(({ content }) => content || []));
}

export class TextCodec {
  readonly startIds: readonly number[];
  readonly endIds: ReadonlySet<number>;
  /** One more than the highest id. */
  readonly size: number;
  /** No token stands for more UTF-16 units of text than this. */
  readonly longestToken: number;
  readonly #tokenizer: Tokenizer;
  readonly #addedIds: ReadonlySet<number>;
  readonly #specialIds: ReadonlySet<number>;
  readonly #isByteLevel: boolean;
  /** Encoding puts a space before a text. */
  readonly #addsSpace: boolean;
  /** Matches the first character of each special token. */
  readonly #specialStarts: RegExp;

  static async from(label: string, json: TokenizerJson, roles: TokenRoles): Promise<TextCodec> {
    try {
      const { model } = json;
      if (model.type !== "BPE") fail("UNSUPPORTED", `${label}: the tokenizer ${describe(model.type)} is not supported`);
      const stages = faithfulStages(label, json.pre_tokenizer);
      const isByteLevel = stages.some(({ type }) => type === "ByteLevel");
      if (isByteLevel && !model.unk_token) stages.push(removerOfUnknownBytes(model.vocab));
      const pre_tokenizer = { type: "Sequence", pretokenizers: [BREAK_REMOVER, ...stages] };

      // Reading the file and indexing the vocabulary are each one long task, so neither shares its turn.
      await nextTask();
      const tokenizer = new Tokenizer({ ...json, model: { ...model, merges: [] }, pre_tokenizer, decoder: null }, {});
      await nextTask();
      // Without a split into words, a merge could make a special token out of text.
      tokenizer.model.bpe_ranks = await rankMerges(model.merges, isByteLevel ? new Set() : spellingsOf(json));
      return new TextCodec(tokenizer, isByteLevel, json, roles);
    } catch (error) {
      if (error instanceof LanewiseError) throw error;
      return fail("FORMAT", `${label}: its tokenizer cannot be read: ${(error as Error).message}`, error);
    }
  }

  private constructor(tokenizer: Tokenizer, isByteLevel: boolean, json: TokenizerJson, roles: TokenRoles) {
    this.#tokenizer = tokenizer;
    this.#isByteLevel = isByteLevel;
    const spellings = spellingsOf(json);
    const escaped = [...spellings].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.#addedIds = new Set(json.added_tokens.map(({ id }) => id));
    this.#specialIds = new Set(specialsOf(json).map(({ id }) => id));
    this.#specialStarts = new RegExp(`(?=${escaped.join("|") || "$"}).`, "gsu");

    const vocabulary: string[] = tokenizer.model.vocab;
    this.size = vocabulary.length;
    this.longestToken = vocabulary.reduce((longest, token) => Math.max(longest, token.length), 1);
    const [bare, wrapped] = [false, true].map((add_special_tokens) => tokenizer.encode("a", { add_special_tokens }));
    this.startIds = roles.startIds ?? wrapped.ids.slice(0, Math.max(0, wrapped.ids.indexOf(bare.ids[0])));
    this.#addsSpace = bare.ids.length > 0 && this.bytesOf(bare.ids[0])[0] === SPACE;
    const ends = [...roles.ends, ...USUAL_ENDS.filter((token) => spellings.has(token))];
    this.endIds = new Set(ends.flatMap((end) => (typeof end === "string" ? tokenizer.token_to_id(end) : end) ?? []));
  }

  /** The spelling of a special token becomes that token. */
  encode(text: string): number[] {
    return this.encodeQuoted(wellFormed(text));
  }

  /** `text` in a form in which `encodeQuoted` finds no special token. */
  quote(text: string): string {
    return wellFormed(text).replace(this.#specialStarts, `$&${BREAK}`);
  }

  /** For a text with parts that come from `quote`. */
  encodeQuoted(text: string): number[] {
    return this.#tokenizer.encode(text, { add_special_tokens: false }).ids;
  }

  decode(ids: readonly number[]): string {
    const bytes = concatenate(ids.map((id, index) => this.bytesOf(id, index === 0)));
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  }

  /**
   * A token's part of the text in UTF-8, which may end inside a character. The library gives only strings, which cannot
   * say that. A row of the model that is no token has no bytes.
   */
  bytesOf(id: number, startsText = false): Uint8Array {
    const token: string = this.#tokenizer.id_to_token(id) ?? "";
    let bytes: Uint8Array;
    if (this.#isByteLevel && !this.#addedIds.has(id)) bytes = Uint8Array.from(token, byteOfSymbol);
    else if (/^<0x[\dA-F]{2}>$/.test(token)) bytes = Uint8Array.of(Number(token.slice(1, -1)));
    else bytes = new TextEncoder().encode(this.#isByteLevel ? token : token.replaceAll(SPACE_MARK, " "));
    return startsText && this.#addsSpace && bytes[0] === SPACE ? bytes.subarray(1) : bytes;
  }

  isSpecial(id: number): boolean {
    return this.#specialIds.has(id);
  }
}
