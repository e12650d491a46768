// Downloads and the cache, against a hub on the loopback interface.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { clearCache, listCache, loadNpy, loadSafetensors, loadSafetensorsMetadata } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";
import { JointProgress } from "../../../dist/io/joint-progress.js";
import { withSource } from "../../../dist/io/source.js";
import { safetensorsOf, startHub } from "../../support/hub.js";
import { rejectsWith, scratchFolder, serve, utf8, vector } from "./support.js";

const BYTES = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251);
const OTHER = BYTES.map((byte) => byte + 1);
const FILE = "hf:owner/name/file.bin";
const CLI = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));

const read = (source, options = {}) => withSource("load", source, options, (file) => file.read());
const lanewise = (...args) => promisify(execFile)(process.execPath, [CLI, ...args]);

/** A hub that `hf:` leads to, and an empty cache. */
async function setUp(t, files = { "file.bin": BYTES }) {
  const hub = await startHub(files);
  t.after(hub.close);
  const folder = scratchFolder(t);
  Object.assign(process.env, { HF_ENDPOINT: `${hub.url}/`, HF_TOKEN: "", LANEWISE_CACHE: folder });
  return Object.assign(hub, { folder });
}

test("an hf: address names a revision and a path, and a repository its usual file", async (t) => {
  const hub = await setUp(t, { "a b/c#.bin": BYTES, "model.safetensors": safetensorsOf([1, 2]) });
  assert.deepEqual(await read("hf:owner/name@refs/pr/3/a b/c#.bin"), BYTES);
  assert.equal(hub.requests[0].url, "/owner/name/resolve/refs%2Fpr%2F3/a%20b/c%23.bin");
  assert.deepEqual((await loadSafetensors("hf:owner/name")).w.toArray(), [1, 2]);
  await rejectsWith(loadSafetensors("hf:owner/name/a b"), "IO", /a b: is a folder with no model.safetensors or/);
  for (const address of ["hf:name", "hf://owner/name", "hf:owner/name/../x", "hf:owner/name@/x"]) {
    await rejectsWith(read(address), "ARGUMENT", /expected hf:OWNER\/NAME/);
  }
});

test("a folder on disk or on a server gives its usual file", async (t) => {
  const hub = await setUp(t, { "model.safetensors": safetensorsOf([3]) });
  writeFileSync(join(hub.folder, "model.safetensors"), safetensorsOf([4]));
  assert.deepEqual((await loadSafetensors(`${hub.url}/owner/name/resolve/main/`)).w.toArray(), [3]);
  assert.deepEqual((await loadSafetensors(hub.folder)).w.toArray(), [4]);
});

test("a gated or missing repository, revision or file is named for what it is", async (t) => {
  await setUp(t);
  await rejectsWith(loadSafetensors("hf:owner/gated"), "IO", /is gated.*HF_TOKEN/);
  await rejectsWith(loadSafetensors("hf:owner/none"), "IO", /no such repository, or it needs a token/);
  await rejectsWith(loadSafetensors("hf:owner/name@none"), "IO", /no such revision/);
  await rejectsWith(loadNpy("hf:owner/name/x.npy"), "IO", /^loadNpy: hf:owner\/name\/x.npy: there is no such file/);
  assert.deepEqual(await listCache(), []);
});

test("a token and headers go to their own origin and to no other", async (t) => {
  const hub = await setUp(t);
  process.env.HF_TOKEN = "secret\n";
  const elsewhere = [];
  const other = await serve(t, ({ headers }, response) => response.end(String(elsewhere.push(headers))));
  const options = { headers: { "x-key": "key" }, siblings: { w: `${other}/w` } };
  await withSource("load", "hf:owner/gated/file.bin", options, (file) => file.sibling("w"));
  await read(other);
  const redirector = await serve(t, (_, response) => response.writeHead(302, { location: `${other}/m` }).end());
  await withSource("load", await fetch(redirector), { headers: options.headers }, (file) => file.sibling("w"));

  assert.deepEqual([hub.requests[0].headers.authorization, hub.requests[0].headers["x-key"]], ["Bearer secret", "key"]);
  const others = [...hub.downloads.map(({ headers }) => headers), ...elsewhere];
  assert.equal(others.length, 5);
  assert.doesNotMatch(JSON.stringify(others), /secret|x-key/);
  await rejectsWith(read(FILE, { headers: { a: "se\ncret" } }), "ARGUMENT", /^load: headers.* valid in HTTP$/);
});

