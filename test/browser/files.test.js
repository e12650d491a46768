// Files in Chromium, which has its own image codecs and inflater, and no disk.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ROOT } from "../models/reference.js";
import { launchChromium, serve } from "./support.js";

const server = await serve(ROOT);
const browser = await launchChromium();
after(() => Promise.all([browser.close(), server.close()]));

const page = await browser.newPage();
const address = `${server.url}/test/unit/io/vectors/index.html`;
await page.route(address, (route) =>
  route.fulfill({ contentType: "text/html", body: `<script src="/dist/lanewise.min.js"></script>` }),
);
await page.goto(address);

test("images, in every mode and EXIF orientation, read as Pillow reads them", async () => {
  const differences = await page.evaluate(async () => {
    const { io } = globalThis.lanewise;
    const cases = Object.entries(await io.loadNpz("pixels.npz")).map(async ([key, expected]) => {
      const [mode, name] = key.split(" ");
      const image = await io.loadImage(name, { mode });
      return [name, image.to("int32").sub(expected).abs().amax().item()];
    });
    return Promise.all(cases);
  });
  assert.equal(differences.length, 19);
  // JPEG and AVIF leave rounding to the decoder. A canvas premultiplies, which at alphas from 160 up costs a level.
  const isRounded = (name) => /\.(jpg|avif)$|^rgba|alpha/.test(name);
  assert.deepEqual(
    differences.filter(([name, levels]) => levels > (isRounded(name) ? 1 : 0)),
    [],
  );
});

test("an image survives PNG and ImageData, and a table and a checkpoint survive a Blob", async () => {
  const results = await page.evaluate(async () => {
    const { io, nn, tensor } = globalThis.lanewise;
    const image = tensor([1, 2, 3, 4, 5, 6], { dtype: "uint8", shape: [3, 1, 2] });
    const [saved, restored] = [new nn.Linear(1, 1), new nn.Linear(1, 1)];
    saved.loadStateDict({ weight: tensor([[7]]), bias: tensor([8]) });
    await io.loadCheckpoint(new Blob([io.encodeCheckpoint({ model: saved })]), { model: restored });
    return [
      (await io.loadImage(await io.encodeImage(image))).flatten().toArray(),
      io.fromImageData(io.toImageData(image)).flatten().toArray(),
      (await io.loadCsv(new Blob(["a;b\r\n1,5;−2\r\n"]))).features.toArray(),
      restored.forward(tensor([1])).item(),
    ];
  });
  assert.deepEqual(results, [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 6], [[1.5, -2]], 15]);
});

test("a missing file, a damaged image and a path to save to are errors", async () => {
  const codes = await page.evaluate(async () => {
    const { io, zeros } = globalThis.lanewise;
    const cut = (await (await fetch("rgb.png")).arrayBuffer()).slice(0, 40);
    const attempts = [io.loadNpy("none.npy"), io.loadImage(cut), io.saveNpy("x.npy", zeros([1]))];
    return (await Promise.allSettled(attempts)).map(({ reason }) => reason?.code);
  });
  assert.deepEqual(codes, ["IO", "FORMAT", "UNSUPPORTED"]);
});

test("a canvas, an image, a video and a bitmap give their pixels", async () => {
  const results = await page.evaluate(async () => {
    const { io } = globalThis.lanewise;
    const canvas = Object.assign(document.createElement("canvas"), { width: 4, height: 2 });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "rgb(10 20 30)" });
    const video = Object.assign(document.createElement("video"), { muted: true, srcObject: canvas.captureStream() });
    const drawing = setInterval(() => context.fillRect(0, 0, 4, 2), 10);
    await video.play();
    clearInterval(drawing);
    context.fillRect(0, 0, 4, 2);
    const offscreen = new OffscreenCanvas(4, 2);
    offscreen.getContext("2d").drawImage(canvas, 0, 0);
    const bitmap = await createImageBitmap(canvas);
    // It has not loaded yet, and is shown at another size.
    const image = Object.assign(new Image(50, 50), { src: canvas.toDataURL() });
    const frame = new VideoFrame(canvas, { timestamp: 0 });
    const loads = [image, canvas, offscreen, video, bitmap, bitmap, frame].map((source) => io.loadImage(source));
    context.clearRect(0, 0, 4, 2);
    const turned = await io.loadImage(Object.assign(new Image(), { src: "exif6.jpg" }));
    const pixels = (await Promise.all(loads)).map((each) => [each.shape, each.toArray().map((plane) => plane[1][3])]);
    return {
      pixels,
      isUpright:
        turned
          .sub(await io.loadImage("exif6.jpg"))
          .amax()
          .item() === 0,
    };
  });
  const expected = [
    [3, 2, 4],
    [10, 20, 30],
  ];
  assert.deepEqual(results, { pixels: Array(7).fill(expected), isUpright: true });
});

test("an element with no pixels to give says why", async (t) => {
  const other = await serve(ROOT);
  t.after(other.close);
  // Chromium lets a page that the test itself supplied reach no other local origin.
  await page.route(`${other.url}/**`, (route) => route.fulfill({ path: `${ROOT}/test/unit/io/vectors/rgb.png` }));
  const messages = await page.evaluate(async (foreign) => {
    const closed = await createImageBitmap(new ImageData(1, 1));
    closed.close();
    const images = ["none.png", foreign].map((src) => Object.assign(new Image(), { src }));
    const sources = [...images, document.createElement("video"), closed];
    return Promise.all(
      sources.map((source) => globalThis.lanewise.io.loadImage(source).catch((error) => error.message)),
    );
  }, `${other.url}/rgb.png`);
  [/could not load/, /another origin; set crossOrigin/, /no frame yet/, /empty or closed/].forEach((expected, i) => {
    assert.match(messages[i], expected);
  });
});
