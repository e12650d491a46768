// Time and peak memory of loading large files, each in a fresh process: node bench/files.js [NAME...]
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { init, rand } from "../dist/node/index.js";
import { loadCsv, loadSafetensors, saveSafetensors } from "../dist/node/io.js";

/** Ten features and a class name. */
function writeCsv(path, rows) {
  const line = (row) => `${Array.from({ length: 10 }, () => (100 * Math.random()).toFixed(4))},class${row % 5}\n`;
  const thousand = Array.from({ length: 1000 }, (_, row) => line(row)).join("");
  appendFileSync(path, `a,b,c,d,e,f,g,h,i,j,label\n${thousand.repeat(rows / 1000)}`);
}

/** Tensors of 10 MB. */
function writeSafetensors(path, megabytes) {
  const weights = rand([2500, 1000]);
  return saveSafetensors(
    path,
    Object.fromEntries(Array.from({ length: megabytes / 10 }, (_, i) => [`w${i}`, weights])),
  );
}

const loadTable = (path) => loadCsv(path, { label: "label" });
const CASES = {
  "csv-100k-rows": { write: (path) => writeCsv(path, 100_000), load: loadTable },
  "csv-1m-rows": { write: (path) => writeCsv(path, 1_000_000), load: loadTable },
  "safetensors-100mb": { write: (path) => writeSafetensors(path, 100), load: loadSafetensors },
  "safetensors-1gb": { write: (path) => writeSafetensors(path, 1000), load: loadSafetensors },
};

async function measure(name, path) {
  const [before, start] = [process.memoryUsage.rss(), performance.now()];
  await CASES[name].load(path);
  const milliseconds = performance.now() - start;
  const [size, peak] = [statSync(path).size, 1024 * process.resourceUsage().maxRSS - before];
  const megabytes = (bytes) => `${(bytes / 1e6).toFixed(0)} MB`;
  const memory = `peak ${megabytes(peak)} over an idle process, ${(peak / size).toFixed(2)}× the file`;
  console.log(`${name}: ${megabytes(size)} in ${milliseconds.toFixed(0)} ms; ${memory}`);
}

await init({ threads: 1 });
const names = process.argv.slice(2);
if (names[0] === "--measure") await measure(names[1], names[2]);
else {
  for (const name of names.length > 0 ? names : Object.keys(CASES)) {
    const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
    try {
      await CASES[name].write(join(folder, name));
      execFileSync(process.execPath, [fileURLToPath(import.meta.url), "--measure", name, join(folder, name)], {
        stdio: "inherit",
      });
    } finally {
      rmSync(folder, { recursive: true });
    }
  }
}
