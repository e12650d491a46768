// Downloads and Cache Storage in Chromium, against a hub on the loopback interface.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { ROOT } from "../models/reference.js";
import { safetensorsOf, startHub } from "../support/hub.js";
import { launchChromium } from "./support.js";

const COUNT = 1_000_000;
const [ONES, TWOS] = [1, 2].map((value) => safetensorsOf(new Float32Array(COUNT).fill(value)));
const FILE = "hf:owner/name/model.safetensors";

/** As the workers that add headers for cross-origin isolation do. */
const REWRAPPING_WORKER = `
  onactivate = (event) => event.waitUntil(clients.claim());
  onfetch = (event) => event.respondWith(fetch(event.request).then((answer) => new Response(answer.body, answer)));`;

const browser = await launchChromium();
after(() => browser.close());

async function startSite(t) {
  const zipped = gzipSync(ONES);
  const routes = {
    "/": [{ "content-type": "text/html" }, '<script src="/lanewise.js"></script>'],
    "/lanewise.js": [{}, readFileSync(join(ROOT, "dist/lanewise.min.js"))],
    "/worker.js": [{ "content-type": "text/javascript" }, REWRAPPING_WORKER],
    "/zipped": [
      { "content-encoding": "gzip", "content-length": zipped.length, "access-control-allow-origin": "*" },
      zipped,
    ],
  };
  const server = createServer(({ url }, response) => response.writeHead(200, routes[url]?.[0]).end(routes[url]?.[1]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A page with an empty cache, whose requests for the Hub go to the stand-in. */
async function setUp(t) {
  const hub = await startHub({ "model.safetensors": ONES });
  t.after(hub.close);
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.exposeFunction("onProgress", hub.onProgress);
  await page.addInitScript((hubUrl) => {
    const { fetch } = globalThis;
    globalThis.fetch = (url, settings) => fetch(String(url).replace("https://huggingface.co", hubUrl), settings);
  }, hub.url);
  await page.goto(await startSite(t));
  const mean = (source = FILE, options = {}) =>
    page.evaluate(
      ([source, options]) =>
        globalThis.lanewise.io.loadSafetensors(source, { ...options, onProgress: globalThis.onProgress }).then(
          ({ w }) => w.mean().item(),
          (error) => error.message,
        ),
      [source, options],
    );
  return { hub, page, mean, list: () => page.evaluate(() => globalThis.lanewise.io.listCache()) };
}

test("after a reload a cached file is not downloaded again, loads offline, and is replaced when it changes", async (t) => {
  const { hub, page, mean, list } = await setUp(t);
  assert.equal(await mean(), 1);
  await page.reload();
  assert.equal(await mean(), 1);
  assert.equal(hub.sentBytes(), ONES.length);

  hub.files["model.safetensors"] = TWOS;
  await page.context().setOffline(true);
  assert.equal(await mean(), 1);
  await page.context().setOffline(false);
  assert.equal(await mean(), 2);

  const kept = [{ name: FILE, size: TWOS.length, partial: false }];
  assert.deepEqual(await list(), kept);
  assert.deepEqual(await page.evaluate(() => globalThis.lanewise.io.clearCache("hf:owner/name")), kept);
  assert.deepEqual(await list(), []);
});

test("a download that breaks is resumed, and one that stops is not kept", async (t) => {
  const { hub, page, mean, list } = await setUp(t);
  hub.stallAt = 100_000;
  assert.deepEqual(await page.evaluate((file) => globalThis.lanewise.io.loadSafetensorsMetadata(file), FILE), {});
  assert.deepEqual(await list(), []);
  Object.assign(hub, { stallAt: undefined, cuts: [1_000_000] });
  assert.equal(await mean(), 1);
  assert.equal(hub.downloads.at(-1).headers.range, "bytes=1000000-");
  await page.context().setOffline(true);
  assert.equal(await mean(), 1);
});

test("a gated repository says so, and its token does not reach the CDN", async (t) => {
  const { hub, mean } = await setUp(t);
  assert.match(await mean("hf:owner/gated"), /is gated/);
  assert.equal(await mean("hf:owner/gated", { headers: { Authorization: "Bearer secret" } }), 1);
  assert.equal(hub.downloads[0].headers.authorization, undefined);
});

test("a store that is full or denied still loads the file, and says so", async (t) => {
  const { page, mean, list } = await setUp(t);
  const warnings = [];
  page.on("console", (message) => message.type() === "warning" && warnings.push(message.text()));
  const devTools = await page.context().newCDPSession(page);
  await devTools.send("Storage.overrideQuotaForOrigin", { origin: new URL(page.url()).origin, quotaSize: 100_000 });
  assert.equal(await mean(), 1);
  assert.deepEqual(await list(), []);
  await page.evaluate(() => {
    caches.open = () => Promise.reject(new DOMException("Denied", "SecurityError"));
  });
  assert.equal(await mean(), 1);
  assert.match(warnings.join("\n"), /^.*cannot be cached: .*quota.*\n.*cannot be cached: Denied$/i);
});

test("a compressed file that a service worker wrapped anew is read whole", async (t) => {
  const { page, mean } = await setUp(t);
  await page.evaluate(async () => {
    const controlled = new Promise((resolve) => navigator.serviceWorker.addEventListener("controllerchange", resolve));
    await Promise.all([navigator.serviceWorker.register("/worker.js"), controlled]);
  });
  assert.equal(await mean(`${await startSite(t)}/zipped`), 1);
});
