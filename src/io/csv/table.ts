// From rows of cells to numbers.

import { describe, fail } from "../../core/errors.js";
import { expectFormat } from "../sniff.js";
import type { SourceFile } from "../source.js";
import { readText } from "../text.js";
import { type CategoryColumn, encodeCategories, type Features } from "./categories.js";
import { chooseColumns, expectedNames } from "./columns.js";
import { daysOf, isDate } from "./dates.js";
import { DistinctCells } from "./distinct.js";
import { EmptyRows } from "./empty-rows.js";
import { LabelColumn, type Labels } from "./labels.js";
import { findLayout, type TableLayout } from "./layout.js";
import { isBoolean, isMissing, isNumeric, NumberReader } from "./numbers.js";
import { checkTableOptions, type TableOptions } from "./options.js";
import { RoundingWatch } from "./rounding.js";
import { forEachRow, type Row, unguarded } from "./rows.js";

export interface HostTable extends Features {
  readonly textColumns: string[];
  readonly categories: Record<string, string[]>;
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
  const layout = findLayout(who, text, options, expectedNames(options));
  const { names, features: chosen, label, dates, categories } = chooseColumns(who, layout, options);
  const textColumns = new Set(onText === "ignore" ? chosen.filter((column) => holdsText(layout, column)) : []);
  const features = chosen.filter((column) => !textColumns.has(column));

  const placeOf = (row: number, column: number): string =>
    `row ${row}, column ${layout.header ? describe(names[column]) : column + 1}`;
  // Where semicolons part the cells, a point is as likely to mark thousands.
  const numbers = new NumberReader(who, options.decimal, layout.delimiter === ";" ? undefined : ".");
  const rounding = new RoundingWatch(who, options.dtype ?? "float32");
  const labelColumn = label === undefined ? undefined : new LabelColumn(who, label, (row) => placeOf(row, label));

  function refuse(row: Row, column: number, fault: string): never {
    const cell = row.cells[column];
    return fail("FORMAT", `${who}: ${placeOf(row.number, column)}${cell && `: ${describe(cell)}`} ${fault}`);
  }

  function readMissing(row: Row, column: number): number {
    const state = row.cells[column] ? "marks a missing value" : "is empty";
    return options.missing ?? refuse(row, column, `${state}; fill it in, or pass missing: a number`);
  }

  function readNumber(row: Row, column: number): number {
    const cell = row.cells[column];
    const value = numbers.read(cell, () => placeOf(row.number, column));
    if (Number.isNaN(value)) {
      if (isBoolean(cell)) return cell.toLowerCase() === "true" ? 1 : 0;
      if (isMissing(cell)) return readMissing(row, column);
      refuse(row, column, `is not a number${adviceOnText(row, column, layout)}`);
    }
    if (!Number.isFinite(rounding.narrow(value)) && !/inf/i.test(cell)) refuse(row, column, "is too large");
    rounding.checkNumber(column, cell, value, () => placeOf(row.number, column));
    return value;
  }

  function readDate(row: Row, column: number): number {
    const cell = row.cells[column];
    if (isMissing(cell)) return readMissing(row, column);
    const days = daysOf(cell);
    if (Number.isNaN(days)) refuse(row, column, "is not an ISO 8601 date, such as 2024-01-31 or 2024-01-31T09:30:00Z");
    rounding.checkDate(column, cell, days, () => placeOf(row.number, column));
    return days;
  }

  const categoryColumns = new Map<number, CategoryColumn>();
  const readers = features.map((column, position): typeof readNumber => {
    if (!categories.has(column)) return dates.has(column) ? readDate : readNumber;
    const distinct = new DistinctCells(who, (row) => placeOf(row, column));
    categoryColumns.set(position, { distinct, stated: categories.get(column) });
    return (row) => distinct.indexOf(unguarded(row.cells[column]), row.number);
  });

  // A row takes at least one line, and a cell at least one character.
  const capacity = Math.min(countLines(text) * features.length, text.length + 1);
  const values = new (options.dtype === "float64" ? Float64Array : Float32Array)(capacity);
  let rows = 0;
  let lastRow = 0;
  function readRow(row: Row, hasBadQuotes: boolean): boolean {
    checkRow(who, row, hasBadQuotes, layout);
    for (let i = 0; i < features.length; i++) values[rows * features.length + i] = readers[i](row, features[i]);
    if (label !== undefined) labelColumn?.add(unguarded(row.cells[label]), row.number);
    rows++;
    lastRow = row.number;
    return true;
  }

  const emptyRows = new EmptyRows(who, layout, options);
  // After each quoted line the parser seeks the next delimiter, which is quadratic in a file that has none.
  const delimited = layout.width === 1 ? text.replaceAll('"\n', `"${layout.delimiter}\n`) : text;
  forEachRow(delimited, layout, readRow, (row, isQuoted) => emptyRows.isSample(row, isQuoted) && readRow(row, false));
  if (rows === 0) fail("FORMAT", `${who}: has no rows under its header`);
  const labels = labelColumn?.finish(numbers, rounding, options.classes);
  numbers.finish();
  const columns = features.map((column) => names[column]);
  const read = { rows, columns, features: values.subarray(0, rows * features.length) };
  const encoded = encodeCategories(who, read, categoryColumns, options);
  rounding.finish();
  emptyRows.finish(lastRow);

  return {
    ...encoded,
    textColumns: [...textColumns].map((column) => names[column]),
    label: label === undefined ? undefined : names[label],
    labels,
  };
}

function holdsText({ sample }: TableLayout, column: number): boolean {
  const cells = sample.map((row) => row.cells[column] ?? "").filter((cell) => !isMissing(cell));
  return cells.length > 0 && !cells.some((cell) => isNumeric(cell) || isBoolean(cell));
}

function adviceOnText(row: Row, column: number, layout: TableLayout): string {
  if (isDate(row.cells[column])) return "; list the column in dates, or ignore it";
  const advice = holdsText(layout, column) ? ["make the column the label, list it in categories or ignore it"] : [];
  if (row.number === layout.sample[0].number) {
    if (!layout.header) advice.push("pass header: true if this row names the columns, or skipRows if it is a title");
    else if (layout.width === 1) advice.push(`pass skipRows if row ${layout.header.number} is a title`);
  }
  return advice.length > 0 ? `; ${advice.join(", or ")}` : "";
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

function countLines(text: string): number {
  let count = 1;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}
