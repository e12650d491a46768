import assert from "node:assert/strict";
import { test } from "node:test";
import { defaultDevice, scope, zeros } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { MOST_PLAN_BYTES } from "../../dist/onnx/planner.js";
import { HEAP_SLACK, heapAtRest } from "../support/heap.js";
import { floats, modelOf, node } from "../unit/onnx/support.js";
import { mapValues } from "./arrays.js";
import { referenceModel } from "./reference.js";
import { runOnArrays } from "./support.js";

const LENGTHS = 4;

async function memoryAtRest() {
  // The device is read first, since collecting would free a tensor that a run forgot.
  const { liveBytes, reservedBytes, tensors } = defaultDevice().memory();
  return { device: { liveBytes, reservedBytes, tensors }, heap: await heapAtRest() };
}

test("1,000 runs of MiniLM at changing lengths leave memory flat, and disposing it frees all", async () => {
  const { path, cases } = referenceModel("text_models", "minilm");
  const atStart = await memoryAtRest();
  const model = await loadOnnx(path);
  const runMany = (count) => {
    for (let run = 0; run < count; run++) {
      const length = 1 + (run % LENGTHS);
      const shorten = ({ dtype, data }) => ({ dtype, shape: [1, length], data: data.slice(0, length) });
      runOnArrays(model, mapValues(cases.tokens128.inputs, shorten));
    }
  };
  runMany(2 * LENGTHS);
  const warm = await memoryAtRest();
  runMany(1000);
  const after = await memoryAtRest();
  assert.deepEqual(after.device, warm.device);
  assert.ok(after.heap - warm.heap < HEAP_SLACK, `the JavaScript heap grew by ${after.heap - warm.heap} bytes`);

  model.dispose();
  assert.equal(defaultDevice().memory().liveBytes, atStart.device.liveBytes);
});

/** As in a vision transformer: a table of positions is resized to the patches, and layers of one form follow. */
function patchModel(width = 96) {
  const table = (...shape) => floats(shape, new Float32Array(shape.reduce((a, b) => a * b)).fill(1 / width));
  const layers = [0, 1, 2].flatMap((i) => [
    node("MatMul", [`h${i}`, `w${i}`], [`p${i}`]),
    node("Relu", [`p${i}`], [`h${i + 1}`]),
  ]);
  return modelOf({
    inputs: { x: ["float32", [1, width, "rows", "columns"]] },
    constants: {
      positions: table(1, width, 24, 24),
      w0: table(width, width),
      w1: table(width, width),
      w2: table(width, width),
    },
    nodes: [
      node("Shape", ["x"], ["sizes"]),
      node("Resize", ["positions", "", "", "sizes"], ["resized"], { mode: "cubic" }),
      node("Add", ["x", "resized"], ["placed"]),
      node("Transpose", ["placed"], ["h0"], { perm: [0, 2, 3, 1] }),
      ...layers,
    ],
    outputs: ["h3"],
  });
}

test("after 2,000 different shapes, a model's memory is flat and within its bound", async (t) => {
  const model = await loadOnnx(patchModel());
  const runShapes = async (first, end) => {
    for (let i = first; i < end; i++) {
      // The sizes come in no order, so that every stretch has small and large ones.
      const place = (i * 997) % 2025;
      scope(() => void model.runSync({ x: zeros([1, 96, 1 + (place % 45), 1 + Math.floor(place / 45)]) }));
    }
    const { device, heap } = await memoryAtRest();
    t.diagnostic(`${end} shapes: ${device.liveBytes} bytes on the device, ${heap} in the heap`);
    return device.liveBytes + heap;
  };
  const [first, early, late] = [await runShapes(0, 8), await runShapes(8, 500), await runShapes(500, 2000)];
  assert.ok(late - early < HEAP_SLACK, `it grew by ${late - early} bytes`);
  assert.ok(late - first < MOST_PLAN_BYTES + 2 * HEAP_SLACK, `it holds ${late - first} bytes more than at first`);
  model.dispose();
});
