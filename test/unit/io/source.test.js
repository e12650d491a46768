import assert from "node:assert/strict";
import fs, { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { saveFile } from "../../../dist/io/save.js";
import { withSource } from "../../../dist/io/source.js";
import { rejectsWith, scratchFolder, serve, utf8 } from "./support.js";

const BYTES = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251);
const readAll = (source, options = {}) => withSource("load", source, options, (file) => file.read());
const readSibling = (source, name, options = {}) =>
  withSource("load", source, options, async (file) => (await file.sibling(name)).read());

test("every kind of source gives the same ranges, and progress that ends at the size", async (t) => {
  const path = join(scratchFolder(t), "a b#.bin");
  writeFileSync(path, BYTES);
  const url = await serve(t, (_, response) => response.end(BYTES));
  const zipped = await serve(t, (_, response) => response.setHeader("content-encoding", "gzip").end(gzipSync(BYTES)));
  const sources = [path, pathToFileURL(path), url, zipped, await fetch(url), new Blob([BYTES]), BYTES, BYTES.buffer];
  for (const source of sources) {
    const reports = [];
    await withSource("load", source, { onProgress: (report) => reports.push(report) }, async (file) => {
      assert.deepEqual(await file.read(70_001, 150_000), BYTES.slice(70_001, 220_001));
      assert.deepEqual(await file.read(), BYTES);
      await rejectsWith(file.read(299_999, 2), "FORMAT", /truncated.*300001.*has 300000 bytes/);
    });
    assert.deepEqual([reports.at(-1).loaded, reports.at(-1).total], [300_000, 300_000]);
  }
});

test("a source that is not the file is named for what it is", async (t) => {
  const folder = scratchFolder(t);
  const missing = await serve(t, (_, response) => response.writeHead(404).end());
  const broken = await serve(t, (_, response) =>
    response.writeHead(200, { "content-length": 99 }).write("abc", () => response.destroy()),
  );
  await rejectsWith(readAll(join(folder, "none")), "IO", /none: cannot be read: no such file/);
  await rejectsWith(readAll(folder), "IO", /is a folder/);
  await rejectsWith(readAll(`${missing}/m.onnx?token=secret`), "IO", /m\.onnx: the server answered HTTP 404/);
  await rejectsWith(readAll(broken), "IO", /broke off/);
  await rejectsWith(readAll(utf8("\n<!DOCTYPE html><p>")), "FORMAT", /HTML page/);
  await rejectsWith(readAll(utf8("version https://git-lfs.github.com/spec/v1\noid")), "FORMAT", /Git LFS/);
  await rejectsWith(readAll(42), "ARGUMENT", /expected a path/);
});

test("siblings are found beside a path or a URL, and never outside the folder", async (t) => {
  const folder = scratchFolder(t);
  const model = join(folder, "model");
  writeFileSync(model, "m");
  writeFileSync(join(folder, "w.data"), "weights");
  assert.deepEqual(await readSibling(model, "./w.data"), utf8("weights"));
  const url = await serve(t, (request, response) => response.end(request.url));
  assert.deepEqual(await readSibling(`${url}/a/model`, "b/%2e%2e/w?"), utf8("/a/b/%252e%252e/w%3F"));
  assert.deepEqual(await readSibling(BYTES, "./w", { siblings: { w: utf8("given") } }), utf8("given"));
  await rejectsWith(readSibling(BYTES, "w"), "IO", /needs the file "w"/);
  for (const name of ["../w.data", "a/../../w", "..\\w", join(folder, "w.data"), "C:\\w", `${url}/w`, ""]) {
    await rejectsWith(readSibling(model, name), "FORMAT", /not a file inside its own folder/);
  }
});

test("a signal stops a download that has stalled", async (t) => {
  const url = await serve(t, (_, response) => response.write("abc"));
  for (const source of [url, await fetch(url)]) {
    const controller = new AbortController();
    const onProgress = () => setImmediate(() => controller.abort());
    await assert.rejects(readAll(source, { signal: controller.signal, onProgress }), { name: "AbortError" });
  }
});

