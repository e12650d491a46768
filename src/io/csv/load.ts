import { checkOptions } from "../../core/arguments.js";
import { framed } from "../../core/frame.js";
import { backendFor } from "../../device.js";
import { fromHost } from "../../ops/transfer.js";
import { type Tensor, wrap } from "../../tensor.js";
import { type Source, withSource } from "../source.js";
import { LOAD_OPTIONS, type LoadOptions } from "../stored.js";
import { type Categories, TABLE_OPTIONS, type TableOptions } from "./options.js";
import { readTable } from "./table.js";

export interface CsvOptions extends TableOptions, LoadOptions {}

/** A table of numbers, with the column to predict apart from the rest. */
export interface Table {
  /** The features' names. Without a header they are "column0", "column1" and so on. */
  readonly columns: readonly string[];
  /** `[rows, columns]` */
  readonly features: Tensor;
  /** The label column's name. */
  readonly label?: string | undefined;
  /** `[rows]`: int64 for class names and for whole numbers, and otherwise of the features' dtype. */
  readonly labels?: Tensor | undefined;
  /** The names that the labels index, if the column holds names. */
  readonly classes?: readonly string[] | undefined;
  /** With the option `categories`, each such column's names. Pass them on to give another file the same codes. */
  readonly categories?: Categories | undefined;
}

/** Reads a table of numbers. A cell that is bad or empty, or that can be read in two ways, is an error that names it. */
export function loadCsv(
  source: Source,
  options: CsvOptions & { label: string | number },
): Promise<Table & { readonly labels: Tensor }>;
export function loadCsv(source: Source, options?: CsvOptions): Promise<Table>;
export async function loadCsv(source: Source, options?: CsvOptions): Promise<Table> {
  const checked = checkOptions("loadCsv", options, [...TABLE_OPTIONS, ...LOAD_OPTIONS]);
  const { dtype = "float32", device } = checked;
  const backend = backendFor("loadCsv", device);
  const { rows, columns, label, ...host } = await withSource("loadCsv", source, checked, (file) =>
    readTable(file, checked),
  );
  return framed(() => {
    const features = fromHost(backend, dtype, [rows, columns.length], host.features);
    const named = { columns, ...(checked.categories && { categories: host.categories }) };
    if (host.labels === undefined) return { ...named, features: wrap(features) };
    const { data, classes } = host.labels;
    const labels = fromHost(backend, data instanceof BigInt64Array ? "int64" : dtype, [rows], data);
    return { ...named, features: wrap(features), label, labels: wrap(labels), classes };
  });
}
