import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { buildSync } from "esbuild";
import { ISOLATION, launchChromium, serve } from "../browser/support.js";
import { ROOT } from "../models/reference.js";
import { writePage } from "../package/project.js";
import { startHub } from "../support/hub.js";
import { CASES } from "./cases.js";
import { REFERENCE, scaling, writeFiles } from "./files.js";

const { folder } = writeFiles();
buildSync({ entryPoints: [join(ROOT, "test/background/page.js")], bundle: true, minify: true, outdir: folder });
writePage(join(folder, "app"), '<script src="/page.js"></script>');
const server = await serve(folder, ISOLATION);
const flags = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--js-flags=--expose-gc"];
const browser = await launchChromium(flags);
after(() => Promise.all([browser.close(), server.close()]));

const page = await browser.newPage();
const uncaught = [];
page.on("pageerror", (error) => uncaught.push(error.message));
// Playwright's own list misses a thread that blocks before it can attach.
const devTools = await browser.newBrowserCDPSession();
await page.exposeFunction("countTargets", async () => {
  const { targetInfos } = await devTools.send("Target.getTargets");
  return targetInfos.filter(({ type }) => type === "worker").length;
});
await page.goto(`${server.url}/app/index.html`);

for (const [name, { expected }] of Object.entries(CASES)) {
  test(`${name}; no worker is left`, { timeout: 120_000 }, async () => {
    const seen = await page.evaluate((request) => globalThis.runCase(...request), [name, REFERENCE]);
    assert.deepEqual([...seen, uncaught.splice(0)], [expected, 0, []]);
  });
}

test("after a reload a cached model is not downloaded again, loads offline, and is replaced when it changes", async (t) => {
  const hub = await startHub({ "model.onnx": scaling(2) });
  t.after(hub.close);
  const factor = () =>
    page.evaluate(async (url) => {
      const options = { cache: true, headers: new Headers({ authorization: "Bearer secret" }) };
      const model = await globalThis.background.loadOnnx(url, options);
      const { y } = await model.run({ x: { data: [1], shape: [1] } });
      await model.dispose();
      return y.data[0];
    }, `${hub.url}/owner/gated/resolve/main/model.onnx`);
  assert.equal(await factor(), 2);
  await page.reload();
  assert.equal(await factor(), 2);
  assert.equal(hub.sentBytes(), scaling(2).length);

  hub.files["model.onnx"] = scaling(3);
  assert.equal(await factor(), 3);
  hub.close();
  await page.context().setOffline(true);
  t.after(() => page.context().setOffline(false));
  assert.equal(await factor(), 3);
});

test("an uncaught error in the worker rejects its run", async () => {
  const started = page.waitForEvent("worker");
  await page.evaluate(async () => {
    globalThis.model = await globalThis.background.loadOnnx("models/squaring.onnx", { threads: 1 });
  });
  const running = page.evaluate(() =>
    globalThis.model
      .run({ turns: { data: [2 ** 40], shape: [] }, x: { data: [1], shape: [1, 1] } })
      .catch(({ code, message }) => `${code} ${message}`),
  );
  await (await started).evaluate(() => void setTimeout(() => reportError(new Error("boom"))));
  assert.match(await running, /^DEVICE run: the model's worker died: .*boom/);
});
