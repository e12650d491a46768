// ONNX's regular expressions are RE2's. Where JavaScript spells a thing otherwise, it is rewritten here.

import { describe, fail } from "../../core/errors.js";

const POSIX_CLASSES: Readonly<Record<string, string>> = {
  alnum: "0-9A-Za-z",
  alpha: "A-Za-z",
  ascii: "\\x00-\\x7f",
  blank: "\\t ",
  cntrl: "\\x00-\\x1f\\x7f",
  digit: "0-9",
  graph: "!-~",
  lower: "a-z",
  print: " -~",
  punct: "!-\\/:-@\\[-`\\{-~",
  space: "\\t-\\r ",
  upper: "A-Z",
  word: "\\w",
  xdigit: "0-9A-Fa-f",
};

const SPACES = "\\t\\n\\f\\r ";
const NOT_SPACES = "\\x00-\\x08\\x0b\\x0e-\\x1f!-\\u{10ffff}";

const ESCAPE = String.raw`\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\[pP].|\\.`;
const INSIDE_CLASS = new RegExp(String.raw`\[:\w+:\]|${ESCAPE}|\]`, "gsu");
const OUTSIDE_CLASS = new RegExp(
  String.raw`${ESCAPE}|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|\(\?P<|[.{}\]]`,
  "gsu",
);

function literal(text: string): string {
  return Array.from(text, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`).join("");
}

function rewriteEscape(sequence: string, inClass: boolean): string {
  const [letter, rest] = [sequence[1], sequence.slice(2)];
  if (letter === "s" || letter === "S") {
    const members = letter === "s" ? SPACES : NOT_SPACES;
    return inClass ? members : `[${members}]`;
  }
  if (letter === "p" || letter === "P") {
    const name = rest.replace(/[{}]/g, "");
    return `\\${letter}{${name.length > 2 && name !== "Any" ? "Script=" : ""}${name}}`;
  }
  if (letter === "Q") return literal(rest.replace(/\\E$/, ""));
  if (letter === "x" && rest) return `\\u${rest}`;
  if (letter === "A" || letter === "z") return letter === "A" ? "(?<![^])" : "(?![^])";
  return /[a-z\d]/i.test(letter) ? sequence : literal(sequence.slice(1));
}

function rewriteClass(members: string): string {
  return members.replace(INSIDE_CLASS, (token) => {
    if (token === "]") return "\\]";
    // An unknown name is left to be refused, by its bare bracket.
    return token.startsWith("[") ? (POSIX_CLASSES[token.slice(2, -2)] ?? token) : rewriteEscape(token, true);
  });
}

/** With `isWhole` it must match all of a string. Otherwise it is global. */
export function compilePattern(who: string, pattern: string, isWhole = false): RegExp {
  const [prefix = "", flags = ""] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  const source = pattern.slice(prefix.length).replace(OUTSIDE_CLASS, (token) => {
    if (token.startsWith("\\")) return rewriteEscape(token, false);
    if (token.startsWith("[")) return `[${rewriteClass(token.slice(1, -1))}]`;
    if (token === ".") return flags.includes("s") ? token : "[^\\n]";
    return token === "(?P<" ? "(?<" : token.length === 1 ? literal(token) : token;
  });
  try {
    return isWhole ? new RegExp(`(?<![^])(?:${source})(?![^])`, `u${flags}`) : new RegExp(source, `gu${flags}`);
  } catch (error) {
    return fail("UNSUPPORTED", `${who}: the pattern ${describe(pattern)} has no equal in JavaScript`, error);
  }
}
