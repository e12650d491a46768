// Writes one run's results into the README and docs/performance.md, between their `<!-- NAME -->` and `<!-- end -->` marks.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { defaultDevice } from "../../dist/index.js";
import { ROOT } from "../../test/models/reference.js";
import { measureDownload } from "../../test/package/download.js";
import { ratioChart } from "./chart.js";
import { inGroups, ratioOver, SECTIONS } from "./sections.js";

const PAGES = ["README.md", "docs/performance.md"].map((page) => join(ROOT, page));
const LAST_RUN = join(ROOT, ".cache/bench/published.json");
const PEER_PACKAGES = [
  "onnxruntime-web",
  "@litertjs/core",
  "fft.js",
  "@tensorflow/tfjs-backend-wasm",
  "@jax-js/jax",
  "@wllama/wllama",
  "node-llama-cpp",
];

function machine() {
  const { dependencies } = JSON.parse(readFileSync(join(ROOT, "bench/package.json"), "utf8"));
  const peers = PEER_PACKAGES.map((name) => `${name} ${dependencies[name]}`).join(", ");
  return `Measured on ${availableParallelism()} cores of an ${process.arch} ${cpus()[0].model}, against ${peers}.`;
}

function int8([{ runtime }]) {
  return defaultDevice().info.int8Dot
    ? `On this processor ${runtime} has an exact relaxed 8-bit dot product, which the int8 kernels use.`
    : `On this processor ${runtime} has no exact relaxed 8-bit dot product, so \`info.int8Dot\` is false.`;
}

function download() {
  return `A page that runs an ONNX model downloads ${Math.round(measureDownload() / 1000)} KB, minified and gzipped, wasm included.`;
}

/** The sections that a script of their own measures and prints. Only a whole run renews them. */
const SCRIPTS = {
  everyOp: ["ops.js", "--summary"],
  crowding: ["threads.js"],
  pageTasks: ["page-tasks.js"],
};

function printedBy([script, ...args]) {
  const options = { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] };
  return spawnSync(process.execPath, [join(ROOT, "bench", script), ...args], options).stdout.trim() || "Failed.";
}

function chart(passes) {
  const workloads = inGroups("float", "int8");
  const series = [passes[0], passes.find((pass) => pass.runtime.startsWith("Chromium"))].map((pass) => ({
    name: pass.runtime,
    ratios: workloads.map((workload) => ratioOver("onnxruntime-web", pass, workload)),
  }));
  return ratioChart(
    "Speed over onnxruntime-web, one thread each",
    workloads.map((workload) => workload.title),
    series,
  );
}

function withEarlierRows(passes) {
  const earlier = existsSync(LAST_RUN) ? JSON.parse(readFileSync(LAST_RUN, "utf8")) : [];
  return passes.map((pass) => {
    const same = earlier.find(({ runtime, threads }) => runtime === pass.runtime && threads === pass.threads);
    return { ...pass, rows: { ...same?.rows, ...pass.rows } };
  });
}

/** Unless the run `isWhole`, the rows that it lacks come from the last one. */
export function publish(measured, isWhole) {
  const passes = isWhole ? measured : withEarlierRows(measured);
  writeFileSync(LAST_RUN, JSON.stringify(passes));
  const picture = () => "![Speed over onnxruntime-web](performance.svg)";
  const sections = { ...SECTIONS, picture, machine, int8, download };
  const fill = (earlier, name) => {
    if (SCRIPTS[name] && !isWhole) return earlier;
    return `<!-- ${name} -->\n${SCRIPTS[name] ? printedBy(SCRIPTS[name]) : sections[name](passes)}\n<!-- end -->`;
  };
  for (const page of PAGES) {
    writeFileSync(page, readFileSync(page, "utf8").replace(/<!-- (\w+) -->\n.*?<!-- end -->/gs, fill));
  }
  writeFileSync(join(ROOT, "docs/performance.svg"), chart(passes));
}
