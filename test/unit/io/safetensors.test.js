import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createDevice, tensor } from "lanewise";
import * as io from "lanewise/io";
import { Embedding, Linear, Sequential } from "lanewise/nn";
import { elementBytes } from "../../../dist/io/tensors.js";
import { patternedBytes, rejectsCleanly, rejectsWith, scratchFolder, serve, utf8, vector } from "./support.js";

function file(header, data) {
  const json = utf8(typeof header === "string" ? header : JSON.stringify(header));
  return Uint8Array.of(json.length & 0xff, json.length >> 8, 0, 0, 0, 0, 0, 0, ...json, ...data);
}

const u8 = (start, end) => ({ dtype: "U8", shape: [end - start], data_offsets: [start, end] });

test("Python's file loads bit for bit in every dtype, and survives a round trip", async () => {
  const theirs = await io.loadSafetensors(vector("dtypes.safetensors"));
  const metadata = await io.loadSafetensorsMetadata(vector("dtypes.safetensors"));
  const encoded = io.encodeSafetensors(theirs, { metadata });
  assert.deepEqual(await io.loadSafetensorsMetadata(encoded), { format: "pt" });
  for (const tensors of [theirs, await io.loadSafetensors(encoded)]) {
    assert.equal(Object.keys(tensors).length, 13);
    for (const [dtype, loaded] of Object.entries(tensors)) {
      assert.deepEqual([loaded.dtype, loaded.shape], [dtype, [2, 3]]);
      assert.deepEqual(elementBytes("test", loaded), patternedBytes(dtype), dtype);
    }
  }
});

test("data may start at any byte", async () => {
  const header = JSON.stringify({ x: { dtype: "BF16", shape: [2], data_offsets: [0, 4] } });
  for (let padding = 0; padding < 4; padding++) {
    const { x } = await io.loadSafetensors(file(header + " ".repeat(padding), [0x80, 0x3f, 0x00, 0xc0]));
    assert.deepEqual(x.toArray(), [1, -2]);
  }
});

test("a view is saved as its elements, and an empty tensor as none", async () => {
  const tensors = {
    empty: tensor([], { shape: [0, 2] }),
    view: tensor([1, 2, 3, 4], { shape: [2, 2] }).transpose(0, 1),
  };
  const { empty, view } = await io.loadSafetensors(io.encodeSafetensors(tensors));
  assert.deepEqual(
    [empty.shape, view.toArray().flat()],
    [
      [0, 2],
      [1, 3, 2, 4],
    ],
  );
});

test("__proto__ is just a name", async () => {
  const loaded = await io.loadSafetensors(file(`{"__proto__":${JSON.stringify(u8(0, 1))}}`, [7]));
  const again = [await io.loadSafetensors(io.encodeSafetensors(loaded)), await io.loadNpz(io.encodeNpz(loaded))];
  for (const record of [loaded, ...again]) {
    assert.equal(Object.getPrototypeOf(record), Object.prototype);
    assert.deepEqual(
      Object.entries(record).map(([name, x]) => [name, x.toArray()]),
      [["__proto__", [7]]],
    );
  }
});

test("a header that lies is refused with the cause", async () => {
  const cases = [
    [file({ a: u8(0, 2), b: u8(1, 3) }, [1, 2, 3]), "FORMAT", /"a" and "b" overlap/],
    [file({ a: u8(0, 1), b: u8(2, 3) }, [1, 2, 3]), "FORMAT", /no tensor holds the bytes before "b"/],
    [file({ a: u8(0, 1) }, [1, 2]), "FORMAT", /accounts for/],
    [file({ a: u8(0, 1), b: u8(1, 1e9) }, [1, 2]), "FORMAT", /truncated: "b" should end/],
    [file({ a: { ...u8(0, 2), shape: [3] } }, [1, 2]), "FORMAT", /3 bytes, but its offsets span 2/],
    [file({ a: { ...u8(0, 1), shape: [-1, -1] } }, [1]), "FORMAT", /has the shape \[-1, -1\]/],
    [file({ a: { ...u8(0, 1), shape: Array(17).fill(1) } }, [1]), "LIMIT", /17 dimensions/],
    [file({ a: { ...u8(0, 1), dtype: "F8_E4M3" } }, [1]), "UNSUPPORTED", /F8_E4M3/],
    [file({ a: null }, []), "FORMAT", /"a" is not a tensor/],
    [file({ __metadata__: { n: 1 } }, []), "FORMAT", /only strings/],
    [file("{oops", []), "FORMAT", /not valid JSON/],
    [file("{}", []).with(2, 9), "FORMAT", /truncated: the header/],
    [utf8('{"architectures": []}'), "FORMAT", /no weight_map/],
    [utf8("version https://git-lfs.github.com/spec/v1\n"), "FORMAT", /Git LFS pointer/],
    [Uint8Array.of(0x80, 2, 0x8a, 10), "FORMAT", /Python pickle/],
  ];
  for (const [bytes, code, message] of cases) await rejectsCleanly(() => io.loadSafetensors(bytes), code, message);
});

