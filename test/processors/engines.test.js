// An engine's compiler tiers differ on relaxed SIMD, and so do processors. This runs unit tests again on each kind.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { ROOT } from "../models/reference.js";
import { vnniPreload } from "./vnni.js";

const CHOICE = "test/processors/choice.js";
const EXTREMES = "test/unit/quant/extremes.test.js";
const PRODUCTS = "test/unit/quant/products.test.js";
const NARROW = "test/unit/quant/narrow.test.js";
const STORED = "test/unit/quant/stored.test.js";

/** Emulation is slow, so ARM runs a sample: each file, with words from the titles of the tests to run. */
const IN_EACH_TIER = [
  [CHOICE, "the fastest kernels"],
  [EXTREMES, "products of the extreme codes", "two weights of -128"],
  [STORED, "the largest sums"],
];
const AS_TIERS_CHANGE = [
  [CHOICE, "the fastest kernels"],
  [EXTREMES, "a device that starts after", "products of the extreme codes", "two weights of -128"],
  [PRODUCTS, "ragged and empty sizes"],
  [STORED, "the largest sums", "products with q4_0", "products with q8_0", "products with f16"],
];
const FLOATS = [
  ["test/unit/products/matmul.test.js", "batches broadcast", "a NaN passes"],
  ["test/unit/products/conv.test.js", "depthwise convolutions are right", "its Winograd patch"],
  ["test/unit/layers/softmax.test.js", "large inputs", "a NaN or an infinity"],
  ["test/unit/layers/norm.test.js", "a large mean"],
];

const CONDITIONS = "--conditions=lanewise-modules";
const QEMU = ["qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"];
const ARM_DENO = "test/processors/arm64/node_modules/@deno/linux-arm64-glibc/deno";

/** Returns what a command that must succeed printed. `processor` tells choice.js what to expect. */
async function run(processor, [command, ...args]) {
  const { NODE_TEST_CONTEXT: _, ...inherited } = process.env;
  const env = { ...inherited, PROCESSOR: processor, DENO_NO_UPDATE_CHECK: "1", NO_COLOR: "1" };
  const { stdout } = await promisify(execFile)(command, args, { cwd: ROOT, env }).catch((error) =>
    assert.fail(`${error.message}\n${error.stdout}`),
  );
  return stdout;
}

async function runOnArm(sample, ...flags) {
  const titles = sample.flatMap(([, ...words]) => words);
  const printed = await run("arm", [
    ...QEMU,
    ...[ARM_DENO, "test", "--no-check", "--no-lock", "--allow-read", "--allow-env", CONDITIONS],
    ...flags.map((flag) => `--v8-flags=${flag}`),
    `--filter=/${titles.join("|")}/`,
    ...sample.map(([file]) => file),
  ]);
  assert.match(printed, new RegExp(`\\b${titles.length} passed`), `each title must match one test:\n${printed}`);
}

async function runOnX86(processor, ...flags) {
  for (const file of [CHOICE, EXTREMES, PRODUCTS, NARROW, STORED]) {
    await run(processor, [process.execPath, CONDITIONS, ...flags, file]);
  }
}

describe("the kernels are right", { concurrency: availableParallelism() }, () => {
  test("on ARM64, in 8 bits", () => runOnArm(AS_TIERS_CHANGE));
  test("on ARM64, in float", () => runOnArm(FLOATS));
  for (const tier of ["--liftoff-only", "--no-liftoff"]) {
    test(`on ARM64, with ${tier}`, () => runOnArm(IN_EACH_TIER, tier));
    test(`on x86, with ${tier}`, () => runOnX86("x86", tier));
  }
  test("on x86 without AVX", () => runOnX86("x86 without AVX", "--no-enable-avx"));
  test("on x86, with AVX-VNNI's dot spelled out", async (t) => {
    const folder = mkdtempSync(join(tmpdir(), "lanewise-vnni-"));
    t.after(() => rmSync(folder, { recursive: true }));
    const preload = join(folder, "preload.mjs");
    writeFileSync(preload, await vnniPreload());
    await runOnX86("x86 with VNNI", "--import", preload);
  });
});
