// Runs exported files through onnx's checker and native onnxruntime.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { mapValues } from "./arrays.js";
import { runPython } from "./reference.js";

/** For each `{ bytes, runs: [{ inputs }] }`, gives `{ runs }`, each a list of host arrays of strings, or `{ error }`. */
export function runNatively(samples) {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-export-"));
  const spelled = ({ dtype, shape, data }) => ({
    dtype,
    shape,
    data: Array.from(data, (x) => (Object.is(x, -0) ? "-0" : `${x}`)),
  });
  try {
    for (const [i, { bytes }] of samples.entries()) writeFileSync(join(folder, `${i}.onnx`), bytes);
    const jobs = samples.map(({ runs }) => runs.map(({ inputs }) => mapValues(inputs, spelled)));
    writeFileSync(join(folder, "jobs.json"), JSON.stringify(jobs));
    runPython("run_exported", folder);
    return JSON.parse(readFileSync(join(folder, "results.json"), "utf8"));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