test("a cached file is not downloaded again, loads offline, and is replaced when it changes", async (t) => {
  const hub = await setUp(t);
  for (let load = 0; load < 2; load++) assert.deepEqual(await read(FILE), BYTES);
  assert.equal(hub.sentBytes(), BYTES.length);
  hub.files["file.bin"] = OTHER;
  assert.deepEqual(await read(FILE), OTHER);
  const failures = [
    (response) => response.destroy(),
    (response) => response.writeHead(503).end(),
    (response) => response.writeHead(200, { "content-type": "text/html" }).end("<html>Sign in"),
  ];
  for (hub.answer of failures) assert.deepEqual(await read(FILE), OTHER);
  await rejectsWith(read(FILE, { cache: false }), "FORMAT", /HTML page/);
  hub.answer = undefined;
  delete hub.files["file.bin"];
  await rejectsWith(read(FILE), "IO", /no such file/);
  assert.equal(readdirSync(hub.folder).length, 1);
});

test("a URL is cached only on request, by its whole address, and its query is not stored", async (t) => {
  const { folder } = await setUp(t);
  const url = await serve(t, ({ method, url }, response) =>
    response.writeHead(method === "GET" ? 200 : 403, { etag: '"1"' }).end(url.endsWith("1") ? BYTES : OTHER),
  );
  await read(`${url}/m`);
  assert.deepEqual(await listCache(), []);
  for (let load = 0; load < 2; load++) {
    assert.deepEqual(await read(`${url}/m?secret=1`, { cache: true }), BYTES);
    assert.deepEqual(await read(`${url}/m?secret=2`, { cache: true }), OTHER);
  }
  for (const name of readdirSync(folder)) assert.ok(!readFileSync(join(folder, name)).includes("secret"));
  assert.equal((await clearCache(`${url}/m`)).length, 2);
});

test("a file with no version is downloaded again whenever the server answers", async (t) => {
  await setUp(t);
  const answers = [BYTES, OTHER];
  const url = await serve(t, ({ method }, response) =>
    answers.length === 0 ? response.destroy() : response.end(method === "GET" ? answers.shift() : undefined),
  );
  for (const expected of [BYTES, OTHER, OTHER]) assert.deepEqual(await read(url, { cache: true }), expected);
});

test("a download that breaks goes on from where it was, or starts again", async (t) => {
  const hub = await setUp(t);
  for (const sequential of [false, true]) {
    hub.cuts = [70_000, 70_000, 70_000, 70_000];
    assert.deepEqual(await read(FILE, { cache: false, sequential, onProgress: hub.onProgress }), BYTES);
  }
  assert.equal(hub.sentBytes(), 2 * BYTES.length);
  for (const lack of [{ hasRanges: false }, { hasVersions: false }]) {
    Object.assign(hub, lack, { cuts: [70_000, 200_000] });
    assert.deepEqual(await read(FILE, { cache: false, sequential: true, onProgress: hub.onProgress }), BYTES);
  }
});

test("two versions of a file are never joined", async (t) => {
  const hub = await setUp(t);
  for (hub.hasVersions of [true, false]) {
    Object.assign(hub, { cuts: [70_000], files: { "file.bin": BYTES } });
    const onProgress = (progress) => {
      hub.files["file.bin"] = OTHER;
      hub.onProgress(progress);
    };
    await rejectsWith(read(FILE, { onProgress }), "IO", /broke off.*the file changed/);
    assert.deepEqual(await read(FILE), OTHER);
    assert.deepEqual(await clearCache(), [{ name: FILE, size: 300_000, partial: false }]);
  }
});

