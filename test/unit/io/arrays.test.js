import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { createDevice, defaultDevice, tensor } from "lanewise";
import * as io from "lanewise/io";
import { elementBytes } from "../../../dist/io/tensors.js";
import { patternedBytes, rejectsCleanly, rejectsWith, scratchFolder, utf8, vector } from "./support.js";

const bytesOf = (name) => new Uint8Array(readFileSync(vector(name)));

function npy(descr, shape, data, fortran = "False") {
  const header = `{'descr': ${descr}, 'fortran_order': ${fortran}, 'shape': ${shape}, }\n`;
  return Uint8Array.of(0x93, ...utf8("NUMPY"), 1, 0, header.length, 0, ...utf8(header), ...data);
}

function assertPatterned(arrays) {
  assert.equal(Object.keys(arrays).length, 12);
  for (const [dtype, array] of Object.entries(arrays)) {
    assert.deepEqual([array.dtype, array.shape], [dtype, [2, 3]]);
    assert.deepEqual(elementBytes("test", array), patternedBytes(dtype), dtype);
  }
}

test("NumPy's archives load bit for bit in every dtype, order and endianness, and survive a round trip", async () => {
  for (const name of ["stored.npz", "big-endian-fortran.npz"]) {
    const arrays = await io.loadNpz(vector(name));
    assertPatterned(arrays);
    for (const compress of [false, true]) assertPatterned(await io.loadNpz(io.encodeNpz(arrays, { compress })));
  }
});

test("a Zip64 archive loads, with a scalar and an empty array", async () => {
  const { scalar, empty } = await io.loadNpz(vector("zip64.npz"));
  assert.deepEqual([scalar.shape, scalar.item(), empty.shape], [[], 2.5, [0, 3]]);
});

test("npy versions 1 to 3 load, and a saved file has the bytes that NumPy writes", async (t) => {
  const path = join(scratchFolder(t), "x.npy");
  for (const major of [1, 2, 3]) {
    await io.saveNpy(path, await io.loadNpy(vector(`version${major}.npy`)));
    assert.deepEqual(readFileSync(path), readFileSync(vector("version1.npy")));
  }
});

test("npy elements have the values that the format gives them", async () => {
  const load = async (...file) => (await io.loadNpy(npy(...file))).toArray();
  assert.deepEqual((await load("'|u1'", "(2, 3)", [1, 4, 2, 5, 3, 6], "True")).flat(), [1, 2, 3, 4, 5, 6]);
  assert.deepEqual(await load("'>f4'", "(1L,)", [0x3f, 0x80, 0, 0]), [1]);
  assert.deepEqual(elementBytes("test", await io.loadNpy(npy("'|b1'", "(2,)", [0, 255]))), Uint8Array.of(0, 1));
});

test("IDX is big-endian, plain or gzipped", async () => {
  const file = Uint8Array.of(0, 0, 0x0b, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 0xff, 0xfe);
  const array = await io.loadIdx(file);
  assert.deepEqual([array.dtype, array.toArray()], ["int16", [[258, -2]]]);
  assert.deepEqual(io.encodeIdx(array), file);
  for (const zipped of [gzipSync(file), io.encodeIdx(array, { compress: true })]) {
    assert.deepEqual((await io.loadIdx(zipped)).toArray(), [[258, -2]]);
  }
});

test("arrays larger than a chunk keep every element", async () => {
  const data = Int32Array.from({ length: 1_200_001 }, (_, i) => i >> 4);
  const array = tensor(data);
  const loads = [
    await io.loadNpy(io.encodeNpy(array)),
    await io.loadIdx(gzipSync(io.encodeIdx(array), { level: 1 })),
    (await io.loadNpz(io.encodeNpz({ array }))).array,
    (await io.loadNpz(zipSync({ "array.npy": io.encodeNpy(array) }, { level: 1 }))).array,
  ];
  for (const loaded of loads) assert.deepEqual(loaded.dataSync(), data);
});

test("a file cut at any byte is a FORMAT error, and leaks nothing", async () => {
  const pair = { a: tensor([1, 2]), b: tensor([3]) };
  const files = [
    [io.loadNpy, io.encodeNpy(pair.a)],
    [io.loadIdx, io.encodeIdx(pair.a)],
    [io.loadIdx, io.encodeIdx(pair.a, { compress: true })],
    [io.loadNpz, io.encodeNpz(pair, { compress: true })],
    [io.loadSafetensors, io.encodeSafetensors(pair)],
  ];
  for (const [load, bytes] of files) {
    for (let length = 0; length < bytes.length; length++) {
      await rejectsCleanly(() => load(bytes.subarray(0, length)), "FORMAT", length < 9 ? /./ : /truncated/);
    }
  }
});

