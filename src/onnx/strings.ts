// Tensors of strings, which stay in JavaScript, and how operators that were written for numbers take them.

import type { Backend } from "../core/backend.js";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import { Value } from "../core/value.js";
import { constant, toHost, toNumbers } from "../ops/transfer.js";
import { textOf } from "./attributes.js";
import type { TensorProto } from "./format/proto.js";
import { describeTensor } from "./format/tensor-data.js";
import { type Item, Strings } from "./operator.js";

/** These only move elements, so they can move the strings' codes. */
const MOVES =
  /^(Concat|Compress|Expand|Flatten|Gather\w*|Reshape|ReverseSequence|Slice|Split|Squeeze|Tile|Transpose|Unsqueeze|Where|ArrayFeatureExtractor)$/;

/** These give for the codes what they would for the strings. */
const MEASURES = /^(Equal|Shape|Size)$/;

export function storedStrings(tensor: TensorProto): Strings {
  const { dims, stringData } = tensor;
  if (stringData.length !== numel(dims) || dims.some((size) => size < 0)) {
    fail("FORMAT", `${describeTensor(tensor)}: ${stringData.length} strings do not fill ${formatShape(dims)}`);
  }
  return new Strings(dims, stringData.map(textOf));
}

/** Calls `evaluate` with a code in place of each string. */
export function evaluateOnCodes(
  opType: string,
  backend: Backend,
  items: readonly Item[],
  evaluate: (items: Item[]) => readonly Item[],
): readonly Item[] {
  const moves = MOVES.test(opType);
  if (!moves && !MEASURES.test(opType)) fail("UNSUPPORTED", `${opType}: does not take strings`);
  const codes = new Map<string, number>();
  const codeOf = (text: string): number => codes.get(text) ?? codes.set(text, codes.size).size - 1;
  // As constants, the codes and what is made of them can be read at once on any device.
  const coded = ({ shape, elements }: Strings): Value => constant(backend, "int32", shape, elements.map(codeOf));
  const results = evaluate(items.map((item) => (item instanceof Strings ? coded(item) : item)));
  if (!moves) return results;
  const texts = [...codes.keys()];
  const textAt = (code: number): string => texts[code] ?? fail("DTYPE", `${opType}: cannot mix strings and numbers`);
  return results.map((each) =>
    each instanceof Value ? new Strings(each.shape, toNumbers(opType, each).map(textAt)) : each,
  );
}

/** As C's "%.8g", which is how onnxruntime writes a float. */
function spellFloat(number: number): string {
  if (!Number.isFinite(number)) return `${number}`.replace("Infinity", "INF");
  const [digits, power] = number.toExponential(7).split("e");
  if (Number(power) >= -4 && Number(power) < 8) return `${Number(number.toPrecision(8))}`;
  return `${Number(digits)}e${power[0]}${power.slice(1).padStart(2, "0")}`;
}

export function spelled(x: Value): Strings {
  const spell = (element: number | bigint): string => (isFloat(x.dtype) ? spellFloat(Number(element)) : `${element}`);
  return new Strings(x.shape, Array.from<number | bigint, string>(toHost("Cast", x).data, spell));
}

/** The numbers that the strings spell. Whole ones stay exact. */
export function parsed({ elements }: Strings): (number | bigint)[] {
  return elements.map((text) => {
    if (/^-?\d+$/.test(text)) return BigInt(text);
    const number = Number(text.replace(/inf(inity)?$/i, "Infinity").trim() || Number.NaN);
    return Number.isNaN(number) && !/^nan$/i.test(text)
      ? fail("ARGUMENT", `Cast: ${describe(text)} is not a number`)
      : number;
  });
}
