// Has PyTorch write the expected results of the op case table: for the families named, or for all of them.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runPython } from "../test/models/reference.js";
import { expectedFile, keyOf, loadFamilies, requestOf } from "../test/unit/ops/case.js";

const families = await loadFamilies();
const named = process.argv.slice(2);
const requests = (named.length > 0 ? named : [...families.keys()]).map((family) => {
  if (!families.has(family)) throw new Error(`no family ${family}; there are ${[...families.keys()].join(", ")}`);
  const cases = families.get(family).map((opCase) => [keyOf(opCase), JSON.parse(requestOf(opCase))]);
  return [fileURLToPath(expectedFile(family)), Object.fromEntries(cases)];
});

const folder = mkdtempSync(join(tmpdir(), "op-cases-"));
try {
  writeFileSync(join(folder, "requests.json"), JSON.stringify(Object.fromEntries(requests)));
  runPython("op_cases", join(folder, "requests.json"));
} finally {
  rmSync(folder, { recursive: true });
}
