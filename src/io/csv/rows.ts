// From text to rows of cells.

import Papa from "papaparse";

export interface Row {
  /** Counted from 1 at the top of the file, as a spreadsheet shows it. */
  readonly number: number;
  readonly cells: readonly string[];
}

/** How to cut a text into rows. */
export interface Dialect {
  readonly delimiter: string;
  /** The number of the last row to pass over. */
  readonly skipped: number;
  /** Whether a line that starts with "# ", as `numpy.savetxt` writes its header and footer, is passed over too. */
  readonly hasComments: boolean;
}

export const COMMENT = "# ";
const SAMPLE_ROWS = 100;

/**
 * Calls `visit` with each row that is not blank, until it returns false, and `visitBlank` with the others. Cells have
 * no spaces around them.
 */
export function forEachRow(
  text: string,
  { delimiter, skipped, hasComments }: Dialect,
  visit: (row: Row, hasBadQuotes: boolean) => boolean,
  visitBlank?: (row: Row, isQuoted: boolean) => void,
): void {
  let number = 0;
  let end = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline: "\n",
    // The fast mode splits all the lines before it gives the first.
    fastMode: false,
    step({ data, errors, meta }, parser) {
      const start = end;
      end = meta.cursor;
      if (++number <= skipped || (hasComments && text.startsWith(COMMENT, start))) return;
      // Spaces also pad columns, so a run of them is one delimiter.
      const cells = (delimiter === " " ? data.filter(Boolean) : data).map(tidy);
      if (cells.some(Boolean)) {
        if (!visit({ number, cells }, errors.length > 0)) parser.abort();
      } else if (start < text.length) visitBlank?.({ number, cells }, text.slice(start, end).includes('"'));
    },
  });
}

/** The first rows that are not blank. */
export function sampleRows(text: string, dialect: Dialect): Row[] {
  const rows: Row[] = [];
  forEachRow(text, dialect, (row) => rows.push(row) < SAMPLE_ROWS);
  return rows;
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

/** `saveCsv` puts an apostrophe before text that a spreadsheet would run as a formula. */
export function unguarded(cell: string): string {
  return /^'[=+\-@\t\n]/.test(cell) ? cell.slice(1) : cell;
}

/** The value that occurs most, or the greatest of several that do. */
export function commonest(values: readonly number[]): { value: number; count: number } {
  const counted = [...new Set(values)].map((value) => ({ value, count: values.filter((v) => v === value).length }));
  return counted.sort((a, b) => b.count - a.count || b.value - a.value).at(0) ?? { value: 0, count: 0 };
}
