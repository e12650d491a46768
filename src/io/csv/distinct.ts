import { describe, fail } from "../../core/errors.js";
import { foldName } from "./rows.js";

/** Refuses all but a list of strings that differ. `what` is the option's name. */
export function checkNames(who: string, what: string, names: readonly string[]): void {
  if (!Array.isArray(names) || names.some((name) => typeof name !== "string")) {
    fail("ARGUMENT", `${who}: ${what} must be an array of strings, not ${describe(names)}`);
  }
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name)) fail("ARGUMENT", `${who}: ${what} lists ${describe(name)} twice`);
    seen.add(name);
  }
}

/** The different cells of a column of names, numbered in the order that they appear. */
export class DistinctCells {
  /** With the row where each first is. */
  readonly #known = new Map<string, { readonly index: number; readonly row: number }>();

  constructor(
    private readonly label: string,
    private readonly placeOfRow: (row: number) => string,
  ) {}

  get cells(): string[] {
    return [...this.#known.keys()];
  }

  indexOf(cell: string, row: number): number {
    const known = this.#known.get(cell);
    if (known !== undefined) return known.index;
    this.#known.set(cell, { index: this.#known.size, row });
    return this.#known.size - 1;
  }

  /** Some of the cells as sorted names. Two that may be one name are refused, with the advice to list the `what`. */
  namesOf(cells: readonly string[], what: string): string[] {
    const spellings = new Map<string, string>();
    for (const cell of cells) {
      const folded = foldName(cell.replaceAll("\0", "")).replace(/\.$/, "");
      const other = spellings.get(folded) ?? cell;
      if (other.normalize() !== cell.normalize()) {
        this.refuse(cell, `which may be another spelling of ${describe(other)}; if it is not, list the ${what}`);
      }
      spellings.set(folded, other);
    }
    return [...spellings.values()].map((cell) => cell.normalize()).sort();
  }

  /** Where each cell is among `names`, or else what `otherwise` gives for it. */
  positionsIn(names: readonly string[], otherwise: (cell: string) => number): number[] {
    const positions = new Map(names.map((name, position) => [name.normalize(), position]));
    return this.cells.map((cell) => positions.get(cell.normalize()) ?? otherwise(cell));
  }

  placeOf(cell: string): string {
    return this.placeOfRow(this.#known.get(cell)?.row ?? 0);
  }

  refuse(cell: string, why: string): never {
    return fail("FORMAT", `${this.label}: ${this.placeOf(cell)} is ${describe(cell)}, ${why}`);
  }
}
