// Models and expected values made by the Python scripts in test/reference. Nothing here uses the library under test.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { decodeArray, mapValues } from "./arrays.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** The interpreter that has test/reference/requirements.txt installed. */
export const PYTHON = process.env.LANEWISE_PYTHON ?? join(ROOT, ".cache/venv/bin/python");

/** Runs test/reference/SCRIPT.py and returns what it printed. */
export function runPython(script, ...args) {
  if (!existsSync(PYTHON)) throw new Error(`${PYTHON} is missing: run scripts/python-env.sh, or set LANEWISE_PYTHON`);
  return execFileSync(PYTHON, [join(ROOT, "test/reference", `${script}.py`), ...args], { encoding: "utf8" });
}

/** The folder of a model that test/reference/SCRIPT.py builds. It is built only if the cache lacks it. */
export function modelFolder(script, name) {
  const folder = join(ROOT, ".cache/models", name);
  if (!existsSync(folder)) runPython(script, name);
  return folder;
}

/**
 * A cached model with its cases: `{ folder, path, cases }`. Each case is `{ inputs, outputs }`, records of
 * `{ dtype, shape, data }`, and the outputs are native onnxruntime's.
 */
export function referenceModel(script, name) {
  const folder = modelFolder(script, name);
  const readArray = (entry) => decodeArray(entry, readFileSync(join(folder, entry.file)));
  const manifest = JSON.parse(readFileSync(join(folder, "manifest.json"), "utf8"));
  const cases = mapValues(manifest.cases, (each) => mapValues(each, (arrays) => mapValues(arrays, readArray)));
  return { folder, path: join(folder, "model.onnx"), cases };
}
