// Features that are names. While the rows are read, a cell's place holds its index among its column's distinct cells.

import { checkLimits, range } from "../../core/shape.js";
import type { DistinctCells } from "./distinct.js";
import { isMissing } from "./numbers.js";
import type { TableOptions } from "./options.js";

export interface Features {
  readonly rows: number;
  readonly columns: string[];
  readonly features: Float32Array | Float64Array;
}

export interface CategoryColumn {
  readonly distinct: DistinctCells;
  /** The categories, if the caller has listed them. */
  readonly stated: readonly string[] | undefined;
}

/** The code of a cell that has no category, as in pandas. */
const NO_CATEGORY = -1;

/** Gives the categories their codes, or their columns. `found` is by position among the features. */
export function encodeCategories(
  who: string,
  table: Features,
  found: ReadonlyMap<number, CategoryColumn>,
  options: TableOptions,
): Features & { categories: Record<string, string[]> } {
  const { columns, features } = table;
  const namesAt = new Map<number, string[]>();
  for (const [position, column] of found) {
    const names = [...(column.stated ?? findCategories(column.distinct))];
    const codes = codesOf(column.distinct, names, options);
    for (let at = position; at < features.length; at += columns.length) features[at] = codes[features[at]];
    namesAt.set(position, names);
  }
  // Unlike assignment, this makes "__proto__" an ordinary key.
  const categories = Object.fromEntries([...namesAt].map(([position, names]) => [columns[position], names]));
  return { ...(options.oneHot ? oneHot(who, table, namesAt) : table), categories };
}

/** Sorted as pandas would: by value if they are all numbers. */
function findCategories(distinct: DistinctCells): string[] {
  const names = distinct.namesOf(
    distinct.cells.filter((cell) => !isMissing(cell)),
    "categories",
  );
  return names.every((name) => Number.isFinite(Number(name))) ? names.sort((a, b) => Number(a) - Number(b)) : names;
}

function codesOf(distinct: DistinctCells, names: readonly string[], options: TableOptions): number[] {
  return distinct.positionsIn(names, (cell) => {
    if (!isMissing(cell)) {
      if (options.unknownCategory === "ignore") return NO_CATEGORY;
      distinct.refuse(cell, 'which is not one of its categories; to allow that, pass unknownCategory: "ignore"');
    }
    if (options.missing !== undefined) return options.oneHot ? NO_CATEGORY : options.missing;
    return distinct.refuse(cell, "which marks a missing value; pass missing: a number, or list it as a category");
  });
}

function oneHot(who: string, { rows, columns, features }: Features, namesAt: ReadonlyMap<number, string[]>): Features {
  const wide = columns.flatMap(
    (column, position) => namesAt.get(position)?.map((name) => `${column}_${name}`) ?? column,
  );
  checkLimits(`${who}: with oneHot`, [rows, wide.length]);
  const values = new (features instanceof Float32Array ? Float32Array : Float64Array)(rows * wide.length);
  let first = 0;
  for (const position of range(columns.length)) {
    const names = namesAt.get(position);
    for (let row = 0; row < rows; row++) {
      const value = features[row * columns.length + position];
      if (names === undefined) values[row * wide.length + first] = value;
      else if (value !== NO_CATEGORY) values[row * wide.length + first + value] = 1;
    }
    first += names?.length ?? 1;
  }
  return { rows, columns: wide, features: values };
}