test("a save that fails keeps the old file and leaves nothing else", (t) => {
  const folder = scratchFolder(t);
  const path = join(folder, "file");
  saveFile("save", path, [utf8("ol"), utf8("d")]);
  function* failing() {
    yield utf8("new");
    throw new Error("no more");
  }
  assert.throws(() => saveFile("save", path, failing()), { code: "IO", message: /no more/ });
  assert.equal(readFileSync(path, "utf8"), "old");
  assert.deepEqual(readdirSync(folder), ["file"]);
  assert.throws(() => saveFile("save", join(folder, "none", "file"), []), { message: /folder .* does not exist/ });
});

test("a save goes through a link and keeps a private file private", { skip: process.platform === "win32" }, (t) => {
  const folder = scratchFolder(t);
  const [file, link] = [join(folder, "file"), join(folder, "link")];
  writeFileSync(file, "old");
  chmodSync(file, 0o600);
  symlinkSync(file, link);
  saveFile("save", link, [utf8("new")]);
  assert.equal(readFileSync(file, "utf8"), "new");
  assert.ok(lstatSync(link).isSymbolicLink());
  assert.equal(statSync(file).mode & 0o777, 0o600);
});

const systemError = (code) => Object.assign(new Error(code), { code });

test("a save succeeds where nothing can be synced, and fails where a sync loses bytes", (t) => {
  const path = join(scratchFolder(t), "file");
  let codes;
  t.mock.method(fs, "fsyncSync", (descriptor) => {
    const code = codes[fs.fstatSync(descriptor).isDirectory() ? "folder" : "file"];
    if (code) throw systemError(code);
  });
  for (codes of [{ folder: "EPERM" }, { file: "ENOTSUP", folder: "EINVAL" }]) saveFile("save", path, [utf8("old")]);
  codes = { file: "EIO" };
  assert.throws(() => saveFile("save", path, [utf8("new")]), { code: "IO" });
  assert.equal(readFileSync(path, "utf8"), "old");
});

test("on Windows, a save waits for a scanner to let go of the file", (t) => {
  const path = join(scratchFolder(t), "file");
  const { platform } = process;
  t.after(() => Object.defineProperty(process, "platform", { value: platform }));
  Object.defineProperty(process, "platform", { value: "win32" });
  const { mock } = t.mock.method(fs, "renameSync");
  for (const call of [0, 1]) {
    mock.mockImplementationOnce(() => {
      throw systemError("EPERM");
    }, call);
  }
  saveFile("save", path, [utf8("new")]);
  assert.equal(readFileSync(path, "utf8"), "new");
});

test("a piece over 2 GiB is saved in writes that Node accepts", (t) => {
  const { mock } = t.mock.method(fs, "writeFileSync", () => {});
  // Memory that is never touched costs nothing.
  saveFile("save", join(scratchFolder(t), "file"), [new Uint8Array(2 ** 31 + 8)]);
  const writes = mock.calls.map(({ arguments: [, bytes] }) => [bytes.byteOffset, bytes.length]);
  assert.deepEqual(writes.flat(), [0, 2 ** 30, 2 ** 30, 2 ** 30, 2 ** 31, 8]);
});

test("a download whose pieces have all arrived still gives the event loop its turns", async () => {
  const body = new ReadableStream({
    start(controller) {
      for (let i = 0; i < 4; i++) controller.enqueue(Uint8Array.of(i));
      controller.close();
    },
  });
  let turns = 0;
  const seen = [];
  const onProgress = () => {
    seen.push(turns);
    setImmediate(() => turns++);
    for (const end = performance.now() + 10; performance.now() < end; );
  };
  await readAll(new Response(body), { onProgress });
  assert.deepEqual(seen.slice(0, 4), [0, 1, 2, 3]);
});
