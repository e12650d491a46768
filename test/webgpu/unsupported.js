// What docs/webgpu.md says that eager code cannot do on the GPU. Any other refusal fails the op table's test.
import { readFileSync } from "node:fs";

const page = readFileSync(new URL("../../docs/webgpu.md", import.meta.url), "utf8");
const section = page.slice(page.indexOf("## What the GPU cannot do")).split("\n## ")[0];
const rows = section.split("\n").filter((line) => line.startsWith("| `"));
const namesIn = (row) => [...row.split("|")[1].matchAll(/`(\w+)`/g)].map(([, name]) => name);

/** `dtypes` are those of a case's inputs and outputs. A row may name a whole entry, such as `linalg`. */
export function isListedAsUnsupported(name, dtypes) {
  const applies = (row) => !row.includes("of integers") || dtypes.some((dtype) => dtype.includes("int"));
  return (
    dtypes.includes("float64") ||
    rows.some((row) => applies(row) && namesIn(row).includes(name.replace("nn.", "").split(".")[0]))
  );
}
