// Every op and common dtype on a million elements, beside a copy and onnxruntime-web: node bench/ops.js --help
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { setFlagsFromString } from "node:v8";
import { ROOT } from "../test/models/reference.js";
import { quantity, times } from "./format.js";
import { CASES } from "./ops/cases.js";
import { installPeers } from "./prepare.js";
import { median } from "./runner/statistics.js";

const HELP = `Usage: node bench/ops.js [NAME]... [options]

Times each op on one thread, beside a copy of 2^20 floats in memory. Where ONNX has the operator, it also races
onnxruntime-web on a one-node model, from host arrays to host arrays. Build first. A NAME is a function's, or a pattern
with * for a whole row, as in "pad*uint8".

  --dtypes A,B      only these
  --against DIR     also time the build in another checkout, on the rows that it can run
  --milliseconds N  about how long to time a row (default: 30)
  --summary         print only the paragraph that docs/performance.md shows
`;

/** Times within this factor of each other count as level: they vary as much from run to run. */
const LEVEL = 1.1;

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    dtypes: { type: "string" },
    against: { type: "string" },
    milliseconds: { type: "string", default: "30" },
    summary: { type: "boolean" },
    help: { type: "boolean" },
  },
});

function chosenRows() {
  const rows = CASES.flatMap((each) => each.dtypes.map((dtype) => ({ id: `${each.name} ${dtype}`, each, dtype })));
  const named = positionals.flatMap((name) => {
    const pattern = new RegExp(`^${name.replace(/[^\w *]/g, "\\$&").replaceAll("*", ".*")}( |$)`);
    const found = rows.filter(({ id }) => pattern.test(id));
    if (found.length > 0) return found;
    console.error(`no op is named ${name}; see --help`);
    return process.exit(2);
  });
  const isWanted = ({ dtype }) => options.dtypes?.split(",").includes(dtype) ?? true;
  return (positionals.length > 0 ? [...new Set(named)] : rows).filter(isWanted);
}

function describe({ id, eager, copy, other, ours, theirs, wrong }) {
  const parts = [`${id.padEnd(40)} ${quantity(eager).padStart(9)} ${(eager / copy).toFixed(1).padStart(7)} copies`];
  if (other) parts.push(`other build ${quantity(other)} (${times(other / eager)})`);
  else if (options.against) parts.push("the other build cannot run it");
  if (theirs) parts.push(`model ${quantity(ours)}, onnxruntime-web ${quantity(theirs)} (${times(theirs / ours)})`);
  if (wrong) parts.push(`FAILED: ${wrong}`);
  return parts.join(" | ");
}

function summarize(rows) {
  const copies = ({ eager, copy }) => eager / copy;
  const lead = ({ ours, theirs }) => theirs / ours;
  const list = (some, figure) => some.map((row) => `\`${row.id}\` (${figure(row)})`).join(", ") || "none";
  const slowest = rows.toSorted((a, b) => copies(b) - copies(a)).slice(0, 5);
  const raced = rows.filter((row) => row.theirs).sort((a, b) => lead(a) - lead(b));
  const lost = raced.filter((row) => lead(row) < 1 / LEVEL);
  const won = raced.filter((row) => lead(row) > LEVEL);
  const wrong = rows.filter((row) => row.wrong);
  const lines = [
    `Of ${rows.length} pairs of an op and a dtype, the median takes as long as ${median(rows.map(copies)).toFixed(1)} copies.`,
    `The slowest, in copies: ${list(slowest, (row) => copies(row).toFixed(0))}.`,
  ];
  if (raced.length > 0) {
    lines.push(
      `onnxruntime-web runs ${raced.length} of them, and the median lead is ${times(median(raced.map(lead)))}.`,
    );
    lines.push(
      `Lanewise wins ${won.length}, is within a tenth in ${raced.length - won.length - lost.length}, and loses ${lost.length}.`,
    );
    lines.push(`The worst losses: ${list(lost.slice(0, 10), (row) => times(lead(row)))}.`);
  }
  if (wrong.length > 0) lines.push(`The answers differ: ${list(wrong, (row) => row.wrong)}.`);
  return lines.map((line) => `- ${line}`).join("\n");
}

if (options.help) {
  console.log(HELP);
} else {
  const rows = chosenRows();
  installPeers();
  // A row is too short to wait for a background thread to optimize the wasm that it has made hot.
  setFlagsFromString("--wasm-sync-tier-up");
  const { measure, openBuild } = await import("./ops/measure.js");
  const [build, other] = [await openBuild(ROOT), options.against && (await openBuild(resolve(options.against)))];
  for (const row of rows) {
    Object.assign(row, await measure(build, other, row.each, row.dtype, Number(options.milliseconds)));
    if (!options.summary) console.log(describe(row));
  }
  console.log(summarize(rows));
  if (rows.some((row) => row.wrong)) process.exitCode = 1;
}
