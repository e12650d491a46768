import { describe, fail } from "../../core/errors.js";
import { DistinctCells } from "./distinct.js";
import { isMissing, isNumeric, type NumberReader, wholeNumberOf } from "./numbers.js";
import type { RoundingWatch } from "./rounding.js";

export interface Labels {
  readonly data: BigInt64Array | Float64Array;
  readonly classes: string[] | undefined;
}

/** Gathers the label column, which turns out to hold integers, other numbers or the names of classes. */
export class LabelColumn {
  readonly #distinct: DistinctCells;
  readonly #indices: number[] = [];

  constructor(
    private readonly label: string,
    private readonly column: number,
    private readonly placeOf: (row: number) => string,
  ) {
    this.#distinct = new DistinctCells(label, placeOf);
  }

  add(cell: string, row: number): void {
    if (cell === "") fail("FORMAT", `${this.label}: ${this.placeOf(row)} is empty`);
    this.#indices.push(this.#distinct.indexOf(cell, row));
  }

  finish(numbers: NumberReader, rounding: RoundingWatch, stated: readonly string[] | undefined): Labels {
    const distinct = this.#distinct;
    if (stated === undefined && distinct.cells.some(isNumeric)) {
      return { data: this.#numbersOf(distinct.cells, numbers, rounding), classes: undefined };
    }
    const classes = [...(stated ?? this.#findClasses(distinct.cells))];
    const positions = distinct.positionsIn(classes, (cell) => distinct.refuse(cell, "which is not one of the classes"));
    return { data: BigInt64Array.from(this.#indices, (index) => BigInt(positions[index])), classes };
  }

  #findClasses(cells: readonly string[]): string[] {
    const gap = cells.find(isMissing);
    if (gap !== undefined)
      this.#distinct.refuse(gap, "which marks a missing value; if it is a class, list the classes");
    return this.#distinct.namesOf(cells, "classes");
  }

  #numbersOf(cells: readonly string[], numbers: NumberReader, rounding: RoundingWatch): Labels["data"] {
    const distinct = this.#distinct;
    const values = cells.map((cell) => {
      const value = numbers.read(cell, () => distinct.placeOf(cell));
      if (!Number.isNaN(value)) return value;
      const number = cells.find(isNumeric) as string;
      const other = `${distinct.placeOf(number)} is ${describe(number)}`;
      return distinct.refuse(cell, `which is not a number, while ${other}; if both are classes, list the classes`);
    });
    const wholes = values.map((value, i) => (Number.isSafeInteger(value) ? BigInt(value) : wholeNumberOf(cells[i])));
    if (wholes.every((whole): whole is bigint => whole !== undefined && whole === BigInt.asIntN(64, whole))) {
      return BigInt64Array.from(this.#indices, (index) => wholes[index]);
    }
    cells.forEach((cell, i) => {
      if (!Number.isFinite(rounding.narrow(values[i])) && !/inf/i.test(cell))
        distinct.refuse(cell, "which is too large");
      rounding.checkNumber(this.column, cell, values[i], () => distinct.placeOf(cell));
    });
    return Float64Array.from(this.#indices, (index) => values[index]);
  }
}
