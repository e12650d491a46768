// Seeds, their cached cases, and the comparison of a result with the reference's.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { tensor } from "lanewise";
import { ROOT, runPython } from "../models/reference.js";
import { testBackend } from "../support/devices.js";
import { KNOWN_DIFFERENCES } from "./known-differences.js";

const BATCH = 100;
const GENERATORS = join(ROOT, "test/reference/differential");

/** Past this many, failures are only counted. */
const MOST_PRINTED = 3;

/** A generator that drifts into cases which the reference refuses, or which rounding decides, would test nothing. */
const LEAST_COMPARED = 0.9;

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int32: Int32Array,
  int64: BigInt64Array,
  bool: Uint8Array,
};

export const { device } = testBackend();

/** SEEDS is one seed or a range, such as 0-19999. */
function seedRange(quickCount) {
  const range = /^(\d+)(?:-(\d+))?$/.exec(process.env.SEEDS ?? `0-${quickCount - 1}`);
  assert.ok(range, `SEEDS must be a seed or a range such as 0-999, not "${process.env.SEEDS}"`);
  return [Number(range[1]), Number(range[2] ?? range[1])];
}

/** Named after all that the cases follow from: the generator's sources and the versions of the references. */
function cacheFolder(kind) {
  const sources = readdirSync(GENERATORS).filter((file) => file === "cases.py" || file.startsWith(kind));
  const requirements = readFileSync(join(GENERATORS, "../requirements.txt"), "utf8");
  const hash = createHash("sha256").update(`${requirements.match(/^(numpy|onnx|onnxruntime|torch)==.*/gm)}`);
  for (const file of sources.sort()) hash.update(readFileSync(join(GENERATORS, file)));
  return join(ROOT, ".cache/differential", `${kind}s-${hash.digest("hex").slice(0, 12)}`);
}

function* casesOf(kind, [first, last]) {
  const folder = cacheFolder(kind);
  const fileOf = (start) => join(folder, `${start}.json.gz`);
  const starts = [];
  for (let start = first - (first % BATCH); start <= last; start += BATCH) starts.push(start);
  const missing = starts.filter((start) => !existsSync(fileOf(start)));
  if (missing.length > 0) runPython(`differential/${kind}s`, folder, ...[BATCH, ...missing].map(String));
  for (const start of starts) {
    yield* JSON.parse(gunzipSync(readFileSync(fileOf(start)))).filter(({ seed }) => first <= seed && seed <= last);
  }
}

function elementsOf({ dtype, bytes }) {
  return new ARRAYS[dtype](new Uint8Array(Buffer.from(bytes, "base64")).buffer);
}

export function tensorOf(array, options) {
  return tensor(elementsOf(array), { dtype: array.dtype, shape: array.shape, device, ...options });
}

const tally = { compared: 0, undecided: 0 };

/** `expected` is null where the reference's own result hangs on rounding. Its `slack` is what rounding may amount to. */
export function assertAgrees(actual, expected, what) {
  tally[expected ? "compared" : "undecided"]++;
  if (!expected) return;
  const [got, wanted] = [actual, expected].map(({ dtype, shape }) => `${dtype} [${shape}]`);
  assert.ok(got === wanted, `${what} is ${got}, not ${wanted}`);
  const [elements, references] = [actual.dataSync(), elementsOf(expected)];
  const isFloat = expected.dtype.startsWith("float");
  const largest = isFloat ? references.reduce((most, x) => Math.max(most, Math.abs(x)), 1) : 0;
  const allowed = 1e-4 * largest + (expected.slack ?? 0);
  const wrong = references.findIndex((x, i) => x !== elements[i] && !(Math.abs(Number(x - elements[i])) <= allowed));
  assert.ok(wrong < 0, `${what}, element ${wrong}, is ${elements[wrong]}, not ${references[wrong]} ± ${allowed}`);
}

export function assertUnchanged(actual, array, what) {
  assert.deepEqual(actual.dataSync(), elementsOf(array), `${what} has changed`);
}

/** Passes each case of `kind` to `check`, and fails with the seeds at which that threw or leaked. */
export async function checkCases(t, kind, quickCount, check) {
  const range = seedRange(quickCount);
  const failures = [];
  for (const each of casesOf(kind, range)) {
    const known = KNOWN_DIFFERENCES[kind][each.seed];
    const before = device.memory().liveBytes;
    try {
      await check(each);
      assert.equal(device.memory().liveBytes - before, 0, "memory leaked");
    } catch (error) {
      if (known) t.diagnostic(`${kind} ${each.seed} differs, as is known: ${known}`);
      else failures.push({ seed: each.seed, error, text: failures.length < MOST_PRINTED ? each.text : "" });
    }
  }
  const { compared, undecided } = tally;
  t.diagnostic(`${range[1] - range[0] + 1} ${kind}s: ${compared} results compared, ${undecided} left undecided`);
  const report = failures.map(({ seed, error, text }) => {
    const cause = range[0] === range[1] ? error.stack : error.message;
    return `SEEDS=${seed} npm run test:differential ${kind}s\n${cause}\n${text}`;
  });
  assert.ok(failures.length === 0, `${failures.length} ${kind}s differ\n\n${report.join("\n")}`);
  if (range[1] - range[0] >= BATCH) assert.ok(compared >= LEAST_COMPARED * (compared + undecided), "too few compared");
}
