// From text to rows of cells: finds the delimiter, and the header under any title.

import Papa from "papaparse";
import { describe, fail } from "../../core/errors.js";
import { isMissing, isNumeric } from "./numbers.js";

export interface Row {
  /** Counted from 1 at the top of the file, as a spreadsheet shows it. */
  readonly number: number;
  readonly cells: readonly string[];
}

export interface LayoutOptions {
  /** What separates cells. By default a comma, semicolon, tab, bar or run of spaces, whichever the rows show. */
  delimiter?: string;
  /** Whether a row names the columns. By default, the first full row does if it has no numbers. */
  header?: boolean;
  /** How many rows at the top to pass over. A title above a header needs none. */
  skipRows?: number;
}

export interface TableLayout {
  readonly delimiter: string;
  readonly header: Row | undefined;
  /** The number of the last row before the data. */
  readonly skipped: number;
  /** How many columns there are, without the empty ones that a spreadsheet leaves on the right. */
  readonly width: number;
  readonly sample: readonly Row[];
}

const SAMPLE_ROWS = 100;

/** Calls `visit` with each row that is not blank, until it returns false. Cells have no spaces around them. */
export function forEachRow(
  text: string,
  delimiter: string,
  skipped: number,
  visit: (row: Row, hasBadQuotes: boolean) => boolean,
): void {
  let number = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline: "\n",
    // The fast mode splits all the lines before it gives the first.
    fastMode: false,
    step({ data, errors }, parser) {
      if (++number <= skipped) return;
      // Spaces also pad columns, so a run of them is one delimiter.
      const cells = (delimiter === " " ? data.filter(Boolean) : data).map(tidy);
      if (cells.some(Boolean) && !visit({ number, cells }, errors.length > 0)) parser.abort();
    },
  });
}

/** The parser leaves the quotes on a cell that has a space before them. */
function tidy(raw: string): string {
  const cell = raw.trim();
  const isQuoted = raw[0] === " " && /^"[^"]*"$/.test(cell);
  return isQuoted ? cell.slice(1, -1).trim() : cell;
}

/** Names match whatever their case and spacing. */
export function foldName(name: string): string {
  return name.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
}

/** `names` are those that the caller expects in the header. */
export function findLayout(label: string, text: string, options: LayoutOptions, names: readonly string[]): TableLayout {
  const { skipRows = 0, delimiter = findDelimiter(label, text, skipRows) } = options;
  const rows = sampleRows(text, delimiter, skipRows);
  if (rows.length === 0) fail("FORMAT", `${label}: has no rows`);
  const header = options.header === false ? undefined : findHeader(rows, options.header === true, names);
  if (header === undefined && options.header === undefined && startsWithColumnNumbers(rows)) {
    const question = `row ${rows[0].number} may number the columns, as pandas does`;
    fail("FORMAT", `${label}: is ambiguous: ${question}; pass header: true or header: false`);
  }
  const skipped = header?.number ?? skipRows;
  const sample = rows.filter((row) => row.number > skipped);
  const extent = (row: Row): number => row.cells.findLastIndex(Boolean) + 1;
  const width = Math.max(header ? extent(header) : 0, commonest(sample.map(extent)).value);
  if (header !== undefined && header.cells.length < width) {
    const sizes = `${header.cells.length} of the ${width} columns that the rows have when split at ${describe(delimiter)}`;
    fail("FORMAT", `${label}: the header in row ${header.number} names only ${sizes}`);
  }
  return { delimiter, header, skipped, width, sample };
}

function sampleRows(text: string, delimiter: string, skipped: number): Row[] {
  const rows: Row[] = [];
  forEachRow(text, delimiter, skipped, (row) => rows.push(row) < SAMPLE_ROWS);
  return rows;
}

/** The one that splits the most rows evenly. The comma loses a tie, because it may be a decimal mark. */
function findDelimiter(label: string, text: string, skipped: number): string {
  const candidates = ["\t", ";", "|", ","].map((delimiter) => {
    const rows = sampleRows(text, delimiter, skipped);
    const { count } = commonest(rows.map(({ cells }) => cells.length).filter((length) => length > 1));
    return { delimiter, share: count / rows.length };
  });
  const likely = candidates.filter(({ share }) => share >= 0.5).sort((a, b) => b.share - a.share);
  return likely.at(0)?.delimiter ?? (isSplitBySpaces(label, text, skipped) ? " " : ",");
}

/** As `numpy.savetxt` writes by default. Words have spaces too, so only rows of numbers count. */
function isSplitBySpaces(label: string, text: string, skipped: number): boolean {
  const rows = sampleRows(text, " ", skipped);
  const split = rows.filter(({ cells }) => cells.filter(isNumeric).length > 1);
  if (split.length * 2 < rows.length) return false;
  const lines = split.map(({ cells }) => cells.join(" "));
  if (!lines.every(isNumeric)) return lines.length > 0;
  const question = `in ${describe(lines[0])} (row ${split[0].number}), spaces may part cells or thousands`;
  return fail("FORMAT", `${label}: is ambiguous: ${question}; pass delimiter: " " or delimiter: ";"`);
}

/**
 * Rows above the header are passed over, so a row of data must never be taken for it: unless the caller says that there
 * is a header, or what is in it, it is a row of words with no row of numbers above it.
 */
function findHeader(rows: readonly Row[], isStated: boolean, names: readonly string[]): Row | undefined {
  const filled = (row: Row): number => row.cells.filter(Boolean).length;
  const usual = commonest(rows.map(filled)).value;
  // pandas leaves the corner empty.
  const isFull = (row: Row): boolean => filled(row) + (row.cells[0] === "" && usual > 2 ? 1 : 0) >= usual;
  const isData = (row: Row): boolean => row.cells.filter(isNumeric).length * 2 > Math.max(filled(row), usual / 2);

  const first = rows.findIndex(isFull);
  if (isStated) return rows[first];
  const folded = names.map(foldName);
  const isNamed = (row: Row): boolean => row.cells.some((cell) => folded.includes(foldName(cell)));
  const named = rows.find((row) => isFull(row) && isNamed(row));
  if (named !== undefined && !rows.slice(0, rows.indexOf(named)).some(isData)) return named;

  const dataStart = rows.findIndex((row) => isData(row) || (isFull(row) && row.cells.some(isNumeric)));
  const above = dataStart < 0 ? rows : rows.slice(0, dataStart);
  const words = above.filter((row) => filled(row) * 2 > usual && !row.cells.every(isMissing));
  return words.find(isFull) ?? words.at(-1);
}

/** Whether the first row counts up from 0, and is too long or too unlike the rest for that to be chance. */
function startsWithColumnNumbers([{ cells }, ...rest]: readonly Row[]): boolean {
  if (rest.length === 0 || cells.length < 2 || cells.some((cell, column) => cell !== String(column))) return false;
  return cells.length > 4 || !rest.some((row) => row.cells.every((cell) => /^-?\d+$/.test(cell)));
}

/** The value that occurs most, or the greatest of several that do. */
function commonest(values: readonly number[]): { value: number; count: number } {
  const counted = [...new Set(values)].map((value) => ({ value, count: values.filter((v) => v === value).length }));
  return counted.sort((a, b) => b.count - a.count || b.value - a.value).at(0) ?? { value: 0, count: 0 };
}
