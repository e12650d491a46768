import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { tensor } from "lanewise";
import * as io from "lanewise/io";
import { rejectsCleanly, scratchFolder, utf8, vector } from "./support.js";

function assertPixelsClose(actual, expected, levels, name) {
  assert.deepEqual([actual.dtype, actual.shape], ["uint8", expected.shape], name);
  const wanted = expected.dataSync();
  assert.ok(
    actual.dataSync().every((level, i) => Math.abs(level - wanted[i]) <= levels),
    name,
  );
}

test("images of every format, mode and EXIF orientation, read as Pillow reads them", async () => {
  const cases = Object.entries(await io.loadNpz(vector("pixels.npz")));
  assert.equal(cases.length, 19);
  for (const [key, expected] of cases) {
    const [mode, name] = key.split(" ");
    // JPEG and AVIF leave some rounding to the decoder.
    assertPixelsClose(await io.loadImage(vector(name), { mode }), expected, /\.(jpg|avif)$/.test(name) ? 1 : 0, key);
  }
});

test("a saved PNG keeps every pixel, and the path chooses JPEG", async (t) => {
  const folder = scratchFolder(t);
  for (const mode of ["gray", "rgb", "rgba"]) {
    const image = await io.loadImage(vector("rgba.png"), { mode });
    assertPixelsClose(await io.loadImage(await io.encodeImage(image), { mode }), image, 0, mode);
  }
  const gray = await io.loadImage(vector("gray.png"), { mode: "gray" });
  await io.saveImage(join(folder, "a.JPG"), gray, { quality: 100 });
  assert.equal(readFileSync(join(folder, "a.JPG")).readUint16BE(), 0xffd8);
  assertPixelsClose(await io.loadImage(join(folder, "a.JPG"), { mode: "gray" }), gray, 2, "jpeg");
  await assert.rejects(io.saveImage(join(folder, "a.bmp"), gray), { code: "ARGUMENT" });
});

test("ImageData converts both ways", () => {
  const pixels = { width: 2, height: 1, data: Uint8ClampedArray.of(1, 2, 3, 255, 4, 5, 6, 255) };
  const image = io.fromImageData(pixels);
  assert.deepEqual(image.toArray(), [[[1, 4]], [[2, 5]], [[3, 6]]]);
  assert.deepEqual(io.toImageData(image).data, pixels.data);
  assert.deepEqual([...io.toImageData(tensor([[0.2, 7]])).data], [51, 51, 51, 255, 255, 255, 255, 255]);
  assert.throws(() => io.toImageData(tensor(new Uint8Array(12), { shape: [2, 2, 3] })), { code: "SHAPE" });
  assert.throws(() => io.fromImageData({ ...pixels, width: 3 }), { code: "SHAPE" });
});

test("a truncated, foreign or enormous image is refused", async () => {
  for (const name of ["rgb.png", "exif1.jpg", "rgb.webp", "rgb.avif"]) {
    const bytes = readFileSync(vector(name));
    for (const cut of [bytes.subarray(0, 30), bytes.subarray(0, -30)]) {
      await rejectsCleanly(() => io.loadImage(cut), "FORMAT", /truncated or damaged/);
    }
  }
  await rejectsCleanly(() => io.loadImage(utf8("<svg/>")), "FORMAT", /not a JPEG, PNG/);

  const enormous = readFileSync(vector("gray.jpg"));
  const frameHeader = enormous.indexOf(Uint8Array.of(0xff, 0xc0));
  enormous.fill(0x40, frameHeader + 5, frameHeader + 9);
  await rejectsCleanly(() => io.loadImage(enormous), "LIMIT", /16448 × 16448/);
});
