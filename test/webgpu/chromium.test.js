// A second driver: SwiftShader, in Chromium. Its compiler is slow, so it gets a sample of the op table.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { buildSync } from "esbuild";
import { launchChromium, serve } from "../browser/support.js";
import { relativeError } from "../models/distance.js";
import { ROOT } from "../models/reference.js";
import { expectedFile, keyOf, loadFamilies, mapInputs } from "../unit/ops/case.js";
import { assertResults } from "../unit/ops/harness.js";

/** An op for each kind of shader. */
const SAMPLE =
  `cumsum sort argmax mean logSoftmax indexSelect scatterAdd matmul cat nn.conv2d nn.convTranspose2d nn.maxPool2d
  nn.interpolate nn.layerNorm nn.scaledDotProductAttention nn.crossEntropy`.split(/\s+/);

const entryPoints = [join(ROOT, "test/webgpu/page.js")];
const [{ text }] = buildSync({ entryPoints, bundle: true, format: "esm", write: false }).outputFiles;
const server = await serve(ROOT);
const browser = await launchChromium(["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]);
after(() => Promise.all([browser.close(), server.close()]));
const page = await browser.newPage();
const complaints = [];
page.on("console", (message) => complaints.push(message.text()));
await page.route("**/bundle.js", (route) => route.fulfill({ body: text, contentType: "text/javascript" }));
await page.route("**/blank", (route) => route.fulfill({ body: "<!doctype html>", contentType: "text/html" }));
await page.goto(`${server.url}/blank`);

const inPage = (name, argument) =>
  page.evaluate(
    async ([name, argument]) => {
      const exported = (await import("/bundle.js"))[name];
      return typeof exported === "function" ? exported(argument) : exported;
    },
    [name, argument],
  );

test("SwiftShader is taken only if software is allowed", async () => {
  assert.match((await inPage("refusal")).message, /computes in software/);
  assert.match(await inPage("adapter"), /swiftshader/i);
});

test("NaN, infinities, large arguments and 64-bit integers come out as on the CPU", async () => {
  assert.deepEqual(await inPage("special"), []);
});

const families = await loadFamilies();
for (const name of SAMPLE) {
  test(`${name} agrees with PyTorch`, async () => {
    const isPlain = (opCase) => opCase.name === name && !opCase.run;
    const [family, cases] = [...families].find(([, each]) => each.some(isPlain));
    const opCase = cases.find(isPlain);
    const expected = JSON.parse(readFileSync(expectedFile(family), "utf8"))[keyOf(opCase)];
    const args = mapInputs(opCase.args, (input, place) => ({ $tensor: { ...input, elements: input.elements(place) } }));
    const { outputs, gradients } = await inPage("evaluate", { name, args, hasGradients: "gradients" in expected });
    const readable = (list) => list.map(({ data, ...type }) => ({ ...type, dataSync: () => data }));
    assertResults({ outputs: readable(outputs), gradients: readable(gradients) }, expected, name);
  });
}

test("an ONNX model gives the CPU's results, and the browser has no complaint", async () => {
  const [onGpu, onCpu] = await inPage("classify", `${server.url}/examples/data/fashion-mnist/model.onnx`);
  assert.ok(relativeError(onGpu.data, onCpu.data) < 1e-5);
  assert.deepEqual(complaints, []);
});
