// Reads any file that the commands take, whatever it is named.

import { findIdxArray } from "../io/idx.js";
import type { CsvOptions } from "../io/index.js";
import { findNpyArray } from "../io/npy.js";
import { listNpzArrays } from "../io/npz.js";
import { listSafetensors } from "../io/safetensors.js";
import { checkReadable, formatOf, IMAGE_FORMATS } from "../io/sniff.js";
import type { SourceFile } from "../io/source.js";
import type { NamedArrays } from "../io/tensors.js";
import type { CommandLine, Option } from "./command.js";

export type ArrayFormat = "npy" | "npz" | "idx" | "safetensors";
export type FileKind = ArrayFormat | "onnx" | "image" | "csv";

/** CSV has no mark of its own, so it is whatever is text. */
export async function kindOf(file: SourceFile): Promise<FileKind> {
  const format = await formatOf(file);
  checkReadable(file, format);
  if (format === undefined) return /\.onnx$/i.test(file.name) ? "onnx" : "csv";
  if (IMAGE_FORMATS.some((image) => image === format)) return "image";
  const kinds = { zip: "npz", gzip: "idx", json: "safetensors" } as const;
  return format in kinds ? kinds[format as keyof typeof kinds] : (format as FileKind);
}

/** The one array of an npy or IDX file has the name "". */
export async function* listArrays(file: SourceFile, format: ArrayFormat): NamedArrays {
  if (format === "safetensors") yield* listSafetensors(file);
  else if (format === "npz") yield* listNpzArrays(file);
  else yield ["", await (format === "npy" ? findNpyArray(file) : findIdxArray(file))];
}

export const CSV_OPTIONS: Readonly<Record<string, Option>> = {
  ignore: { value: "COLUMN", help: "CSV: leave a column out, by name or by index from 0 (repeatable)" },
  delimiter: { value: "TEXT", help: "CSV: what separates cells, where the rows do not show it" },
  decimal: { value: "MARK", help: "CSV: the decimal mark, where the numbers do not show it" },
  encoding: { value: "NAME", help: "CSV: the text encoding (default: utf-8)" },
  header: { value: "yes|no", help: "CSV: whether a row names the columns, where the rows do not show it" },
  "skip-rows": { value: "N", help: "CSV: rows at the top to pass over" },
  missing: { value: "NUMBER", help: "CSV: what to read for an empty cell, such as nan (default: an error)" },
};

export function csvOptionsOf(line: CommandLine): CsvOptions {
  const header = line.choice("header", ["yes", "no"]);
  return {
    ignore: line.all("ignore").map(columnOf),
    delimiter: line.text("delimiter"),
    decimal: line.choice("decimal", [".", ","]),
    encoding: line.text("encoding"),
    header: header && header === "yes",
    skipRows: line.count("skip-rows"),
    missing: /^nan$/i.test(line.text("missing") ?? "") ? Number.NaN : line.number("missing"),
    dtype: "float64",
  };
}

export function columnOf(text: string): string | number {
  return /^-?\d+$/.test(text) ? Number(text) : text;
}
