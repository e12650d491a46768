// Operators on strings.

import { fail } from "../../core/errors.js";
import { broadcastShapes, formatShape, range, type Shape } from "../../core/shape.js";
import { constant, fromHost, toNumbers } from "../../ops/transfer.js";
import { expand } from "../../ops/view.js";
import { type Item, type OnnxNode, type OperatorTable, Strings } from "../operator.js";
import { kindOf, onItems } from "../operators/sequence.js";
import { compilePattern } from "./patterns.js";

function asStrings(who: string, item: Item): Strings {
  return item instanceof Strings ? item : fail("DTYPE", `${who}: expected strings, not ${kindOf(item)}`);
}

/** A list for each element of `shape`, along a new last dimension. */
function padded(shape: Shape, lists: readonly string[][], padding: string): Strings {
  const places = range(lists.reduce((most, { length }) => Math.max(most, length), 0));
  return new Strings(
    [...shape, places.length],
    lists.flatMap((list) => places.map((i) => list[i] ?? padding)),
  );
}

/** As Python's `str.split`. No delimiter means runs of white space. */
function splitAt(text: string, delimiter: string, most: number): string[] {
  if (delimiter) {
    const parts = text.split(delimiter);
    return parts.length > most + 1 ? [...parts.slice(0, most), parts.slice(most).join(delimiter)] : parts;
  }
  const words = [...text.matchAll(/\S+/g)];
  const parts = words.slice(0, most).map(([word]) => word);
  return words.length > most ? [...parts, text.slice(words[most].index)] : parts;
}

/** Each character by itself, as C's `towlower` and `towupper` go: "ß" stays, and a final sigma is like any other. */
function recased(text: string, change: "toLowerCase" | "toUpperCase"): string {
  return text.replace(/[\0-\x7f]+|./gsu, (part) => {
    const changed = part[change]();
    if (changed.length === part.length) return changed;
    return change === "toLowerCase" ? changed[0] : part;
  });
}

function tokenizerOf({ attributes, opType }: OnnxNode): (text: string) => string[] {
  if (attributes.has("tokenexp")) {
    const token = compilePattern(opType, attributes.string("tokenexp"));
    return (text) => text.match(token) ?? [];
  }
  const separators = attributes.strings("separators");
  if (separators.length === 1 && separators[0] === "") return (text) => [...text];
  const patterns = separators.map((separator) => compilePattern(opType, separator));
  const cut = (text: string, separator: RegExp): string[] => {
    const ends = [...text.matchAll(separator)].flatMap((match) => [match.index, match.index + match[0].length]);
    return range(ends.length / 2 + 1).map((i) => text.slice(ends[2 * i - 1], ends[2 * i]));
  };
  return (text) => patterns.reduce((parts, separator) => parts.flatMap((part) => cut(part, separator)), [text]);
}

export const TEXT: OperatorTable = {
  RegexFullMatch: onItems([1, 1], ({ attributes, backend, opType }) => {
    const pattern = compilePattern(opType, attributes.string("pattern"), true);
    return ([x]) => {
      const { shape, elements } = asStrings(opType, x);
      return fromHost(
        backend,
        "bool",
        shape,
        elements.map((text) => pattern.test(text)),
      );
    };
  }),
  StringConcat: onItems([2, 2], ({ backend, opType }) => (items) => {
    const [a, b] = items.map((item) => asStrings(opType, item));
    const shape = broadcastShapes(opType, a.shape, b.shape);
    const [heads, tails] = [a, b].map((each) => {
      const places = constant(backend, "int32", each.shape, range(each.elements.length));
      return toNumbers(opType, expand(places, shape)).map((at) => each.elements[at]);
    });
    return new Strings(
      shape,
      heads.map((head, i) => head + tails[i]),
    );
  }),
  StringNormalizer: onItems([1, 1], ({ attributes, opType }) => {
    attributes.ignore("locale");
    const action = attributes.choice("case_change_action", ["NONE", "LOWER", "UPPER"]);
    const isCaseSensitive = attributes.flag("is_case_sensitive");
    const keyOf = (text: string): string => (isCaseSensitive ? text : recased(text, "toLowerCase"));
    const stopwords = new Set(attributes.strings("stopwords", []).map(keyOf));
    const change = action === "LOWER" ? "toLowerCase" : "toUpperCase";
    return ([x]) => {
      const { shape, elements } = asStrings(opType, x);
      if (shape.length !== 1 && (shape.length !== 2 || shape[0] !== 1)) {
        fail("SHAPE", `${opType}: the input must be [C] or [1, C], not ${formatShape(shape)}`);
      }
      const kept = stopwords.size > 0 ? elements.filter((text) => !stopwords.has(keyOf(text))) : elements;
      const results = kept.length === 0 ? [""] : action === "NONE" ? kept : kept.map((text) => recased(text, change));
      return new Strings(shape.with(-1, results.length), results);
    };
  }),
  StringSplit: {
    kind: "items",
    inputs: [1, 1],
    prepare({ attributes, backend, opType }) {
      const [delimiter, limit] = [attributes.string("delimiter", ""), attributes.int("maxsplit", -1)];
      return ([x]) => {
        const { shape, elements } = asStrings(opType, x);
        const lists = elements.map((text) => splitAt(text, delimiter, limit < 0 ? Infinity : limit));
        return [
          padded(shape, lists, ""),
          fromHost(
            backend,
            "int64",
            shape,
            lists.map(({ length }) => length),
          ),
        ];
      };
    },
  },
  "com.microsoft.Tokenizer": onItems([1, 1], (node) => {
    const { attributes, opType } = node;
    const [isMarked, least, padding] = [
      attributes.flag("mark"),
      attributes.int("mincharnum"),
      attributes.string("pad_value"),
    ];
    const tokenize = tokenizerOf(node);
    const tokensOf = (text: string): string[] => tokenize(text).filter((token) => [...token].length >= least);
    return ([x]) => {
      const { shape, elements } = asStrings(opType, x);
      const lists = elements.map(tokensOf);
      return padded(shape, isMarked ? lists.map((tokens) => ["\x02", ...tokens, "\x03"]) : lists, padding);
    };
  }),
};
