// Finds the row that names the columns. The rows above it are passed over, so a row of data must never be taken for it.

import { fail } from "../../core/errors.js";
import { isDate } from "./dates.js";
import { isBoolean, isMissing, isNumeric } from "./numbers.js";
import { COMMENT, commonest, foldName, type Row, sampleRows } from "./rows.js";

export interface HeaderClues {
  /** The option `header`. */
  readonly isStated: boolean | undefined;
  /** The names that the caller expects. */
  readonly names: readonly string[];
  /** A comment above the rows that may name their columns. */
  readonly comment: Row | undefined;
}

export function findHeader(label: string, rows: readonly Row[], clues: HeaderClues): Row | undefined {
  const { isStated, comment } = clues;
  const refuse = (question: string): never =>
    fail("FORMAT", `${label}: is ambiguous: ${question}; pass header: true or header: false`);
  if (isStated === false) return undefined;

  const filled = (row: Row): number => row.cells.filter(Boolean).length;
  const usual = commonest(rows.map(filled)).value;
  // pandas leaves the corner empty.
  const isFull = (row: Row): boolean => filled(row) + (row.cells[0] === "" && usual > 2 ? 1 : 0) >= usual;
  const isData = (row: Row): boolean => row.cells.filter(isNumeric).length * 2 > Math.max(filled(row), usual / 2);
  if (isStated && comment === undefined) return rows.find(isFull);

  const folded = clues.names.map(foldName);
  const isNamed = (row: Row): boolean => row.cells.some((cell) => folded.includes(foldName(cell)));
  const named = rows.find((row) => isFull(row) && isNamed(row));
  if (named !== undefined && !rows.slice(0, rows.indexOf(named)).some(isData)) return named;

  // Failing that, it is a row of words with no row of numbers above it.
  const dataStart = rows.findIndex((row) => isData(row) || (isFull(row) && row.cells.some(isNumeric)));
  const above = dataStart < 0 ? rows : rows.slice(0, dataStart);
  const words = above.filter((row) => filled(row) * 2 > usual && !row.cells.every(isMissing));
  const guess = words.find(isFull) ?? words.at(-1);
  if (guess !== undefined && !mayBeData(guess, rows.slice(rows.indexOf(guess) + 1))) return guess;
  if (comment !== undefined) return comment;
  if (guess !== undefined) refuse(`row ${guess.number} may hold data, or name the columns`);
  if (startsWithColumnNumbers(rows)) refuse(`row ${rows[0].number} may number the columns, as pandas does`);
  return undefined;
}

/** Whether a row with no numbers fits the columns below it, and has a cell that is more likely a value than a name. */
function mayBeData({ cells }: Row, below: readonly Row[]): boolean {
  let hasValue = false;
  for (const [column, cell] of cells.entries()) {
    const others = below.map((row) => row.cells[column] ?? "").filter((other) => !isMissing(other));
    const mostAre = (isKind: (cell: string) => boolean): boolean => others.filter(isKind).length * 2 > others.length;
    const isOfKind = mostAre(isDate) ? isDate : mostAre((other) => isNumeric(other) || isBoolean(other)) && isBoolean;
    if (cell === "") hasValue ||= column > 0 && isOfKind !== false;
    else if (isMissing(cell) || (isOfKind ? isOfKind(cell) : others.includes(cell))) hasValue = true;
    else if (isOfKind) return false;
  }
  return hasValue;
}

/** Whether the first row counts up from 0, and is too long or too unlike the rest for that to be chance. */
function startsWithColumnNumbers([{ cells }, ...rest]: readonly Row[]): boolean {
  if (rest.length === 0 || cells.length < 2 || cells.some((cell, column) => cell !== String(column))) return false;
  return cells.length > 4 || !rest.some((row) => row.cells.every((cell) => /^-?\d+$/.test(cell)));
}

/** The last comment above `first`, the first row, that has as many names as the rows have cells. */
export function namingComment(text: string, delimiter: string, skipped: number, first: Row): Row | undefined {
  const lines = text.split("\n", first.number - 1);
  for (let number = lines.length; number > skipped; number--) {
    const line = lines[number - 1];
    if (!line.startsWith(COMMENT)) continue;
    // In "# of rooms,price" and "# rooms,# baths", the sign is part of a name.
    const names = /^# of |.#/.test(line) ? line : line.slice(COMMENT.length);
    // NumPy writes the header as it is given, whatever parts the numbers.
    for (const mark of [delimiter, ",", "\t", " "]) {
      const cells = sampleRows(names, { delimiter: mark, skipped: 0, hasComments: false }).at(0)?.cells ?? [];
      const hasStrayComma = mark === " " && cells.some((cell) => cell.endsWith(","));
      if (cells.length === first.cells.length && !hasStrayComma) return { number, cells };
    }
  }
  return undefined;
}
