// ONNX_CASES, a regular expression, picks some of the cases.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { createDevice } from "lanewise";
import { casesFolder, runCase } from "./cases.js";
import { MISSES, RANDOM, REFUSALS } from "./misses.js";

const CASES = 1765;
const LEAST_PASSING = 1555;

const folder = casesFolder();
const names = readdirSync(folder).sort();
const picked = new RegExp(process.env.ONNX_CASES ?? "");
const device = await createDevice({ threads: 1 });
after(() => device.dispose());

/** "pass", or the listed reason why it does not. Any other outcome is thrown. */
async function outcomeOf(name) {
  const isRandom = RANDOM.test(name);
  try {
    await runCase(join(folder, name), device, { isRandom });
    return isRandom ? "random, so only types and shapes are judged" : "pass";
  } catch (error) {
    const refusal = error.code === "UNSUPPORTED" && REFUSALS.find(([pattern]) => pattern.test(name));
    if (refusal || name in MISSES) return MISSES[name] ?? `refused: ${refusal[1]}`;
    throw error;
  }
}

test("every case of ONNX v1.22.0 passes, or is listed with its reason", async (t) => {
  assert.equal(names.length, CASES);
  const [counts, failures] = [new Map(), []];
  for (const name of names.filter((each) => picked.test(each))) {
    await outcomeOf(name).then(
      (outcome) => counts.set(outcome, (counts.get(outcome) ?? 0) + 1),
      (error) => failures.push(`${name}: ${error.code ? error.message : error.stack}`),
    );
  }
  for (const [outcome, count] of counts) t.diagnostic(`${count}: ${outcome}`);
  if (failures.length > 0) throw new Error(`${failures.length} cases fail:\n${failures.join("\n")}`);
  if (!process.env.ONNX_CASES) assert.ok(counts.get("pass") >= LEAST_PASSING);
});
