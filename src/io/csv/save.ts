import Papa from "papaparse";
import { checkOptions } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import { formatShape, range } from "../../core/shape.js";
import type { Tensor } from "../../tensor.js";
import { saveFile } from "../save.js";
import { concatenate } from "../stored.js";
import { checkTensor } from "../tensors.js";
import { checkNames } from "./distinct.js";
import type { Table } from "./load.js";
import { checkCategories } from "./options.js";
import { shortestFloat32 } from "./rounding.js";

/** What `loadCsv` returns. Without `columns` the file has no header. */
export type TableToSave = Partial<Table> & Pick<Table, "features">;

const CELLS_PER_PIECE = 1 << 16;
/** Papa Parse's own pattern misses a formula that has a line break in it. */
const FORMULA = /^[=+\-@\t\r\n]/;

/** The bytes of a CSV file, in UTF-8. Text that a spreadsheet would run as a formula gets an apostrophe first. */
export function encodeCsv(table: TableToSave): Uint8Array<ArrayBuffer> {
  return concatenate(csvPieces("encodeCsv", table));
}

/** Writes a CSV file, atomically. See `encodeCsv`. */
export async function saveCsv(path: string | URL, table: TableToSave): Promise<void> {
  saveFile("saveCsv", path, csvPieces("saveCsv", table));
}

function* csvPieces(who: string, table: TableToSave): Generator<Uint8Array> {
  const {
    columns,
    label = "label",
    labels,
    classes,
    categories = {},
    features,
  } = checkOptions(who, table, ["columns", "features", "label", "labels", "classes", "categories"]);
  const { shape } = checkTensor(who, "features", features);
  if (shape.length !== 2) fail("SHAPE", `${who}: features must be [rows, columns], not ${formatShape(shape)}`);
  const [rows, width] = shape;
  if (columns !== undefined && (!Array.isArray(columns) || columns.length !== width)) {
    fail("ARGUMENT", `${who}: columns must be ${width} names, not ${describe(columns)}`);
  }
  if (classes !== undefined) checkNames(who, "classes", classes);
  checkCategories(who, categories);
  if (labels !== undefined && formatShape(checkTensor(who, "labels", labels).shape) !== `[${rows}]`) {
    fail("SHAPE", `${who}: labels must be [${rows}], not ${formatShape(labels.shape)}`);
  }

  const featureAt = cellsOf(table.features);
  const labelAt = labels && cellsOf(labels);
  const nameOf = (index: number | bigint): string =>
    classes?.[Number(index)] ?? fail("INDEX", `${who}: the label ${index} is not the index of a class`);
  const categoriesOf = columns?.map((name) => (Object.hasOwn(categories, name) ? categories[name] : undefined));
  const featureCell = (row: number, column: number): unknown => {
    const value = featureAt(row * width + column);
    const names = categoriesOf?.[column];
    // A code that names no category stands for a missing value.
    return names ? (names[Number(value)] ?? "NA") : value;
  };
  const cellsOfRow = (row: number): unknown[] => {
    const cells = range(width).map((column) => featureCell(row, column));
    return labelAt ? [...cells, classes ? nameOf(labelAt(row)) : labelAt(row)] : cells;
  };

  if (columns !== undefined) yield encodeRows([labels ? [...columns, label] : columns]);
  const step = Math.ceil(CELLS_PER_PIECE / (width + 1));
  for (let first = 0; first < rows; first += step) {
    yield encodeRows(range(Math.min(step, rows - first)).map((row) => cellsOfRow(first + row)));
  }
}

function encodeRows(rows: (readonly unknown[])[]): Uint8Array {
  return new TextEncoder().encode(`${Papa.unparse(rows, { newline: "\n", escapeFormulae: FORMULA })}\n`);
}

function cellsOf(tensor: Tensor): (index: number) => number | bigint {
  const data = tensor.dataSync();
  return data instanceof Float32Array ? (index) => shortestFloat32(data[index]) : (index) => data[index];
}