test("what a killed process downloaded is never taken for the file, and the next one goes on from it", async (t) => {
  const npy = new Uint8Array(readFileSync(vector("version1.npy")));
  const hub = await setUp(t, { "x.npy": npy });
  hub.stallAt = 100;
  const child = execFile(process.execPath, [CLI, "inspect", "hf:owner/name/x.npy"]);
  t.after(() => child.kill("SIGKILL"));
  while ((await listCache())[0]?.size !== 100) {
    assert.equal(child.exitCode, null);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  child.kill("SIGKILL");
  await once(child, "exit");
  assert.deepEqual(await listCache(), [{ name: "hf:owner/name/x.npy", size: 100, partial: true }]);

  hub.answer = (response) => response.destroy();
  await rejectsWith(read("hf:owner/name/x.npy"), "IO", /cannot be fetched/);
  Object.assign(hub, { answer: undefined, stallAt: undefined });
  assert.deepEqual(await read("hf:owner/name/x.npy"), npy);
  assert.equal(hub.downloads.at(-1).headers.range, "bytes=100-");
  assert.deepEqual(await listCache(), [{ name: "hf:owner/name/x.npy", size: npy.length, partial: false }]);
});

test("loads of one file that overlap in any order each get it, and leave it cached once", async (t) => {
  const large = Uint8Array.from({ length: 3_000_000 }, (_, i) => i % 253);
  const hub = await setUp(t, { "file.bin": large });
  const around = (inner) =>
    withSource("load", FILE, { sequential: true }, async (file) => {
      const head = await file.read(0, 500_000);
      await inner();
      assert.ok(Buffer.concat([head, await file.read(500_000)]).equals(large));
    });
  await around(() => Promise.all([around(() => read(FILE)), around(() => {})]));
  hub.answer = (response) => response.destroy();
  assert.deepEqual(await read(FILE), large);
  assert.equal(readdirSync(hub.folder).length, 1);
});

test("a cached file that was cut short is fetched again", async (t) => {
  const { folder } = await setUp(t);
  for (const length of [1000, 3]) {
    await read(FILE);
    truncateSync(join(folder, readdirSync(folder)[0]), length);
    assert.deepEqual(await read(FILE), BYTES);
  }
});

test("a header is read before the weights arrive, and what a reader skips is still cached", async (t) => {
  const hub = await setUp(t, { "w.safetensors": safetensorsOf(Array(50_000).fill(1)), "file.bin": BYTES });
  hub.stallAt = 1000;
  assert.deepEqual(await loadSafetensorsMetadata("hf:owner/name/w.safetensors"), {});
  hub.stallAt = undefined;
  await withSource("load", FILE, { sequential: true }, (file) => file.read(0, 10));
  assert.deepEqual(
    (await listCache()).map(({ partial }) => partial),
    [false, true],
  );
});

test("offline, a file that the server lacks differs from one that was never asked for", async (t) => {
  const hub = await setUp(t);
  const optional = (name) => withSource("load", FILE, {}, async (file) => (await file.optionalSibling(name))?.size);
  assert.equal(await optional("absent"), undefined);
  hub.answer = (response) => response.destroy();
  assert.equal(await optional("absent"), undefined);
  await rejectsWith(optional("unknown"), "IO", /cannot be fetched/);
  hub.answer = undefined;
  hub.files.absent = utf8("now here");
  assert.equal(await optional("absent"), 8);
});

test("the progress of several files is one figure", async (t) => {
  await setUp(t, { "file.bin": BYTES, second: OTHER });
  for (let load = 0; load < 2; load++) {
    const reports = [];
    const progress = new JointProgress(({ loaded, total }) => reports.push([loaded, total]));
    await withSource("load", FILE, { sequential: true, onProgress: progress.report }, async (file) => {
      const files = [file, await file.sibling("second")];
      progress.expect(files);
      for (const each of files) await each.read(1000);
      progress.finish();
    });
    assert.ok(reports.every(([loaded], i) => i === 0 || loaded >= reports[i - 1][0]));
    assert.deepEqual(reports.at(-1), [600_000, 600_000]);
  }
});

test("a store that is denied or full still loads the file, and says so", async (t) => {
  const { folder } = await setUp(t);
  const warn = t.mock.method(console, "warn", () => {});
  writeFileSync(join(folder, "a file"), "");
  process.env.LANEWISE_CACHE = join(folder, "a file", "cache");
  assert.deepEqual(await read(FILE), BYTES);

  process.env.LANEWISE_CACHE = join(folder, "full");
  const handle = await process.getBuiltinModule("node:fs").promises.open(join(folder, "a file"));
  await handle.close();
  const write = t.mock.method(Object.getPrototypeOf(handle), "write");
  write.mock.mockImplementationOnce(() => Promise.reject(new Error("no space left")), 2);
  assert.deepEqual(await read(FILE), BYTES);
  assert.deepEqual(readdirSync(process.env.LANEWISE_CACHE), []);
  assert.deepEqual(
    warn.mock.calls.map((call) => /file\.bin: cannot be cached: (ENOTDIR|no space)/.exec(call.arguments[0])[1]),
    ["ENOTDIR", "no space"],
  );
});

test("the cache is listed and cleared by file, by repository or whole, and other files are left", async (t) => {
  const { folder } = await setUp(t, { a: BYTES, ab: BYTES });
  mkdirSync(join(folder, "mine"));
  for (const name of ["name/a", "name/ab", "name@v1/a"]) await read(`hf:owner/${name}`);
  const names = (files) => files.map(({ name }) => name);
  assert.deepEqual(names(await clearCache("hf:owner/name@main/a")), ["hf:owner/name/a"]);
  assert.deepEqual(names(await clearCache("hf:owner/name")), ["hf:owner/name/ab"]);
  await rejectsWith(clearCache(""), "ARGUMENT", /expected a URL or an hf: address/);
  assert.match((await lanewise("cache", "--clear-all")).stdout, /300.0 kB +hf:owner\/name@v1\/a\n1 file deleted/);
  assert.deepEqual(readdirSync(folder), ["mine"]);
});

test("the command takes hf:, --no-cache and --http-header", async (t) => {
  const hub = await setUp(t, { "model.safetensors": safetensorsOf([1, 2]) });
  const { stdout } = await lanewise(
    "inspect",
    "hf:owner/gated",
    "--no-cache",
    "--http-header",
    "Authorization: Bearer secret",
  );
  assert.match(stdout, /w +float32\[2\]/);
  assert.deepEqual(readdirSync(hub.folder), []);
});

test("a sibling of a signed URL gets its query, or goes without if that is refused", async (t) => {
  const allowed = ["/a/m?sig=1", "/a/signed?sig=1", "/a/public"];
  const url = await serve(t, (request, response) =>
    response.writeHead(allowed.includes(request.url) ? 200 : 403).end(request.url),
  );
  const sibling = (source, name) => withSource("load", source, {}, async (file) => (await file.sibling(name)).read());
  for (const source of [() => `${url}/a/m?sig=1`, () => fetch(`${url}/a/m?sig=1`)]) {
    assert.deepEqual(await sibling(await source(), "signed"), utf8("/a/signed?sig=1"));
    assert.deepEqual(await sibling(await source(), "public"), utf8("/a/public"));
    await rejectsWith(sibling(await source(), "none"), "IO", /a\/none: the server answered HTTP 403/);
  }
});

test("behind a hub's redirect, a sibling is asked of the hub", async (t) => {
  const hub = await setUp(t, { "onnx/m": BYTES, "onnx/w": OTHER });
  const url = `${hub.url}/owner/name/resolve/main/onnx/m`;
  const sibling = (source) => withSource("load", source, {}, async (file) => (await file.sibling("w")).read());
  for (const source of [`${url}?download=true`, "hf:owner/name/onnx/m"]) assert.deepEqual(await sibling(source), OTHER);
  await rejectsWith(sibling(await fetch(url)), "IO", /but the Response was redirected; load it by path or URL/);
});

test("a Response that was wrapped anew, with the length of its compressed body, is read whole", async () => {
  const file = safetensorsOf(Array(1000).fill(7));
  const headers = { "content-length": gzipSync(file).length };
  assert.equal((await loadSafetensors(new Response(file, { headers }))).w.sum().item(), 7000);
});

test("loadOnnx finds a repository's model, with headers, and again when the network stops answering", async (t) => {
  const model = readFileSync(new URL("../../../examples/data/fashion-mnist/model.onnx", import.meta.url));
  const hub = await setUp(t, { "onnx/model.onnx": model });
  const load = async () =>
    (await loadOnnx("hf:owner/gated", { headers: { Authorization: "Bearer secret" } })).dispose();
  await load();
  hub.answer = () => {};
  const { setTimeout } = globalThis;
  t.mock.method(globalThis, "setTimeout", (run, delay, ...rest) =>
    setTimeout(run, delay === 5000 ? 20 : delay, ...rest),
  );
  await load();
  assert.equal(hub.sentBytes(), model.length);
});