test("an archive with any one byte changed gives the same arrays or a LanewiseError", async () => {
  for (const compress of [false, true]) {
    const bytes = io.encodeNpz({ a: tensor([1, 2]) }, { compress });
    for (let at = 0; at < bytes.length; at++) {
      const result = await io.loadNpz(bytes.with(at, bytes[at] ^ 0x55)).catch((error) => error);
      if (result instanceof Error) assert.equal(result.name, "LanewiseError", result.stack);
      else assert.deepEqual(Object.values(result)[0].toArray(), [1, 2], `byte ${at}`);
    }
  }
});

test("what cannot be loaded is named", async () => {
  const cases = [
    [io.loadNpy, bytesOf("pickled.npy"), "UNSUPPORTED", /pickled Python objects/],
    [io.loadNpy, npy("'<c8'", "(0,)", []), "UNSUPPORTED", /complex numbers/],
    [io.loadNpy, npy("[('a', '<f4')]", "(0,)", []), "UNSUPPORTED", /records/],
    [io.loadNpy, npy("'<f4'", "(-1,)", []), "FORMAT", /no valid shape/],
    [io.loadNpy, npy("'|u1'", "(1,)", [1, 2]), "FORMAT", /the file has more/],
    [io.loadNpy, bytesOf("stored.npz"), "FORMAT", /not an npy file: it is a zip archive/],
    [
      io.loadNpz,
      zipSync({ "a.npy": bytesOf("version1.npy"), "b.npy": bytesOf("pickled.npy") }),
      "UNSUPPORTED",
      /"b.npy".*pickled/,
    ],
    [io.loadNpz, zipSync({ "model/data.pkl": utf8("x") }), "UNSUPPORTED", /PyTorch.*safetensors/],
    [io.loadIdx, gzipSync("some text"), "FORMAT", /not a gzipped IDX file/],
  ];
  for (const [load, bytes, code, message] of cases) await rejectsCleanly(() => load(bytes), code, message);
  assert.throws(() => io.encodeNpy(tensor([1], { dtype: "bfloat16" })), { code: "DTYPE" });
  assert.throws(() => io.encodeNpz({ a: [1] }), { code: "ARGUMENT", message: /"a" must be a tensor/ });
});

test("input past a limit is refused before memory is taken", async () => {
  const device = await createDevice({ threads: 1 });
  const zeros = tensor(new Uint8Array(100_000));
  const small = { device, maxInflatedBytes: 99_999 };
  const peak = device.memory().peakBytes;
  await rejectsWith(io.loadNpy(npy("'<f4'", "(500000000,)", [0]), { device }), "FORMAT", /truncated/);
  await rejectsWith(io.loadNpy(npy("'<f4'", "(65536, 65536)", []), { device }), "LIMIT", /2\^31/);
  await rejectsWith(io.loadNpy(npy("'<f4'", `(${"1,".repeat(17)})`, []), { device }), "LIMIT", /17 dimensions/);
  await rejectsWith(io.loadIdx(gzipSync(Uint8Array.of(0, 0, 8, 1, 9, 0, 0, 0)), { device }), "FORMAT", /claims/);
  await rejectsWith(io.loadIdx(io.encodeIdx(zeros, { compress: true }), small), "LIMIT", /maxInflatedBytes/);
  await rejectsWith(io.loadNpz(io.encodeNpz({ zeros }, { compress: true }), small), "LIMIT", /maxInflatedBytes/);
  assert.equal(device.memory().peakBytes, peak);
  device.dispose();
});

test("a signal stops the inflating of an archive with its own reason", async () => {
  const bytes = io.encodeNpz({ a: tensor([1]), b: tensor([2]) }, { compress: true });
  const controller = new AbortController();
  const before = defaultDevice().memory().liveBytes;
  const loading = io.loadNpz(bytes, { signal: controller.signal, onProgress: () => controller.abort() });
  await assert.rejects(loading, { name: "AbortError" });
  assert.ok(defaultDevice().memory().liveBytes <= before);
});
