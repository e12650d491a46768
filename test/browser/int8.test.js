// Chromium's relaxed dot is neither Node's nor the same on every processor.
import assert from "node:assert/strict";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { ROOT } from "../models/reference.js";
import { modelOf, node } from "../unit/onnx/support.js";
import { CODE_RANGES } from "../unit/quant/support.js";
import { launchChromium } from "./support.js";

const [ROWS, DEPTH, COLUMNS] = [5, 1027, 17];

const ENTRY = `
  import { tensor } from "lanewise";
  import { loadOnnx } from "lanewise/onnx";
  globalThis.multiply = async ([model, shape, codes, dtype]) =>
    (await loadOnnx(Uint8Array.from(model))).runSync({ a: tensor(codes, { shape, dtype }) }).y.toArray().flat();`;

test("products of the extreme codes are exact in Chromium", async (t) => {
  const browser = await launchChromium();
  t.after(() => browser.close());
  const page = await browser.newPage();
  const bundle = buildSync({ stdin: { contents: ENTRY, resolveDir: ROOT }, bundle: true, format: "esm", write: false });
  await page.addScriptTag({ content: bundle.outputFiles[0].text, type: "module" });
  await page.waitForFunction(() => globalThis.multiply);

  const extremes = Object.entries(CODE_RANGES).flatMap(([dtype, codes]) => codes.map((code) => ({ dtype, code })));
  // How far the rows lie apart decides whether sums stay in 16 bits, are widened at each step, or need the wide dot.
  for (const apart of [0, 3, 25, 60]) {
    for (const [a, b] of extremes.flatMap((left) => extremes.map((right) => [left, right]))) {
      const model = modelOf({
        inputs: { a: [a.dtype, [ROWS, DEPTH]] },
        constants: { b: [b.dtype, [DEPTH, COLUMNS], Array(DEPTH * COLUMNS).fill(b.code)] },
        nodes: [node("MatMulInteger", ["a", "b"], ["y"])],
      });
      const rows = Array.from({ length: ROWS }, (_, row) => a.code + (a.code > 0 ? -apart : apart) * row);
      const job = [[...model], [ROWS, DEPTH], rows.flatMap((code) => Array(DEPTH).fill(code)), a.dtype];
      const sums = await page.evaluate((sent) => globalThis.multiply(sent), job);
      const expected = rows.flatMap((code) => Array(COLUMNS).fill(DEPTH * code * b.code + 0));
      assert.deepEqual(sums, expected, `${rows} times ${b.code}`);
    }
  }
});
