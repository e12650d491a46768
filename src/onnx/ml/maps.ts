// Between maps and tensors.

import { fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import { cast } from "../../ops/copy.js";
import { fromHost, toNumbers } from "../../ops/transfer.js";
import { type Item, Maps, type OperatorTable, Strings } from "../operator.js";
import { asTensor, kindOf, onItems } from "../operators/sequence.js";
import type { OnnxMap } from "../signature.js";
import { parsed } from "../strings.js";
import { listOf } from "./lists.js";
import { rowsOf } from "./scores.js";

function asMaps(who: string, item: Item): Maps & { readonly content: OnnxMap } {
  if (item instanceof Maps && item.content instanceof Map) return item as Maps & { content: OnnxMap };
  return fail("DTYPE", `${who}: expected one map, not ${kindOf(item)}`);
}

export const MAPS: OperatorTable = {
  CastMap: onItems([1, 1], ({ attributes, backend, opType }) => {
    const to = attributes.choice("cast_to", ["TO_FLOAT", "TO_INT64", "TO_STRING"]);
    const [isDense, length] = [
      attributes.choice("map_form", ["DENSE", "SPARSE"]) === "DENSE",
      attributes.int("max_map", 1),
    ];
    return ([item]) => {
      const { content } = asMaps(opType, item);
      const keys = isDense ? [...content.keys()].sort((a, b) => (a < b ? -1 : 1)) : range(length);
      // As C's "%f", which is how onnxruntime writes these.
      const spell = (value: unknown): string =>
        typeof value === "number" ? Math.fround(value).toFixed(6) : `${value ?? 0}`;
      const values = keys.map((key) => content.get(key));
      const strings = new Strings([1, keys.length], values.map(spell));
      if (to === "TO_STRING") return strings;
      const numbers = values.some((value) => typeof value === "string")
        ? parsed(strings)
        : values.map((value) => Number(value ?? 0));
      return fromHost(backend, to === "TO_FLOAT" ? "float32" : "int64", strings.shape, numbers);
    };
  }),
  DictVectorizer: onItems([1, 1], (node) => {
    const { cells } = listOf(node, "string_vocabulary", "int64_vocabulary");
    return ([item]) => {
      const { content, dtype } = asMaps(node.opType, item);
      const values = cells.map((key) => content.get(key) ?? (dtype === "string" ? "" : 0));
      const shape = [1, cells.length];
      return dtype === "string"
        ? new Strings(shape, values as string[])
        : fromHost(node.backend, dtype, shape, values as number[]);
    };
  }),
  ZipMap: onItems([1, 1], (node) => {
    const { opType } = node;
    const { cells } = listOf(node, "classlabels_strings", "classlabels_int64s");
    return ([item]) => {
      const rows = rowsOf(opType, cast(asTensor(opType, item), "float32"), cells.length);
      const scores = toNumbers(opType, rows);
      const mapOf = (row: number): OnnxMap => new Map(cells.map((label, i) => [label, scores[row * cells.length + i]]));
      return new Maps("float32", range(rows.shape[0]).map(mapOf));
    };
  }),
};
