import { checkChoice, checkInteger, isPlainObject } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import type { TextOptions } from "../text.js";
import { checkNames } from "./distinct.js";
import type { LayoutOptions } from "./layout.js";
import type { DecimalMark } from "./numbers.js";

/** A column's name, in any letter case, or its index: from 0, or from -1 for the last. */
export type Column = string | number;

/** The names that each column's codes stand for, by the column's name. */
export type Categories = Readonly<Record<string, readonly string[]>>;

export interface TableOptions extends LayoutOptions, TextOptions {
  /** The column to predict. */
  label?: Column;
  /** The columns to read, in this order. By default, all but the label and the ignored ones. */
  features?: readonly Column[];
  /** Columns to leave out, such as an id. */
  ignore?: readonly Column[];
  /** The label's classes, in the order of their indices. By default, those in the file, sorted. */
  classes?: readonly string[];
  /**
   * The features that hold names: a list of columns, or each one's categories in the order of their codes, as an
   * earlier table gave them.
   */
  categories?: readonly Column[] | Categories;
  /** Gives each category a column of 0 and 1, in place of one column of codes. */
  oneHot?: boolean;
  /** For a name that is not among the given categories. "ignore" gives the code -1, or all zeros. "error", by default. */
  unknownCategory?: "error" | "ignore";
  /** The features that hold ISO 8601 dates, which are read as days since 1970-01-01 in UTC. */
  dates?: readonly Column[];
  /** Whether a row with only empty cells is a row of missing values. By default it is passed over. */
  emptyRows?: "keep" | "skip";
  /** The decimal mark. By default, the one that the numbers show. */
  decimal?: DecimalMark;
  /** What to read for a feature that is empty, NA or NaN. By default that is an error. */
  missing?: number;
  /** The features' dtype. float32, by default. */
  dtype?: "float32" | "float64";
}

export const TABLE_OPTIONS = [
  "label",
  "features",
  "ignore",
  "classes",
  "categories",
  "oneHot",
  "unknownCategory",
  "dates",
  "emptyRows",
  "delimiter",
  "decimal",
  "header",
  "skipRows",
  "missing",
  "encoding",
  "dtype",
] as const;

export function checkTableOptions(who: string, options: TableOptions): void {
  const isColumn = (column: unknown): boolean => typeof column === "string" || typeof column === "number";
  const isColumns = (columns: unknown): boolean => Array.isArray(columns) && columns.every(isColumn);
  const expect = (name: keyof TableOptions, holds: (option: unknown) => boolean, kind: string): void => {
    if (options[name] === undefined || holds(options[name])) return;
    fail("ARGUMENT", `${who}: ${name} must be ${kind}, not ${describe(options[name])}`);
  };
  expect("label", isColumn, "a column's name or index");
  expect("features", isColumns, "an array of names or indices");
  expect("ignore", isColumns, "an array of names or indices");
  if (options.classes !== undefined) checkNames(who, "classes", options.classes);
  expect("dates", isColumns, "an array of names or indices");
  if (options.categories !== undefined && !isColumns(options.categories)) checkCategories(who, options.categories);
  expect(
    "oneHot",
    (flag) => flag === false || (flag === true && !!options.categories),
    "false, or true with categories",
  );
  checkChoice(who, "unknownCategory", options.unknownCategory ?? "error", ["error", "ignore"]);
  checkChoice(who, "emptyRows", options.emptyRows ?? "skip", ["keep", "skip"]);
  expect(
    "delimiter",
    (mark) => typeof mark === "string" && /^[^"\r\n\ufeff]+$/.test(mark),
    "text with no quote or line end",
  );
  expect("header", (flag) => typeof flag === "boolean", "true or false");
  expect("missing", (value) => typeof value === "number", "a number");
  checkChoice(who, "decimal", options.decimal ?? ".", [".", ","]);
  checkChoice(who, "dtype", options.dtype ?? "float32", ["float32", "float64"]);
  checkInteger(who, "skipRows", options.skipRows ?? 0, 0);
}

export function checkCategories(who: string, categories: unknown): void {
  if (!isPlainObject(categories)) {
    fail("ARGUMENT", `${who}: categories must hold columns, or lists of names by column, not ${describe(categories)}`);
  }
  for (const [column, names] of Object.entries(categories)) {
    checkNames(who, `categories[${describe(column)}]`, names as string[]);
  }
}
