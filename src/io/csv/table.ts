// From rows of cells to numbers.

import { checkChoice, checkInteger } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import { expectFormat } from "../sniff.js";
import type { SourceFile } from "../source.js";
import { readText, type TextOptions } from "../text.js";
import { checkClasses, LabelColumn, type Labels } from "./labels.js";
import { type DecimalMark, isMissing, isNumeric, NumberReader } from "./numbers.js";
import { findLayout, foldName, forEachRow, type LayoutOptions, type Row, type TableLayout } from "./rows.js";

/** A column's name, in any letter case, or its index: from 0, or from -1 for the last. */
export type Column = string | number;

export interface TableOptions extends LayoutOptions, TextOptions {
  /** The column to predict. */
  label?: Column;
  /** The columns to read, in this order. By default, all but the label and the ignored ones. */
  features?: readonly Column[];
  /** Columns to leave out, such as an id. */
  ignore?: readonly Column[];
  /** The label's classes, in the order of their indices. By default, those in the file, sorted. */
  classes?: readonly string[];
  /** The decimal mark. By default, the one that the numbers show. */
  decimal?: DecimalMark;
  /** What to read for a feature that is empty, NA or NaN. By default that is an error. */
  missing?: number;
  /** The features' dtype. float32, by default. */
  dtype?: "float32" | "float64";
}

export const TABLE_OPTIONS = [
  "label",
  "features",
  "ignore",
  "classes",
  "delimiter",
  "decimal",
  "header",
  "skipRows",
  "missing",
  "encoding",
  "dtype",
] as const;

const BOOLEAN = /^(true|false)$/i;

export interface HostTable {
  readonly rows: number;
  readonly columns: string[];
  readonly textColumns: string[];
  readonly features: Float32Array | Float64Array;
  readonly label: string | undefined;
  readonly labels: Labels | undefined;
}

/** `onText` says what becomes of a feature whose first rows hold text and no number. */
export async function readTable(
  file: SourceFile,
  options: TableOptions,
  onText: "refuse" | "ignore" = "refuse",
): Promise<HostTable> {
  const { label: who } = file;
  checkTableOptions(who, options);
  await expectFormat(file, "a CSV file", undefined);
  const text = await readText(file, options.encoding);
  const wanted = [options.label, ...(options.features ?? []), ...(options.ignore ?? [])];
  const layout = findLayout(
    who,
    text,
    options,
    wanted.filter((column) => typeof column === "string"),
  );
  const { names, features: chosen, label } = chooseColumns(who, layout, options);
  const textColumns = new Set(onText === "ignore" ? chosen.filter((column) => holdsText(layout, column)) : []);
  const features = chosen.filter((column) => !textColumns.has(column));

  const placeOf = (row: number, column: number): string =>
    `row ${row}, column ${layout.header ? describe(names[column]) : column + 1}`;
  // Where semicolons part the cells, a point is as likely to mark thousands.
  const numbers = new NumberReader(who, options.decimal, layout.delimiter === ";" ? undefined : ".");
  const labelColumn = label === undefined ? undefined : new LabelColumn(who, (row) => placeOf(row, label));
  const narrow = options.dtype === "float64" ? Number : Math.fround;

  function readFeature(row: Row, column: number): number {
    const cell = row.cells[column];
    const value = numbers.read(cell, () => placeOf(row.number, column));
    if (Number.isFinite(narrow(value)) || (!Number.isNaN(value) && /inf/i.test(cell))) return value;
    if (BOOLEAN.test(cell)) return cell.toLowerCase() === "true" ? 1 : 0;
    if (isMissing(cell) && options.missing !== undefined) return options.missing;
    const fault = Number.isNaN(value) ? faultOf(cell, row.number === layout.sample[0].number, layout) : "is too large";
    return fail("FORMAT", `${who}: ${placeOf(row.number, column)}${cell && `: ${describe(cell)}`} ${fault}`);
  }

  // A row takes at least one line, and a cell at least one character.
  const capacity = Math.min(countLines(text) * features.length, text.length + 1);
  const values = new (options.dtype === "float64" ? Float64Array : Float32Array)(capacity);
  let rows = 0;
  // After each quoted line the parser seeks the next delimiter, which is quadratic in a file that has none.
  const delimited = layout.width === 1 ? text.replaceAll('"\n', `"${layout.delimiter}\n`) : text;
  forEachRow(delimited, layout.delimiter, layout.skipped, (row, hasBadQuotes) => {
    checkRow(who, row, hasBadQuotes, layout);
    for (let i = 0; i < features.length; i++) values[rows * features.length + i] = readFeature(row, features[i]);
    if (label !== undefined) labelColumn?.add(unguarded(row.cells[label]), row.number);
    rows++;
    return true;
  });
  if (rows === 0) fail("FORMAT", `${who}: has no rows under its header`);
  const labels = labelColumn?.finish(numbers, options.classes);
  numbers.finish();

  return {
    rows,
    columns: features.map((column) => names[column]),
    textColumns: [...textColumns].map((column) => names[column]),
    features: values.subarray(0, rows * features.length),
    label: label === undefined ? undefined : names[label],
    labels,
  };
}

