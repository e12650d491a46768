// Chromium's relaxed dot is neither Node's nor the same on every processor.
import assert from "node:assert/strict";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { ROOT } from "../models/reference.js";
import { modelOf, node } from "../unit/onnx/support.js";
import { CODE_RANGES } from "../unit/quant/support.js";
import { launchChromium } from "./support.js";

const [ROWS, DEPTH, COLUMNS] = [5, 1027, 9];

const ENTRY = `
  import { full } from "lanewise";
  import { loadOnnx } from "lanewise/onnx";
  globalThis.multiply = async ([model, shape, code, dtype]) =>
    (await loadOnnx(Uint8Array.from(model))).runSync({ a: full(shape, code, { dtype }) }).y.toArray().flat();`;

test("products of the extreme codes are exact in Chromium", async (t) => {
  const browser = await launchChromium();
  t.after(() => browser.close());
  const page = await browser.newPage();
  const bundle = buildSync({ stdin: { contents: ENTRY, resolveDir: ROOT }, bundle: true, format: "esm", write: false });
  await page.addScriptTag({ content: bundle.outputFiles[0].text, type: "module" });
  await page.waitForFunction(() => globalThis.multiply);

  const extremes = Object.entries(CODE_RANGES).flatMap(([dtype, codes]) => codes.map((code) => ({ dtype, code })));
  // With few extreme weights among middling ones, the saturating dot is chosen where there is one.
  for (const extremeDepth of [DEPTH, 40]) {
    for (const [a, b] of extremes.flatMap((left) => extremes.map((right) => [left, right]))) {
      const middling = b.dtype === "uint8" ? 130 : 2;
      const weights = Array(DEPTH * COLUMNS)
        .fill(middling)
        .fill(b.code, 0, extremeDepth * COLUMNS);
      const model = modelOf({
        inputs: { a: [a.dtype, [ROWS, DEPTH]] },
        constants: { b: [b.dtype, [DEPTH, COLUMNS], weights] },
        nodes: [node("MatMulInteger", ["a", "b"], ["y"])],
      });
      const sums = await page.evaluate((job) => globalThis.multiply(job), [[...model], [ROWS, DEPTH], a.code, a.dtype]);
      const expected = a.code * (extremeDepth * b.code + (DEPTH - extremeDepth) * middling) + 0;
      assert.deepEqual(sums, Array(ROWS * COLUMNS).fill(expected), `${a.code} times ${b.code}`);
    }
  }
});
