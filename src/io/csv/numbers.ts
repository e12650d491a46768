// Numbers as people and spreadsheets spell them. Whether 1,234 is near one or near a thousand depends on the rest of
// the file, so the reader notes what it sees and gives its verdict at the end.

import { describe, fail } from "../../core/errors.js";

export type DecimalMark = "." | ",";

/** Where a cell is, for messages. Only called when one may be needed. */
export type Place = () => string;

const DECIMAL = /^[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?$/i;
const GROUPED = /^([+-]?[1-9]\d{0,2}([.,'\u2019 \u00a0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d*))?$/;
const EITHER = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const INFINITY = /^[+-]?inf(?:inity)?$/i;
const MISSING = /^(?:|nan?|n\/a|#n\/a|null|\?)$/i;
const BOOLEAN = /^(?:true|false)$/i;

/** Empty, or one of the usual words for that. */
export function isMissing(cell: string): boolean {
  return MISSING.test(cell);
}

export function isBoolean(cell: string): boolean {
  return BOOLEAN.test(cell);
}

/** The exact value of a whole number that is written out in digits, as in "9007199254740993" or "12.0". */
export function wholeNumberOf(cell: string): bigint | undefined {
  const digits = /^\+?(-?\d+)(?:[.,]0{0,2})?$/.exec(withHyphens(cell))?.[1];
  return digits === undefined ? undefined : BigInt(digits);
}

/** Whether the cell is a number under either decimal mark. */
export function isNumeric(cell: string): boolean {
  const plain = withHyphens(cell);
  return DECIMAL.test(plain) || GROUPED.test(plain) || INFINITY.test(plain);
}

/** A minifier keeps an escape in a pattern, but not in a string, which a page with no charset would then misread. */
function withHyphens(cell: string): string {
  return cell.replace(/\u2212/g, "-");
}

export class NumberReader {
  /** For each mark, the first cell that shows it to be the decimal mark, and the first that only may. */
  readonly #certain: Partial<Record<DecimalMark, string>> = {};
  readonly #doubtful: Partial<Record<DecimalMark, string>> = {};

  constructor(
    private readonly label: string,
    private readonly stated: DecimalMark | undefined,
    /** The mark to believe when no cell settles it. */
    private readonly usual: DecimalMark | undefined,
  ) {}

  /** The cell's value, or NaN if it is not a number. */
  read(spelling: string, place: Place): number {
    const cell = withHyphens(spelling);
    if (DECIMAL.test(cell)) {
      const mark = cell.includes(".") ? "." : cell.includes(",") ? "," : undefined;
      if (mark === undefined) return Number(cell);
      if (this.stated === undefined || this.stated === mark) {
        if (this.#certain[mark] === undefined)
          this.#note(EITHER.test(cell) ? this.#doubtful : this.#certain, mark, cell, place);
        return Number(mark === "." ? cell : cell.replace(",", "."));
      }
    }
    if (INFINITY.test(cell)) return cell[0] === "-" ? -Infinity : Infinity;

    const [, whole, separator, written, fraction = ""] = GROUPED.exec(cell) ?? [];
    if (whole === undefined) return Number.NaN;
    const mark = (written ?? { ".": ",", ",": "." }[separator]) as DecimalMark | undefined;
    if (mark !== undefined) {
      if (this.stated !== undefined && this.stated !== mark) return Number.NaN;
      this.#note(this.#certain, mark, cell, place);
    }
    return Number(`${whole.replaceAll(separator, "")}.${fraction}`);
  }

  /** Refuses a file whose numbers can be read in two ways. */
  finish(): void {
    if (this.stated !== undefined) return;
    const certain = this.#certain;
    if (certain["."] && certain[","]) {
      fail("FORMAT", `${this.label}: has both decimal points and decimal commas: ${certain["."]} and ${certain[","]}`);
    }
    const believed = certain["."] ? "." : certain[","] ? "," : this.usual;
    for (const [mark, cell] of Object.entries(this.#doubtful)) {
      if (mark === believed) continue;
      const question = `in ${cell}, "${mark}" may mark decimals or thousands`;
      fail("FORMAT", `${this.label}: is ambiguous: ${question}; pass decimal: "." or decimal: ","`);
    }
  }

  #note(firsts: Partial<Record<DecimalMark, string>>, mark: DecimalMark, cell: string, place: Place): void {
    firsts[mark] ??= `${describe(cell)} (${place()})`;
  }
}
