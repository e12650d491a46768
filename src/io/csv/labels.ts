import { describe, fail } from "../../core/errors.js";
import { isMissing, isNumeric, type NumberReader } from "./numbers.js";
import { foldName } from "./rows.js";

export interface Labels {
  readonly data: BigInt64Array | Float64Array;
  readonly classes: string[] | undefined;
}

export function checkClasses(who: string, classes: readonly string[]): void {
  if (!Array.isArray(classes) || classes.some((name) => typeof name !== "string")) {
    fail("ARGUMENT", `${who}: classes must be an array of strings, not ${describe(classes)}`);
  }
  const seen = new Set<string>();
  for (const name of classes) {
    if (seen.has(name)) fail("ARGUMENT", `${who}: classes lists ${describe(name)} twice`);
    seen.add(name);
  }
}

/** Gathers the label column, which turns out to hold integers, other numbers or the names of classes. */
export class LabelColumn {
  /** Each distinct cell, with the row where it first is. */
  readonly #distinct = new Map<string, { readonly index: number; readonly row: number }>();
  readonly #indices: number[] = [];

  constructor(
    private readonly label: string,
    private readonly placeOf: (row: number) => string,
  ) {}

  add(cell: string, row: number): void {
    let known = this.#distinct.get(cell);
    if (known === undefined) {
      if (cell === "") fail("FORMAT", `${this.label}: ${this.placeOf(row)} is empty`);
      known = { index: this.#distinct.size, row };
      this.#distinct.set(cell, known);
    }
    this.#indices.push(known.index);
  }

  finish(numbers: NumberReader, stated: readonly string[] | undefined): Labels {
    const cells = [...this.#distinct.keys()];
    const isNumbers = stated === undefined && cells.some(isNumeric);
    const classes = isNumbers ? undefined : [...(stated ?? this.#findClasses(cells))];
    const values = classes === undefined ? this.#numbersOf(cells, numbers) : this.#positionsOf(cells, classes);
    const data = values.every(Number.isSafeInteger)
      ? BigInt64Array.from(this.#indices, (index) => BigInt(values[index]))
      : Float64Array.from(this.#indices, (index) => values[index]);
    return { data, classes };
  }

  #findClasses(cells: readonly string[]): string[] {
    const gap = cells.find(isMissing);
    if (gap !== undefined) this.#refuse(gap, "which marks a missing value; if it is a class, list the classes");
    const spellings = new Map<string, string>();
    for (const cell of cells) {
      const folded = foldName(cell.replaceAll("\0", "")).replace(/\.$/, "");
      const other = spellings.get(folded) ?? cell;
      if (other.normalize() !== cell.normalize()) {
        this.#refuse(cell, `which may be another spelling of ${describe(other)}; if it is not, list the classes`);
      }
      spellings.set(folded, other);
    }
    return [...spellings.values()].map((cell) => cell.normalize()).sort();
  }

  #positionsOf(cells: readonly string[], classes: readonly string[]): number[] {
    const positions = new Map(classes.map((name, position) => [name.normalize(), position]));
    return cells.map(
      (cell) => positions.get(cell.normalize()) ?? this.#refuse(cell, "which is not one of the classes"),
    );
  }

  #numbersOf(cells: readonly string[], numbers: NumberReader): number[] {
    return cells.map((cell) => {
      const value = numbers.read(cell, () => this.#placeOfCell(cell));
      if (!Number.isNaN(value)) return value;
      const number = cells.find(isNumeric) as string;
      const other = `${this.#placeOfCell(number)} is ${describe(number)}`;
      return this.#refuse(cell, `which is not a number, while ${other}; if both are classes, list the classes`);
    });
  }

  #placeOfCell(cell: string): string {
    return this.placeOf(this.#distinct.get(cell)?.row ?? 0);
  }

  #refuse(cell: string, why: string): never {
    return fail("FORMAT", `${this.label}: ${this.#placeOfCell(cell)} is ${describe(cell)}, ${why}`);
  }
}
