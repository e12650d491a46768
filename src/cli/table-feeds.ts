// A CSV file as the inputs of a classical model, which may take strings, and often has an input for each column.

import { fail } from "../core/errors.js";
import { chooseColumns } from "../io/csv/columns.js";
import { findLayout } from "../io/csv/layout.js";
import { forEachRow, unguarded } from "../io/csv/rows.js";
import type { CsvOptions } from "../io/index.js";
import type { SourceFile } from "../io/source.js";
import { readText } from "../io/text.js";
import type { StringTensor, ValueInfo } from "../onnx/index.js";

/** The cells of a table, as they are written. */
export interface TextTable {
  /** The index of the column that has an input's name. */
  columnOf(input: ValueInfo): number | undefined;
  /** The input's strings from some columns: by default, all that are not ignored. */
  strings(input: ValueInfo, columns?: readonly number[]): StringTensor;
}

/** skl2onnx names an input after its column, with an underscore for each character that no identifier has. */
function identifierOf(name: string): string {
  return name.replace(/[^\p{L}\p{N}]+/gu, "_").replace(/^_|_$/g, "");
}

export async function readTextTable(
  file: SourceFile,
  inputs: readonly ValueInfo[],
  options: CsvOptions,
): Promise<TextTable> {
  const text = await readText(file, options.encoding);
  const layout = findLayout(
    file.label,
    text,
    options,
    inputs.map(({ name }) => name),
  );
  // A column with no name, such as pandas's index, is in nobody's way where columns go by name.
  const { names } = chooseColumns(file.label, layout, { features: [] });
  return {
    columnOf({ name }) {
      const alike = names.flatMap((each, column) => (identifierOf(each) === identifierOf(name) ? [column] : []));
      if (alike.length <= 1) return alike[0];
      const same = alike.filter((column) => names[column] === name);
      return same.length === 1 ? same[0] : fail("FORMAT", `${file.label}: has ${alike.length} columns like "${name}"`);
    },
    strings({ shape }, columns = chooseColumns(file.label, layout, options).features) {
      const data: string[] = [];
      forEachRow(text, layout, ({ number, cells }, hasBadQuotes) => {
        if (hasBadQuotes || cells.length < layout.width || cells.findLastIndex(Boolean) >= layout.width) {
          fail(
            "FORMAT",
            `${file.label}: row ${number} is not ${layout.width} cells; look for a stray quote or delimiter`,
          );
        }
        data.push(...columns.map((column) => unguarded(cells[column])));
        return true;
      });
      const isVector = shape?.length === 1 && columns.length === 1;
      return {
        dtype: "string",
        shape: isVector ? [data.length] : [data.length / columns.length, columns.length],
        data,
      };
    },
  };
}
