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
  assert.equal(differences.length, 16);
  // JPEG leaves its rounding to the decoder. A canvas premultiplies, which at these alphas, 160 and up, costs a level.
  const isRounded = (name) => /\.jpg$|^rgba|alpha/.test(name);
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
