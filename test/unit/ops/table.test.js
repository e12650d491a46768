// To run one family: node --test --test-name-pattern=^reduce test/unit/ops/table.test.js
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { rand, Tensor } from "lanewise";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";
import { expectedFile, keyOf, loadFamilies } from "./case.js";
import { checkCase, FUNCTIONS } from "./harness.js";

const families = await loadFamilies();
const devices = KERNEL_BUILDS.map((kernels) => testBackend({ kernels }).device);
// A device keeps its generator from the first draw on, which is no leak.
for (const device of devices) rand([], { device }).dispose();

function summaryOf({ name, args }) {
  const show = (_, item) =>
    item?.elements ? `${item.dtype}[${item.shape}]` : typeof item === "bigint" ? `${item}n` : item;
  return `${name}(${JSON.stringify(args, show).slice(1, -1).replaceAll('"', "")})`;
}

for (const [family, cases] of families) {
  const results = JSON.parse(readFileSync(expectedFile(family), "utf8"));
  for (const name of new Set(cases.map((opCase) => opCase.name))) {
    test(`${family}: ${name}`, () => {
      for (const opCase of cases.filter((other) => other.name === name)) {
        const expected = results[keyOf(opCase)];
        assert.ok(expected, `${summaryOf(opCase)} has no expected result; run node scripts/op-cases.js ${family}`);
        for (const device of devices) {
          try {
            checkCase(opCase, expected, device);
          } catch (cause) {
            assert.fail(new Error(`${summaryOf(opCase)} on ${device.info.kernels}: ${cause.message}`, { cause }));
          }
        }
      }
    });
  }
}

/** What is public and is no op with a fixed result. Each has tests of its own. */
const NOT_OPS = [
  "compile profile defineOp grad backward noGrad enableGrad isGradEnabled requiresGrad requiresGrad_",
  "init createDevice defaultDevice scope keep tensor empty emptyLike",
  "constructor shape dtype device ndim dim size numel data dataSync toArray item toString dispose isDisposed derive update",
  "itemAsync toArrayAsync toAsync",
  "manualSeed getRngState setRngState rand randn randLike randnLike randint randperm bernoulli multinomial",
  "uniform_ normal_ random_ bernoulli_",
  "parameter buffer init checkpoint isContiguous retainGrad toJSON setPrintoptions",
].flatMap((line) => line.split(" "));

const bareName = (name) => name.replace("nn.", "");

test("every public op has a case", () => {
  const functions = [...FUNCTIONS.keys()].map(bareName).filter((name) => /^[a-z]/.test(name));
  const methods = [];
  for (let level = Tensor.prototype; level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    methods.push(...Object.getOwnPropertyNames(level));
  }
  const covered = new Set([...NOT_OPS, ...[...families.values()].flat().map(({ name }) => bareName(name))]);
  const missing = [...functions, ...methods].filter(
    (name) => !covered.has(name) && !covered.has(name.replace(/_$/, "")),
  );
  assert.deepEqual([...new Set(missing)], []);
});
