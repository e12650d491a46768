// Any float rounds a measurement, and that is expected. An id, a count or a time that is rounded is another one.

import { describe } from "../../core/errors.js";
import { SECONDS_IN_DAY } from "./dates.js";
import { type Place, wholeNumberOf } from "./numbers.js";

const MOST_EXACT_FLOAT32 = 2 ** 24;
const LEAST_NORMAL_FLOAT32 = 2 ** -126;
/** Past 64 bits, a number is a measurement. */
const MOST_WHOLE = 2 ** 64;
const MOST_COLUMNS_NAMED = 5;

/** Notes the first cell of each column that the dtype changes, and warns of them all at once. */
export class RoundingWatch {
  readonly #changes = new Map<number, string>();

  constructor(
    private readonly label: string,
    private readonly dtype: "float32" | "float64",
  ) {}

  /** The value as the dtype holds it. */
  narrow(value: number): number {
    return this.dtype === "float32" ? Math.fround(value) : value;
  }

  checkNumber(column: number, cell: string, value: number, place: Place): void {
    const size = Math.abs(value);
    if ((size < MOST_EXACT_FLOAT32 && size >= LEAST_NORMAL_FLOAT32) || size > MOST_WHOLE) return;
    const held = this.narrow(value);
    if ((held === value && size <= Number.MAX_SAFE_INTEGER) || this.#changes.has(column)) return;
    // What is written back with the same digits, as 3e10 is, has lost nothing.
    const shown = this.dtype === "float32" ? shortestFloat32(held) : held;
    const whole = wholeNumberOf(cell);
    const isExact = whole === undefined ? held === value : whole === BigInt(held);
    const isSame = shown === value && (whole === undefined || String(whole) === String(shown));
    if (size < 1 ? held !== 0 : isExact || isSame) return;
    this.#changes.set(column, `${describe(cell)} (${place()}) becomes ${Number.isInteger(held) ? BigInt(held) : held}`);
  }

  checkDate(column: number, cell: string, days: number, place: Place): void {
    const seconds = Math.round(Math.abs(this.narrow(days) - days) * SECONDS_IN_DAY);
    if (seconds === 0 || this.#changes.has(column)) return;
    this.#changes.set(column, `${describe(cell)} (${place()}) moves by ${seconds} s`);
  }

  finish(): void {
    if (this.#changes.size === 0) return;
    const changes = [...this.#changes.values()];
    const others = changes.splice(MOST_COLUMNS_NAMED).length;
    if (others > 0) changes.push(`and so on in ${others} more columns`);
    const advice =
      this.dtype === "float32" ? 'pass dtype: "float64"' : "no dtype holds more, so list ids in categories";
    console.warn(`${this.label}: in ${this.dtype}, ${changes.join(", ")}; ${advice}`);
  }
}

/** The number with the fewest digits that rounds to the same float32: 0.1, not 0.10000000149011612. */
export function shortestFloat32(value: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}
