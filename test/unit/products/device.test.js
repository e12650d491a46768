// What must hold of every product kernel whatever the device is like: its threads, its addresses and its plans.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { apply } from "../../../dist/core/apply.js";
import { framed } from "../../../dist/core/frame.js";
import { contiguousStrides } from "../../../dist/core/layout.js";
import { allocate } from "../../../dist/core/value.js";
import { BoundPlan, Plan } from "../../../dist/graph/plan.js";
import { convFilterGradientOp, convOp, convTransposeOp } from "../../../dist/ops/conv.js";
import { matmulOp } from "../../../dist/ops/matmul.js";
import { KERNEL_BUILDS, onEachBuild, testBackend } from "../../support/devices.js";
import { assertClose, elementsOf, seeded, upload } from "./support.js";

const random = seeded(1);
const activation = { kind: "silu" };

function product(a, b, layouts = []) {
  return { op: matmulOp, arrays: [a, b, undefined, b.slice(-1)], layouts, attrs: { activation } };
}

/** The three ops of one square convolution that keeps the size, or halves it. */
function convolution(channels, filters, size, taps, { stride = 1, groups = 1 } = {}) {
  const pads = [taps >> 1, taps >> 1];
  const attrs = { stride: [stride, stride], dilation: [1, 1], padBefore: pads, padAfter: pads, groups };
  const outputSize = Math.ceil(size / stride);
  const x = [2, channels, size, size];
  const weight = [filters, channels / groups, taps, taps];
  const y = [2, filters, outputSize, outputSize];
  return [
    { op: convOp, arrays: [x, weight, undefined, [filters], y], attrs: { ...attrs, activation } },
    { op: convTransposeOp, arrays: [y, weight], attrs },
    {
      op: convFilterGradientOp,
      arrays: [x, y],
      attrs: { ...attrs, shape: weight, strides: contiguousStrides(weight) },
    },
  ];
}

const columnMajor = { order: [1, 0] };

/** One of each kernel, and each large enough for threads to share. */
const CALLS = [
  product([131, 1100], [1100, 77]),
  product([67, 90], [90, 301], [columnMajor, columnMajor]),
  product([3, 40, 50], [3, 50, 60]),
  product([2, 300], [300, 1001]),
  product([3, 301], [301, 500], [undefined, columnMajor]),
  ...convolution(3, 20, 41, 3, { stride: 2 }),
  ...convolution(24, 36, 17, 3, { groups: 3 }),
  ...convolution(27, 27, 30, 3, { groups: 27 }),
  ...convolution(35, 70, 22, 3),
  ...convolution(21, 30, 16, 5),
  ...convolution(2, 11, 71, 3, { stride: 2 }),
  ...convolution(5, 1, 140, 3),
  ...convolution(8, 3, 121, 9, { stride: 2 }).slice(0, 2),
  ...convolution(5, 5, 70, 13, { groups: 5 }).slice(0, 2),
  ...convolution(32, 48, 23, 7, { stride: 2, groups: 2 }).slice(0, 2),
  ...convolution(331, 305, 4, 3).slice(0, 1),
].map((call) => ({ ...call, arrays: call.arrays.map((shape) => shape && random.array(shape)) }));

function inputsOf(backend, { arrays, layouts = [] }) {
  return arrays.map((array, i) => array && upload(backend, array, layouts[i]));
}

function runAll(backend) {
  return CALLS.map((call) => framed(() => elementsOf(apply(call.op, inputsOf(backend, call), call.attrs))));
}

for (const kernels of KERNEL_BUILDS) {
  test(`results are bit-identical at 1, 2 and 3 threads, at every strip height, and past 2 GiB (${kernels})`, async () => {
    const single = testBackend({ kernels });
    const expected = runAll(single);
    assert.ok(expected.every((elements) => elements.every(Number.isFinite)));
    for (const stripRows of [4, 6, 8]) {
      single.settings = { ...single.settings, stripRows };
      assert.deepEqual(runAll(single), expected);
    }
    single.dispose();

    for (const threads of [2, 3]) {
      const backend = testBackend({ kernels, threads });
      assert.deepEqual(runAll(backend), expected);
      // Workers start with the first shared step, and join in once they are up.
      await setTimeout(100);
      assert.deepEqual(runAll(backend), expected);
      backend.dispose();
    }

    const high = testBackend({ kernels });
    framed(() => {
      fillLowMemory(high);
      assert.deepEqual(runAll(high), expected);
    });
    high.dispose();
  });
}

/** Takes the first 2 GiB, without touching them, so that every later address has its top bit set. */
function fillLowMemory(backend) {
  for (let i = 0; i < 2; i++)
    backend.write(allocate(backend, { dtype: "uint8", shape: [2 ** 30] }).storage, 0, new Uint8Array(1));
}

const planOf = (backend, node) => new Plan(backend, [node], { inputs: [], outputs: [], weights: [] }, false);

test("a plan packs a constant weight once, and can give it back", () => {
  onEachBuild((backend) => {
    for (const call of CALLS.filter(({ op }) => op !== convFilterGradientOp)) {
      framed(() => {
        const inputs = inputsOf(backend, call);
        const weight = elementsOf(inputs[1]);
        const output = apply(call.op, inputs, call.attrs);
        const eager = { shape: output.shape, data: elementsOf(output) };
        backend.write(output.storage, 0, new Uint8Array(output.storage.bytes));

        inputs[1].storage.constant = true;
        const node = { op: call.op, inputs, attrs: call.attrs, outputs: [output] };
        const plan = planOf(backend, node);
        const bound = new BoundPlan(plan);
        bound.run([]);
        bound.release();
        assertClose(output, eager, call.op.name);
        assert.deepEqual(elementsOf(inputs[1]), weight);
        plan.release();
      });
    }
  });
});

test("convolutions that share a constant weight each get their own points of it", () => {
  onEachBuild((backend) => {
    backend.settings = { ...backend.settings, convMethods: ["planar Winograd"] };
    const inputs = [upload(backend, random.array([1, 2, 60])), upload(backend, random.array([2, 2, 7]))];
    const settings = [
      [convOp, 1, 1, 0],
      [convOp, 2, 1, 0],
      [convOp, 1, 2, 0],
      [convTransposeOp, 2, 1, 0],
      [convTransposeOp, 2, 1, 1],
    ];
    const nodes = settings.map(([op, stride, dilation, pad]) => {
      const attrs = { stride: [stride], dilation: [dilation], padBefore: [pad], padAfter: [0], groups: 1 };
      return { op, inputs, attrs, outputs: [apply(op, inputs, attrs)] };
    });
    const results = () => nodes.map(({ outputs }) => elementsOf(outputs[0]));
    const eager = results();
    for (const { outputs } of nodes) backend.write(outputs[0].storage, 0, new Uint8Array(outputs[0].storage.bytes));
    inputs[1].storage.constant = true;
    const plan = new Plan(backend, nodes, { inputs: [], outputs: [], weights: [] }, false);
    const bound = new BoundPlan(plan);
    bound.run([]);
    bound.release();
    assert.deepEqual(results(), eager);
    plan.release();
  });
});

test("a planned weight is held only in its packed form", () => {
  onEachBuild((backend) => {
    const inputs = inputsOf(backend, CALLS[0]);
    const outputs = [apply(matmulOp, inputs, {})];
    inputs[1].storage.constant = true;
    const before = backend.memory().liveBytes;
    const plan = planOf(backend, { op: matmulOp, inputs, attrs: {}, outputs });
    assert.ok(backend.memory().liveBytes - before < inputs[1].storage.bytes / 4);
    plan.release();
  });
});
