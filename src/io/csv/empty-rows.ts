// A row with nothing in it may be a spacer, or a sample whose every value is missing.

import type { TableLayout } from "./layout.js";
import type { TableOptions } from "./options.js";
import type { Row } from "./rows.js";

/** Decides which empty rows are samples, and warns of those that it passes over in doubt. */
export class EmptyRows {
  #doubtful: Row | undefined;

  constructor(
    private readonly label: string,
    private readonly layout: TableLayout,
    private readonly options: TableOptions,
  ) {}

  isSample(row: Row, isQuoted: boolean): boolean {
    const { emptyRows, missing, label } = this.options;
    const { width, header, sample } = this.layout;
    if (row.cells.length < width) return false;
    if (emptyRows !== undefined) return emptyRows === "keep";
    const couldLoad = missing !== undefined && label === undefined;
    // Quotes are how writers tell an empty cell from a blank line.
    if (isQuoted && (width === 1 || couldLoad)) return true;
    if (couldLoad && (width > 1 || header !== undefined || row.number > sample[0].number)) this.#doubtful ??= row;
    return false;
  }

  /** `lastRow` is the number of the last sample. */
  finish(lastRow: number): void {
    const row = this.#doubtful;
    // Many files end in blank lines.
    if (row === undefined || (row.cells.length === 1 && row.number > lastRow)) return;
    const advice = 'pass emptyRows: "keep" if such rows are missing values, or "skip" if they are not';
    console.warn(`${this.label}: row ${row.number} is empty, and was passed over; ${advice}`);
  }
}
