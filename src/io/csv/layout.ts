// Finds a table in a text: its delimiter, its width, and the header under any title.

import { describe, fail } from "../../core/errors.js";
import { findHeader, namingComment } from "./header.js";
import { isMissing, isNumeric } from "./numbers.js";
import { COMMENT, commonest, type Dialect, type Row, sampleRows } from "./rows.js";

export interface LayoutOptions {
  /** What separates cells. By default a comma, semicolon, tab, bar or run of spaces, whichever the rows show. */
  delimiter?: string;
  /** Whether a row names the columns. By default, the first full row does if it has no numbers. */
  header?: boolean;
  /** How many rows at the top to pass over. A title above a header needs none. */
  skipRows?: number;
}

export interface TableLayout extends Dialect {
  readonly header: Row | undefined;
  /** How many columns there are, without the empty ones that a spreadsheet leaves on the right. */
  readonly width: number;
  readonly sample: readonly Row[];
}

/** `names` are those that the caller expects in the header. */
export function findLayout(label: string, text: string, options: LayoutOptions, names: readonly string[]): TableLayout {
  const { skipRows = 0 } = options;
  const cut = (hasComments: boolean) => {
    const sampleAt = (delimiter: string): Row[] => sampleRows(text, { delimiter, skipped: skipRows, hasComments });
    const { delimiter = findDelimiter(label, sampleAt) } = options;
    return { delimiter, hasComments, rows: sampleAt(delimiter) };
  };
  // A cell of text may start as a comment does, so there are comments only where the first column holds numbers.
  const commented = text.startsWith(COMMENT) || text.includes(`\n${COMMENT}`) ? cut(true) : undefined;
  const { delimiter, hasComments, rows } = commented && startWithNumbers(commented.rows) ? commented : cut(false);
  if (rows.length === 0) fail("FORMAT", `${label}: has no rows`);

  const comment = hasComments ? namingComment(text, delimiter, skipRows, rows[0]) : undefined;
  const header = findHeader(label, rows, { isStated: options.header, names, comment });
  const skipped = header?.number ?? skipRows;
  const sample = rows.filter((row) => row.number > skipped);
  const extent = (row: Row): number => row.cells.findLastIndex(Boolean) + 1;
  const width = Math.max(header ? extent(header) : 0, commonest(sample.map(extent)).value);
  if (header !== undefined && header.cells.length < width) {
    const sizes = `${header.cells.length} of the ${width} columns that the rows have when split at ${describe(delimiter)}`;
    fail("FORMAT", `${label}: the header in row ${header.number} names only ${sizes}`);
  }
  return { delimiter, hasComments, header, skipped, width, sample };
}

/** The first row may be a header, unless it is the only one. */
function startWithNumbers(rows: readonly Row[]): boolean {
  const firsts = rows.slice(rows.length > 1 ? 1 : 0).map(({ cells }) => cells[0]);
  return firsts.some(isNumeric) && firsts.every((cell) => isNumeric(cell) || isMissing(cell));
}

/** The one that splits the most rows evenly. The comma loses a tie, because it may be a decimal mark. */
function findDelimiter(label: string, sampleAt: (delimiter: string) => Row[]): string {
  const candidates = ["\t", ";", "|", ","].map((delimiter) => {
    const rows = sampleAt(delimiter);
    const { count } = commonest(rows.map(({ cells }) => cells.length).filter((length) => length > 1));
    return { delimiter, share: count / rows.length };
  });
  const likely = candidates.filter(({ share }) => share >= 0.5).sort((a, b) => b.share - a.share);
  return likely.at(0)?.delimiter ?? (isSplitBySpaces(label, sampleAt(" ")) ? " " : ",");
}

/** As `numpy.savetxt` writes by default. Words have spaces too, so only rows of numbers count. */
function isSplitBySpaces(label: string, rows: readonly Row[]): boolean {
  const split = rows.filter(({ cells }) => cells.filter(isNumeric).length > 1);
  if (split.length * 2 < rows.length) return false;
  const lines = split.map(({ cells }) => cells.join(" "));
  if (!lines.every(isNumeric)) return lines.length > 0;
  const question = `in ${describe(lines[0])} (row ${split[0].number}), spaces may part cells or thousands`;
  return fail("FORMAT", `${label}: is ambiguous: ${question}; pass delimiter: " " or delimiter: ";"`);
}
