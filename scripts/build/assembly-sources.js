import { readdirSync, readFileSync } from "node:fs";

/** Every AssemblyScript file as `{ path, text }`, with paths relative to assembly/ and in a fixed order. */
export function readAssemblySources() {
  return readdirSync("assembly", { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .map((path) => path.replaceAll("\\", "/"))
    .sort()
    .map((path) => ({ path, text: readFileSync(`assembly/${path}`, "utf8") }));
}

/** `touchesOf` in assembly/gemm/strip.ts counts on this, to keep its loads inside an operand. */
const UNROLLED_TURNS = 4;

/**
 * Repeats the body of each `while` loop that is tagged `@unroll`, with the loop's test between the copies. V8 checks the
 * stack once a turn, and unrolls only small loops itself. The tests also keep Binaryen from interleaving the copies,
 * which would spill registers. A line tagged `@once` stays in the first copy alone. The formatter's indentation tells
 * where a body ends.
 */
export function unrollLoops(text) {
  const loop = new RegExp(String.raw`^( *)${tagged("unroll")}while (\(.*\)) (\{$[^]*?^\1\})`, "gm");
  const repeated = (_, _indent, test, body) => {
    const later = ` if (!${test}) break; ${body.replace(new RegExp(`${tagged("once")}.*`, "g"), "")}`;
    return `while ${test} {${body}${later.repeat(UNROLLED_TURNS - 1)}}`;
  };
  const unrolled = text.replace(loop, repeated);
  if (new RegExp(tagged("unroll")).test(unrolled)) throw new Error("@unroll must stand before an innermost while loop");
  return unrolled;
}

/** Matches a doc comment that holds `@tag`, and the space after it. */
export function tagged(tag) {
  return String.raw`/\*\*(?:(?!\*/)[^])*@${tag}\b(?:(?!\*/)[^])*\*/\s*`;
}
