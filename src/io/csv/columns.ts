// Which columns the options name, and what each holds.

import { describe, fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import type { TableLayout } from "./layout.js";
import type { Column, TableOptions } from "./options.js";
import { foldName, unguarded } from "./rows.js";

/** The names that the header should have. */
export function expectedNames(options: TableOptions): string[] {
  const { label, features = [], ignore = [], dates = [] } = options;
  const columns = [label, ...features, ...ignore, ...dates, ...categoryColumns(options).map(([column]) => column)];
  return columns.filter((column) => typeof column === "string");
}

function categoryColumns({ categories = [] }: TableOptions): [Column, readonly string[] | undefined][] {
  return Array.isArray(categories) ? categories.map((column) => [column, undefined]) : Object.entries(categories);
}

/** A header in a comment may be named with its sign or without. */
function foldColumn(name: string): string {
  return foldName(name).replace(/^# ?(?=.)/, "");
}

export function chooseColumns(who: string, { header, width, sample }: TableLayout, options: TableOptions) {
  const names = range(width).map((column) => (header ? unguarded(header.cells[column]) : `column${column}`));
  const byFoldedName = new Map<string, number[]>();
  names.forEach((name, column) => {
    const same = byFoldedName.get(foldColumn(name));
    if (same) same.push(column);
    else byFoldedName.set(foldColumn(name), [column]);
  });

  function find(column: Column): number {
    if (typeof column === "number") {
      if (Number.isInteger(column) && column >= -width && column < width) return (column + width) % width;
      fail("ARGUMENT", `${who}: has ${width} columns, so none has the index ${column}`);
    }
    if (header === undefined && !names.includes(column)) {
      fail("FORMAT", `${who}: has no header that names ${describe(column)}; give the column's index instead`);
    }
    const alike = byFoldedName.get(foldColumn(column)) ?? [];
    const matches = alike.length > 1 ? alike.filter((index) => names[index] === column) : alike;
    if (matches.length === 1) return matches[0];
    if (alike.length > 1)
      fail("FORMAT", `${who}: has ${alike.length} columns named ${describe(column)}; give an index`);
    const listed = names.slice(0, 20).map(describe).join(", ") + (width > 20 ? ", …" : "");
    return fail("FORMAT", `${who}: has no column ${describe(column)}; its columns are ${listed}`);
  }

  const label = options.label === undefined ? undefined : find(options.label);
  const excluded = new Set([label, ...(options.ignore ?? []).map(find)]);
  // The empty columns that a spreadsheet leaves beside a table.
  const isBlank = (column: number): boolean => names[column] === "" && sample.every(({ cells }) => !cells[column]);
  const features =
    options.features?.map(find) ?? range(width).filter((column) => !excluded.has(column) && !isBlank(column));
  const unnamed = options.features ? undefined : features.find((column) => names[column] === "");
  if (unnamed !== undefined) {
    fail("FORMAT", `${who}: column ${unnamed + 1} has no name; if it numbers the rows, pass ignore: [${unnamed}]`);
  }

  const findFeature = (option: string, column: Column): number => {
    if (features.includes(find(column))) return find(column);
    return fail("ARGUMENT", `${who}: ${option} names ${describe(column)}, which is not one of the features`);
  };
  const dates = new Set(options.dates?.map((column) => findFeature("dates", column)));
  const categories = new Map(
    categoryColumns(options).map(([column, stated]) => [findFeature("categories", column), stated]),
  );
  const categoryNames = [...categories.keys()].map((column) => names[column]);
  for (const column of categories.keys()) {
    const name = describe(names[column]);
    if (dates.has(column)) fail("ARGUMENT", `${who}: both dates and categories name ${name}`);
    if (categoryNames.indexOf(names[column]) !== categoryNames.lastIndexOf(names[column])) {
      fail("FORMAT", `${who}: has two columns of categories named ${name}; rename one`);
    }
  }
  return { names, features, label, dates, categories };
}
