import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { tensor, zeros } from "lanewise";
import * as io from "lanewise/io";
import sharp from "sharp";
import { vector } from "../unit/io/support.js";
import { floats, integers, modelOf, node } from "../unit/onnx/support.js";

const MAIN = fileURLToPath(new URL("../../dist/node/cli.js", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
after(() => rmSync(folder, { recursive: true }));

function lanewise(line, ...more) {
  const args = [...line.split(" ").filter(Boolean), ...more];
  return spawnSync(process.execPath, [MAIN, ...args], { cwd: folder, encoding: "utf8" });
}

function output(line, ...more) {
  const { status, stdout, stderr } = lanewise(line, ...more);
  assert.equal(status, 0, stderr);
  return stdout;
}

const json = (line, ...more) => JSON.parse(output(line, ...more, "--json"));

const ROWS = ["float32", ["batch", 2]];
const AWKWARD_NAME = "../\u001b[2Jsum";
const red = tensor([255, 51, 0], { dtype: "uint8", shape: [3, 1, 1] }).expand([3, 6, 9]);
const FILES = {
  "add.onnx": modelOf({
    inputs: { a: ROWS, b: ROWS },
    nodes: [node("Add", ["a", "b"], [AWKWARD_NAME])],
    outputs: [AWKWARD_NAME],
  }),
  "scale.onnx": modelOf({
    inputs: { x: ROWS },
    constants: { w: floats([2], [10, 100]) },
    nodes: [node("Mul", ["x", "w"], ["y"])],
  }),
  // Its scores are the mean of each colour.
  "colours.onnx": modelOf({
    inputs: { pixels: ["float32", ["batch", 3, 4, 4]] },
    constants: { axes: integers(2, 3) },
    nodes: [node("ReduceMean", ["pixels", "axes"], ["y"], { keepdims: 0 })],
  }),
  "novel.onnx": modelOf({ inputs: { x: ROWS }, nodes: [node("Frobnicate", ["x"], ["y"])] }),
  "complex.onnx": modelOf({ inputs: { x: ["complex64", [1]] }, nodes: [node("Identity", ["x"], ["y"])] }),
  "steps.onnx": modelOf({
    inputs: { x: ROWS },
    nodes: [{ ...node("Neg", ["x"], ["negated"]), name: "first" }, node("Relu", ["negated"], ["y"])],
    outputs: [["y", ...ROWS]],
  }),
  "photo.tiff": await sharp(await io.encodeImage(red))
    .tiff()
    .toBuffer(),
  "x.npy": io.encodeNpy(tensor([[1, 2]], { dtype: "float64" })),
  "x.idx.gz": io.encodeIdx(tensor([[1, 2]]), { compress: true }),
  "x.safetensors": io.encodeSafetensors({ x: tensor([1, 2]), other: zeros([5]) }),
  "ab.npz": io.encodeNpz({ a: tensor([[1, 2]]), b: tensor([[30, 40]]) }),
  "wide.npy": io.encodeNpy(zeros([1, 3])),
  "table.csv": "width;height;kind\r\n1,0;2;oak\r\n3,5;4;ash\r\n",
  "red.png": await io.encodeImage(red),
  "labels.txt": "\ufeffred\r\ngreen\r\nblue\r\n",
  "config.json": JSON.stringify({ id2label: { 2: "blue", 0: "red", 1: "green" } }),
  "commented.json": '// colours\n["red",\n"green", "blue"]',
  "empty.txt": "",
  "page.onnx": "<!DOCTYPE html><p>Sign in",
};
for (const [name, content] of Object.entries(FILES)) writeFileSync(join(folder, name), content);

test("--help lists the commands, and each one's options", () => {
  const commands = [...output("--help").matchAll(/^ {2}(\w+) /gm)].map(([, name]) => name);
  assert.deepEqual(commands.toSorted(), ["bench", "cache", "chat", "inspect", "ops", "quantize", "run"]);
  assert.match(output("run --help"), /Usage: lanewise run MODEL.*--input.*--json.*Examples:/s);
  const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8"));
  assert.equal(output("--version"), `${version}\n`);
});

test("run takes every format of array, and a table", () => {
  for (const file of ["x.npy", "x.idx.gz", "x.safetensors"]) {
    assert.deepEqual(json(`run scale.onnx -i x=${file}`).outputs, [
      { name: "y", dtype: "float32", shape: [1, 2], values: [10, 200] },
    ]);
  }
  assert.match(
    output("run scale.onnx --input table.csv --ignore kind"),
    /y {2}float32\[2, 2\] {2}\[10, 200, 35, 400\]/,
  );
});

test("an output's name stays text, and its file stays in the folder", async () => {
  const printed = output("run add.onnx --input ab.npz --output results/new");
  assert.ok(printed.includes("../\\u001b[2Jsum") && !printed.includes("\u001b"));
  assert.deepEqual(readdirSync(join(folder, "results/new")), ["2Jsum.npy"]);
  assert.deepEqual((await io.loadNpy(join(folder, "results/new/2Jsum.npy"))).toArray(), [[31, 42]]);
});

test("an image and labels give the best classes", () => {
  // The softmax of [1, 0.2, 0].
  assert.match(
    output("run colours.onnx -i red.png -l labels.txt --mean 0 --std 1 --top 2"),
    /\n {2}55.0% {2}red\n {2}24.7% {2}green\n$/,
  );
  const { outputs, classes } = json("run colours.onnx -i red.png -l config.json");
  assert.deepEqual(
    classes[0].map(({ label }) => label),
    ["red", "green", "blue"],
  );
  const imagenet = [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225];
  assert.ok(imagenet.every((value, i) => Math.abs(outputs[0].values[i] - value) < 1e-5));
});

test("inspect describes every kind of file", () => {
  const { inputs, parameters, operators, unsupported } = json("inspect scale.onnx");
  assert.deepEqual([inputs[0].shape, parameters, operators, unsupported], [["batch", 2], 2, { Mul: 1 }, []]);
  assert.match(output("inspect novel.onnx"), /Cannot be loaded: .*not supported: Frobnicate/);
  assert.match(output("inspect complex.onnx"), /Cannot be loaded: .*complex64/);
  assert.deepEqual(json("inspect table.csv").textColumns, ["kind"]);
  assert.match(output("inspect ab.npz"), /npz: 2 tensors, 4 elements, 16 B\n {2}a {2}float32\[1, 2\]/);
  assert.deepEqual(json("inspect red.png"), { format: "png", width: 9, height: 6 });
  const { rows, columns, classes } = json("inspect table.csv --label Kind");
  assert.deepEqual([rows, columns[0], classes], [2, { name: "width", min: 1, mean: 2.25, max: 3.5 }, ["ash", "oak"]]);
  assert.match(
    output("inspect", fileURLToPath(vector("checkpoint-v1.safetensors"))),
    /^Checkpoint, version 1: model, optimizer.*model.weight.*note +café/s,
  );
});

test("inspect --values names every place to cut a model", () => {
  assert.match(output("inspect steps.onnx --values"), /\n {2}negated +Neg +first\n {2}y +float32\[batch, 2\] +Relu\n/);
  assert.deepEqual(json("inspect steps.onnx --values").values[0], { name: "negated", operator: "Neg", node: "first" });
});

test("bench makes up the inputs that it is not given", () => {
  const { device, inputs, runs, milliseconds } = json("bench add.onnx --dim batch=7 --runs 3 --threads 1");
  assert.deepEqual(
    [device.threads, runs, inputs.map(({ shape }) => shape)],
    [
      1,
      3,
      [
        [7, 2],
        [7, 2],
      ],
    ],
  );
  assert.ok(milliseconds.min > 0 && milliseconds.min <= milliseconds.median && milliseconds.median <= milliseconds.p90);
});

test("bench profiles a run, as tables, as JSON and as a trace", () => {
  assert.match(output("bench add.onnx -n 1 --profile"), /GFLOP\/s +op\n.* add\n\n.*node\n/);
  const [{ name, calls, bytes }] = json("bench add.onnx -n 1 -d batch=7 --profile --trace run.json").profile.ops;
  assert.deepEqual([name, calls, bytes], ["add", 1, 3 * 7 * 2 * 4]);
  const { traceEvents } = JSON.parse(readFileSync(join(folder, "run.json"), "utf8"));
  assert.deepEqual(
    traceEvents.map((event) => event.name),
    ["add"],
  );
});

test("ops lists the operators", () => {
  const names = json("ops").operators.map(({ name }) => name);
  assert.ok(names.includes("Conv") && !names.includes("Frobnicate"));
});

test("a wrong command line exits with 2, and a failure with 1, each with its cause and no stack", () => {
  const cases = [
    ["", 2, /Usage: lanewise COMMAND/],
    ["walk", 2, /no command "walk"/],
    ["run", 2, /MODEL is missing/],
    ["run scale.onnx --inptu x.npy", 2, /--inptu/],
    ["run add.onnx -i a=x.npy", 2, /no --input gives "b"/],
    ["run add.onnx -i c=x.npy", 2, /no input "c"; it has "a"/],
    ["bench add.onnx --runs 0", 2, /--runs must be a whole number/],
    ["run scale.onnx -i x.npy --scale 0,5", 2, /--scale must be a number/],
    ["run colours.onnx -i photo.tiff", 1, /is a BMP, TIFF.*save it as JPEG or PNG/],
    ["run x.npy -i scale.onnx", 1, /x.npy: is not an ONNX model: it is an npy file/],
    ["bench add.onnx --shape a=2,2 --dim batch=3", 1, /made-up inputs.*set batch with --dim/],
    ["run page.onnx", 1, /is an HTML page/],
    ["run novel.onnx -i x.npy", 1, /Frobnicate/],
    ["run scale.onnx -i wide.npy", 1, /\[1, 3\]/],
    ["run scale.onnx -i x.npy -l labels.txt", 1, /3 labels, but "y" is float32\[1, 2\]/],
    ["run colours.onnx -i red.png -l commented.json", 1, /is not valid JSON/],
    ["run colours.onnx -i red.png -l empty.txt", 1, /empty.txt: is empty/],
  ];
  for (const [line, expected, message] of cases) {
    const { status, stdout, stderr } = lanewise(line);
    assert.deepEqual([status, stdout], [expected, ""], line);
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /^\s+at /m);
  }
  const { status, stdout } = lanewise("inspect none.onnx --json");
  assert.deepEqual([status, JSON.parse(stdout).error.code], [1, "IO"]);
});