test("an index loads its shards, and must agree with them", async (t) => {
  const folder = scratchFolder(t);
  const index = join(folder, "model.safetensors.index.json");
  await io.saveSafetensors(join(folder, "one"), { a: tensor([1]), b: tensor([2]) });
  await io.saveSafetensors(join(folder, "two"), { c: tensor([3]) });
  const load = (shards) => {
    writeFileSync(index, JSON.stringify({ metadata: { total_size: 12 }, weight_map: shards }));
    return io.loadSafetensors(index);
  };
  const { a, b, c } = await load({ a: "one", c: "two", b: "one" });
  assert.deepEqual([a.item(), b.item(), c.item()], [1, 2, 3]);
  await rejectsCleanly(() => load({ a: "one", b: "one", d: "one" }), "FORMAT", /"one" lacks "d"/);
  await rejectsCleanly(() => load({ a: "one" }), "FORMAT", /"one" holds "b"/);
  await rejectsCleanly(() => load({ c: "two", d: "three" }), "IO", /three: cannot be read/);
  await rejectsCleanly(() => load({ c: "../two" }), "FORMAT", /not a file inside its own folder/);
});

test("a download reaches the device before it ends", async (t) => {
  const device = await createDevice({ threads: 1 });
  const bytes = io.encodeSafetensors({ a: tensor(new Float32Array(1 << 18).fill(1)), b: tensor([2]) });
  const url = await serve(t, (_, response) => {
    response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, -1));
    const poll = setInterval(() => device.memory().liveBytes >= 1 << 20 && response.end(bytes.subarray(-1)), 5);
    response.on("close", () => clearInterval(poll));
  });
  const reports = [];
  const options = { device, onProgress: (report) => reports.push(report), signal: AbortSignal.timeout(20_000) };
  const { a, b } = await io.loadSafetensors(url, options);
  assert.deepEqual([a.dataSync().every((x) => x === 1), b.item()], [true, 2]);
  assert.deepEqual(reports.at(-1), { file: `${url}/`, loaded: bytes.length, total: bytes.length });
  device.dispose();
});

test("a download that breaks off, an HTTP error and a full device leak nothing", async (t) => {
  const bytes = io.encodeSafetensors({ a: tensor(new Float32Array(1 << 16)), b: tensor(new Float32Array(1 << 21)) });
  const url = await serve(t, (request, response) => {
    if (request.url === "/missing") return response.writeHead(404).end();
    response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, -1), () => response.destroy());
  });
  await rejectsCleanly(() => io.loadSafetensors(url), "IO", /broke off/);
  await rejectsCleanly(() => io.loadSafetensors(`${url}/missing`), "IO", /HTTP 404/);

  const device = await createDevice({ threads: 1, maxMemory: 4 << 20 });
  const before = device.memory().liveBytes;
  await rejectsWith(io.loadSafetensors(bytes, { device }), "OUT_OF_MEMORY", /./);
  assert.equal(device.memory().liveBytes, before);
  device.dispose();
});

test("a file from save_model, which stores a tied weight once, loads into a module that ties it too", async () => {
  const state = await io.loadSafetensors(vector("tied.safetensors"));
  const [embedding, head] = [new Embedding(3, 2), new Linear(2, 3, { bias: false })];
  const model = new Sequential(embedding, head);
  assert.throws(() => model.loadStateDict(state), { message: /missing.*1\.weight/ });
  head.weight = embedding.weight;
  assert.deepEqual(model.loadStateDict(state), { missingKeys: [], unexpectedKeys: [] });
  // Row 1 is [2, 3], against the rows [0, 1], [2, 3] and [4, 5].
  assert.deepEqual(model.forward(tensor([1], { dtype: "int64" })).toArray(), [[3, 13, 23]]);
});
