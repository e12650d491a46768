// Real models in Chromium, on threads.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { buildSync } from "esbuild";
import { modelFolder, ROOT } from "../models/reference.js";
import { ISOLATION, launchChromium, serve } from "./support.js";

buildSync({
  entryPoints: [join(ROOT, "test/browser/page.js")],
  outdir: join(ROOT, "test/browser/generated"),
  bundle: true,
  format: "esm",
});
const server = await serve(ROOT, ISOLATION);
const browser = await launchChromium();
after(() => Promise.all([browser.close(), server.close()]));

/** Calls a function of page.js in a new page, which is told that it has `cores`. Also says how many workers it started. */
async function inPage(name, argument, cores = 4) {
  const page = await browser.newPage();
  await page.addInitScript((value) => Object.defineProperty(navigator, "hardwareConcurrency", { value }), cores);
  let workers = 0;
  page.on("worker", () => workers++);
  await page.goto(`${server.url}/test/browser/page.html`);
  const result = await page.evaluate(([name, argument]) => globalThis.checks[name](argument), [name, argument]);
  await page.close();
  return { ...result, workers };
}

test("the threads are running when init resolves, so synchronous code has them", async () => {
  assert.deepEqual(await inPage("startOnly", 3), { started: 2, workers: 2 });
});

test("a page starts no more threads than it has cores", async () => {
  assert.deepEqual(await inPage("startOnly", 8, 2), { started: 1, workers: 1 });
});

for (const [script, name, caseName] of [
  ["vision_models", "resnet18", "photo"],
  ["text_models", "minilm", "padded"],
]) {
  test(`${name} agrees with onnxruntime, with the same bits on 1, 2 and 3 threads`, async () => {
    modelFolder(script, name);
    const digests = new Set();
    for (const threads of [1, 2, 3]) {
      const { info, error, digest, workers } = await inPage("runCase", { name, caseName, threads });
      assert.deepEqual([info.kernels, info.threads, workers], ["relaxed-simd", threads, threads - 1]);
      assert.ok(error <= 1e-3, `off by ${error} of the largest output`);
      digests.add(digest);
    }
    assert.equal(digests.size, 1);
  });
}

test("the page's timers keep firing during a run, and one of them can abort it", async () => {
  modelFolder("vision_models", "resnet18");
  const { ticks, abortedWith, leakedBytes, errorAfterwards } = await inPage("interruptRun", "resnet18");
  assert.ok(ticks >= 3, `${ticks} timers fired`);
  assert.equal(abortedWith, "AbortError");
  assert.equal(leakedBytes, 0);
  assert.ok(errorAfterwards <= 1e-3);
});