function holdsText({ sample }: TableLayout, column: number): boolean {
  const cells = sample.map((row) => row.cells[column] ?? "").filter((cell) => !isMissing(cell));
  return cells.length > 0 && !cells.some((cell) => isNumeric(cell) || BOOLEAN.test(cell));
}

function faultOf(cell: string, isFirstRow: boolean, { header }: TableLayout): string {
  if (isMissing(cell)) return `${cell ? "marks a missing value" : "is empty"}; fill it in, or pass missing: a number`;
  if (!isFirstRow) return "is not a number";
  const asHeader = header ? "" : ", or pass header: true if this row names the columns, or skipRows if it is a title";
  return `is not a number; make the column the label or ignore it${asHeader}`;
}

function checkRow(
  who: string,
  { number, cells }: Row,
  hasBadQuotes: boolean,
  { width, header, sample }: TableLayout,
): void {
  if (hasBadQuotes) fail("FORMAT", `${who}: row ${number} has a quote that is not closed, or text after a closing one`);
  if (cells.length >= width && cells.findLastIndex(Boolean) < width) return;
  const isTop = header === undefined && number === sample[0].number;
  const advice = isTop ? `; pass skipRows if it is a title, or delimiter: ";" for one column with decimal commas` : "";
  const count = `${cells.length} cell${cells.length === 1 ? "" : "s"}`;
  fail("FORMAT", `${who}: row ${number} has ${count}, but the table has ${width} columns${advice}`);
}

function chooseColumns(who: string, { header, width, sample }: TableLayout, options: TableOptions) {
  const names = range(width).map((column) => (header ? unguarded(header.cells[column]) : `column${column}`));
  const byFoldedName = new Map<string, number[]>();
  names.forEach((name, column) => {
    const same = byFoldedName.get(foldName(name));
    if (same) same.push(column);
    else byFoldedName.set(foldName(name), [column]);
  });

  function find(column: Column): number {
    if (typeof column === "number") {
      if (Number.isInteger(column) && column >= -width && column < width) return (column + width) % width;
      fail("ARGUMENT", `${who}: has ${width} columns, so none has the index ${column}`);
    }
    if (header === undefined) {
      fail("FORMAT", `${who}: has no header that names ${describe(column)}; give the column's index instead`);
    }
    const alike = byFoldedName.get(foldName(column)) ?? [];
    const matches = alike.length > 1 ? alike.filter((index) => names[index] === column) : alike;
    if (matches.length === 1) return matches[0];
    if (alike.length > 1)
      fail("FORMAT", `${who}: has ${alike.length} columns named ${describe(column)}; give an index`);
    const listed = names.slice(0, 20).map(describe).join(", ") + (width > 20 ? ", …" : "");
    return fail("FORMAT", `${who}: has no column ${describe(column)}; its columns are ${listed}`);
  }

  const label = options.label === undefined ? undefined : find(options.label);
  const excluded = new Set([label, ...(options.ignore ?? []).map(find)]);
  // The empty columns that a spreadsheet leaves beside a table.
  const isBlank = (column: number): boolean => names[column] === "" && sample.every(({ cells }) => !cells[column]);
  const features =
    options.features?.map(find) ?? range(width).filter((column) => !excluded.has(column) && !isBlank(column));
  const unnamed = options.features ? undefined : features.find((column) => names[column] === "");
  if (unnamed !== undefined) {
    fail("FORMAT", `${who}: column ${unnamed + 1} has no name; if it numbers the rows, pass ignore: [${unnamed}]`);
  }
  return { names, features, label };
}

function checkTableOptions(who: string, options: TableOptions): void {
  const isColumn = (column: unknown): boolean => typeof column === "string" || typeof column === "number";
  const isColumns = (columns: unknown): boolean => Array.isArray(columns) && columns.every(isColumn);
  const expect = (name: keyof TableOptions, holds: (option: unknown) => boolean, kind: string): void => {
    if (options[name] === undefined || holds(options[name])) return;
    fail("ARGUMENT", `${who}: ${name} must be ${kind}, not ${describe(options[name])}`);
  };
  expect("label", isColumn, "a column's name or index");
  expect("features", isColumns, "an array of names or indices");
  expect("ignore", isColumns, "an array of names or indices");
  if (options.classes !== undefined) checkClasses(who, options.classes);
  expect(
    "delimiter",
    (mark) => typeof mark === "string" && /^[^"\r\n\ufeff]+$/.test(mark),
    "text with no quote or line end",
  );
  expect("header", (flag) => typeof flag === "boolean", "true or false");
  expect("missing", (value) => typeof value === "number", "a number");
  checkChoice(who, "decimal", options.decimal ?? ".", [".", ","]);
  checkChoice(who, "dtype", options.dtype ?? "float32", ["float32", "float64"]);
  checkInteger(who, "skipRows", options.skipRows ?? 0, 0);
}

/** `saveCsv` puts an apostrophe before text that a spreadsheet would run as a formula. */
function unguarded(cell: string): string {
  return /^'[=+\-@\t\n]/.test(cell) ? cell.slice(1) : cell;
}

function countLines(text: string): number {
  let count = 1;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}
