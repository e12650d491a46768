import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { tensor } from "lanewise";
import { saveImage, saveNpy } from "lanewise/io";
import { loadOnnx } from "lanewise/onnx";
import { floats, modelOf, node } from "../unit/onnx/support.js";
import { ROOT } from "./reference.js";

const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
after(() => rmSync(folder, { recursive: true }));

function quantize(line) {
  const args = [join(ROOT, "dist/node/cli.js"), "quantize", ...line.split(" ")];
  return spawnSync(process.execPath, args, { cwd: folder, encoding: "utf8" });
}

// y = a + b, one row at a time.
const ROW = ["float32", [1, 2]];
writeFileSync(
  join(folder, "sum.onnx"),
  modelOf({
    inputs: { a: ROW, b: ROW },
    constants: { identity: floats([2, 2], [1, 0, 0, 1]) },
    nodes: [node("Add", ["a", "b"], ["sum"]), node("MatMul", ["sum", "identity"], ["y"], {}, { name: "product" })],
  }),
);
mkdirSync(join(folder, "empty"));
await saveNpy(join(folder, "rows.npy"), tensor([1, 0, 50, 0], { shape: [2, 2] }));
await saveNpy(join(folder, "wide.npy"), tensor([1, 2, 3], { shape: [1, 3] }));

test("static calibration takes --samples rows, in batches of the model's size", async () => {
  // The range ends at the largest sum that was seen, and so clips 90 unless the second row was.
  for (const [samples, expected] of [
    [1, 2],
    [2, 90],
  ]) {
    const { status, stdout, stderr } = quantize(
      `sum.onnx out.onnx -m static -c a=rows.npy -c b=rows.npy --samples ${samples} --json`,
    );
    assert.equal(status, 0, stderr);
    const { layers, quantizedBytes } = JSON.parse(stdout);
    const bytes = readFileSync(join(folder, "out.onnx"));
    assert.deepEqual([layers.map(({ name }) => name), quantizedBytes], [["product"], bytes.length]);
    const half = tensor([[45, 0]]);
    const [[y]] = (await loadOnnx(bytes)).runSync({ a: half, b: half }).y.toArray();
    assert.ok(Math.abs(y - expected) < 0.4, `${y} is not ${expected}`);
  }
});

test("a folder of pictures calibrates with every class, whatever else lies there", async () => {
  const pixel = modelOf({
    inputs: { x: ["float32", [1, 1, 1, 1]] },
    constants: { one: floats([1, 1], [1]) },
    nodes: [node("MatMul", ["x", "one"], ["y"])],
  });
  writeFileSync(join(folder, "pixel.onnx"), pixel);
  for (const [name, level] of Object.entries({ "dark/1": 0.1, "dark/2": 0.1, "light/1": 1 })) {
    mkdirSync(join(folder, "photos", name, ".."), { recursive: true });
    await saveImage(join(folder, "photos", `${name}.png`), tensor([[level]]));
  }
  writeFileSync(join(folder, "photos/README.txt"), "Two classes");
  const { status, stderr } = quantize("pixel.onnx out.onnx -m static -c photos --samples 2");
  assert.equal(status, 0, stderr);
  const { y } = (await loadOnnx(join(folder, "out.onnx"))).runSync({ x: tensor([[[[0.9]]]]) });
  assert.ok(Math.abs(y.item() - 0.9) < 0.01, `${y.item()} was clipped`);
});

test("the model is not overwritten", () => {
  const before = readFileSync(join(folder, "sum.onnx"));
  assert.equal(quantize("sum.onnx ./sum.onnx").status, 2);
  assert.deepEqual(readFileSync(join(folder, "sum.onnx")), before);
});

test("the report lists each layer", () => {
  assert.match(quantize("sum.onnx out.onnx").stdout, /product +MatMul +16 B +12 B +0\.0%\n\nWrote out\.onnx/);
});

test("mistakes are named, and write nothing", () => {
  for (const [options, status, message] of [
    ["-m static", 2, /needs --calibration/],
    ["-m static -c a=rows.npy", 2, /no --calibration gives "b"/],
    ["-m static -c empty", 1, /calibration set is empty/],
    ["-m static -c a=wide.npy -c b=wide.npy", 1, /\[1, 3\].*calibration/],
    ["--exclude nothing", 1, /no such node/],
  ]) {
    const result = quantize(`sum.onnx never.onnx ${options}`);
    assert.match(result.stderr, message);
    assert.deepEqual([result.status, existsSync(join(folder, "never.onnx"))], [status, false]);
  }
});
