// The JavaScript tokenizer splits text as the Rust one does only in its `Split` stage, so others are restated as that.

import { describe, fail } from "../core/errors.js";
import { range } from "../core/shape.js";

/** One step of a tokenizer.json's normalizer, pre-tokenizer, post-processor or decoder. */
export interface Stage {
  readonly type: string;
  readonly [setting: string]: unknown;
}

/** SentencePiece's sign for a space. */
export const SPACE_MARK = "\u2581";

export const GPT2_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

export const BYTE_LEVEL: Stage = { type: "ByteLevel", add_prefix_space: false, use_regex: false };

/** Each match is a word, and so is each stretch between two. The pattern is in Oniguruma's syntax. */
export function splitAt(pattern: string): Stage {
  return { type: "Split", pattern: { Regex: pattern }, behavior: "Isolated", invert: false };
}

/** The stages that give the Rust tokenizer's words. One that is not known to is refused. */
export function faithfulStages(label: string, stage: Stage | null): Stage[] {
  if (stage === null) return [];
  switch (stage.type) {
    case "Sequence":
      return (stage.pretokenizers as Stage[]).flatMap((inner) => faithfulStages(label, inner));
    case "Digits":
      // The library's own knows only ASCII digits.
      return [splitAt(stage.individual_digits ? String.raw`\p{N}` : String.raw`\p{N}+`)];
    case "ByteLevel":
      // The library's own takes U+FEFF for a space, and not U+0085.
      return stage.use_regex === false || stage.add_prefix_space ? [stage] : [splitAt(GPT2_WORDS), BYTE_LEVEL];
    case "Metaspace":
      return stage.split === false ? [stage] : [stage, splitAt(`${stage.replacement}[^${stage.replacement}]*`)];
    case "Split": {
      if (stage.behavior === "Isolated") return [{ ...stage, invert: false }];
      if (stage.behavior === "Removed" && stage.invert) return [stage];
      // Gemma's cuts after each space, of which its normalizer leaves none.
      if (stage.behavior === "MergedWithPrevious" && (stage.pattern as { String?: string }).String === " ") {
        return [splitAt("(?<= )")];
      }
    }
  }
  const name = stage.type === "Split" ? `Split (${stage.behavior})` : stage.type;
  return fail("UNSUPPORTED", `${label}: the pre-tokenizer ${describe(name)} is not supported`);
}

/** A byte-level vocabulary spells a printable byte as itself, and the others, 0 to 32, 127 to 160 and 173, from 256 on. */
export function byteOfSymbol(symbol: string): number {
  const code = symbol.charCodeAt(0);
  if (code < 256) return code;
  const index = code - 256;
  return index <= 32 ? index : index <= 66 ? index - 33 + 127 : 173;
}

const SYMBOL_CODES = 256 + 68;

/** Rust drops a byte that has no token before it merges, so that its neighbours can join. The library does so after. */
export function removerOfUnknownBytes(vocabulary: Readonly<Record<string, number>>): Stage {
  const unknown = range(SYMBOL_CODES).filter((code) => !Object.hasOwn(vocabulary, String.fromCharCode(code)));
  const escapes = unknown.map((code) => `\\x{${code.toString(16)}}`);
  return { type: "Replace", pattern: { Regex: `[${escapes.join("")}]` }, content: "" };
}
