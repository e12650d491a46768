// The demo, built and served as `npm run demo` does it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { build, preview } from "../../demo/node_modules/vite/dist/node/index.js";
import { ROOT } from "../models/reference.js";
import { create, modelOf, node } from "../unit/onnx/support.js";
import { launchChromium } from "./support.js";

const MARKUP = "<img src=x onerror=alert(1)>";

const options = { root: join(ROOT, "demo"), logLevel: "error", preview: { host: "127.0.0.1", port: 0 } };
await build(options);
const server = await preview(options);
const browser = await launchChromium();
after(() => Promise.all([browser.close(), server.close()]));

const page = await browser.newPage({ viewport: { width: 375, height: 700 } });
page.setDefaultTimeout(120_000);
await page.goto(server.resolvedUrls.local[0]);

/** Waits for a section's job to end, and returns the section's text. */
async function outcomeOf(id) {
  await page.locator(`#${id} .stop`).waitFor({ state: "hidden" });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, "it overflows a phone");
  return page.innerText(`#${id}`);
}

async function press(name, id) {
  await page.getByRole("button", { name, exact: true }).press("Enter");
  return outcomeOf(id);
}

async function choose(files) {
  const chosen = Object.entries(files).map(([name, bytes]) => ({ name, mimeType: "", buffer: Buffer.from(bytes) }));
  await page.setInputFiles("#model [type=file]", chosen);
  return outcomeOf("model");
}

test("it shows a model's inputs, latency and profile, at the sizes asked for", async () => {
  assert.match(
    await press("Try the sample CNN", "model"),
    /images\s+float32 \[batch, 1, 28, 28\].*Latency\s+[\d.]+ ms.*conv/s,
  );
  await page.getByLabel("batch").fill("7");
  assert.match(await press("Run again", "model"), /\[7, ?1, ?28, ?28\]/);
});

test("it takes external data, names what is missing, and keeps names as text", async () => {
  const externalData = [{ key: "location", value: "weights.bin" }];
  const model = modelOf({
    inputs: { [MARKUP]: ["float32", [MARKUP, 2]] },
    constants: { w: create("tensor", { dataType: 1, dims: [2], dataLocation: 1, externalData }) },
    nodes: [{ ...node("MatMul", [MARKUP, "w"], ["y"]), name: MARKUP }],
  });
  const assertOnlyText = async (text, times) => {
    assert.ok(text.split(MARKUP).length > times, text);
    assert.equal(await page.locator("img").count(), 0);
  };

  const withoutWeights = await choose({ [`${MARKUP}.onnx`]: model });
  assert.match(withoutWeights, /needs the file "weights.bin"/);
  await assertOnlyText(withoutWeights, 1);

  const whole = await choose({ [`${MARKUP}.onnx`]: model, "weights.bin": new Float32Array([1, 2]).buffer });
  assert.match(whole, /Latency/);
  // The file, the input, its size, that size's field and the node.
  await assertOnlyText(whole, 5);

  assert.match(await choose({ "cat.jpg": readFileSync(join(ROOT, "examples/data/cat.jpg")) }), /cat.jpg.*it is a JPEG/);
});

test("it trains the CNN, with a loss curve and sample predictions", async () => {
  const text = await press("Train", "training");
  assert.ok(Number(text.match(/Test accuracy\s+([\d.]+)%/)?.[1]) > 80, text);
  assert.equal((await page.getAttribute("#training polyline", "points")).split(" ").length, 360);
  assert.equal(await page.locator("#training canvas").count(), 24);
});

test("it charts the kernels, and can be stopped", async () => {
  assert.equal((await press("Measure", "kernels")).match(/\d (GFLOP|GB)\/s/g).length, 10);
  await page.getByRole("button", { name: "Measure" }).click();
  assert.match(await press("Stop", "kernels"), /Stopped/);
});
