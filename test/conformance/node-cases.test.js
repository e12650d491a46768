// ONNX_CASES, a regular expression, picks some of the cases.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { createDevice } from "lanewise";
import { casesFolder, runCase } from "./cases.js";
import { MISSES } from "./misses.js";

const IN_SCOPE = 1493;
const MAY_MISS = 8;

const folder = casesFolder();
const names = readdirSync(folder).sort();
const picked = new RegExp(process.env.ONNX_CASES ?? "");
const outOfScope = new Set(readFileSync(new URL("out-of-scope.txt", import.meta.url), "utf8").split("\n"));
const inScope = names.filter((name) => !outOfScope.has(name));
const device = await createDevice({ threads: 1 });
after(() => device.dispose());

/** The error of each case that has one. */
async function errorsOf(cases) {
  const errors = new Map();
  for (const name of cases.filter((each) => picked.test(each))) {
    const isRandom = outOfScope.has(name) && /bernoulli|training_dropout/.test(name);
    await runCase(join(folder, name), device, { isRandom }).catch((error) => errors.set(name, error));
  }
  return errors;
}

function assertNone(failures) {
  const lines = failures.map(([name, error]) => `${name}: ${error.code ? error.message : error.stack}`);
  if (lines.length > 0) throw new Error(`${lines.length} cases fail:\n${lines.join("\n")}`);
}

test("the cases are those of ONNX v1.22.0, and few are allowed to miss", () => {
  assert.equal(inScope.length, IN_SCOPE);
  assert.ok(Object.keys(MISSES).length <= MAY_MISS);
});

test("every case in scope passes, but for the listed misses", async (t) => {
  const errors = await errorsOf(inScope);
  const run = inScope.filter((name) => picked.test(name));
  t.diagnostic(`${run.length - errors.size} of ${run.length} pass`);
  for (const name of errors.keys()) if (name in MISSES) t.diagnostic(`${name}: ${MISSES[name]}`);
  assertNone([...errors].filter(([name]) => !(name in MISSES)));
});

test("every case out of scope passes or is refused as unsupported", async () => {
  const errors = await errorsOf(names.filter((name) => outOfScope.has(name)));
  assertNone([...errors].filter(([, error]) => error.code !== "UNSUPPORTED"));
});
