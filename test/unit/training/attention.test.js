// Attention in training, against its formulas in float64. The table of ops has PyTorch's values without dropout.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, grad, manualSeed, profile, rand, scope } from "lanewise";
import * as nn from "lanewise/nn";
import { exportOnnx } from "lanewise/onnx";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";
import { assertClose, inEachForm, wave } from "./support.js";

const sum = (terms) => terms.reduce((a, b) => a + b, 0);
const dot = (a, b) => sum(a.map((x, i) => x * b[i]));
const zerosLike = (array) => (Array.isArray(array) ? array.map(zerosLike) : 0);

function addScaled(total, factor, row) {
  for (const [i, x] of row.entries()) total[i] += factor * x;
}

/** The output and the three gradients, as nested arrays. `biases` and `factors` are [B, H, S, T]. */
function reference([query, key, value, gradOutput], biases, factors) {
  const results = [gradOutput, query, key, value].map(zerosLike);
  const scale = query[0][0][0].length ** -0.5;
  for (const [b, heads] of query.entries()) {
    for (const [h, rows] of heads.entries()) {
      const g = Math.floor((h * key[b].length) / heads.length);
      for (const [s, q] of rows.entries()) {
        const powers = key[b][g].map((k, t) => Math.exp(scale * dot(q, k) + biases[b][h][s][t]));
        const [total, kept, slope] = [sum(powers) || 1, factors[b][h][s], gradOutput[b][h][s]];
        const gradWeights = value[b][g].map((v, t) => kept[t] * dot(slope, v));
        const mean = dot(powers, gradWeights) / total;
        for (const [t, power] of powers.entries()) {
          const gradProduct = (power / total) * (gradWeights[t] - mean) * scale;
          addScaled(results[0][b][h][s], (kept[t] * power) / total, value[b][g][t]);
          addScaled(results[1][b][h][s], gradProduct, key[b][g][t]);
          addScaled(results[2][b][g][t], gradProduct, q);
          addScaled(results[3][b][g][t], (kept[t] * power) / total, slope);
        }
      }
    }
  }
  return results;
}

function operandsOf({ items = 1, heads = 1, keyHeads = heads, queries, keys, width = 3, valueWidth = width }, device) {
  const shapes = [
    [heads, queries, width],
    [keyHeads, keys, width],
    [keyHeads, keys, valueWidth],
    [heads, queries, valueWidth],
  ];
  return shapes.map((shape, phase) => wave([items, ...shape], phase, device));
}

function withGradients([query, key, value, gradOutputs], options) {
  const leaves = [query, key, value].map((operand) => operand.detach().requiresGrad_());
  const output = nn.scaledDotProductAttention(...leaves, { enableGqa: true, ...options });
  return [output.detach(), ...grad(output, leaves, { gradOutputs })];
}

const CASES = [
  { queries: 1, keys: 1 },
  { items: 2, heads: 2, queries: 3, keys: 19, width: 9, valueWidth: 2, dropoutP: 0.5 },
  { heads: 4, keyHeads: 2, queries: 49, keys: 49, isCausal: true, dropoutP: 0.25 },
  { heads: 2, keyHeads: 1, queries: 131, keys: 9, isCausal: true, mask: "bool", dropoutP: 0.25 },
  { heads: 2, queries: 26, keys: 33, width: 5, valueWidth: 12, isCausal: true, mask: "float32" },
  { queries: 5, keys: 1043, width: 2, mask: "float32", dropoutP: 0.125 },
  { items: 2, heads: 2, queries: 515, keys: 3, width: 2, isCausal: true, dropoutP: 0.25 },
  { queries: 6, keys: 7, dropoutP: 1 },
];

for (const settings of CASES) {
  test(`the output and its gradients: ${JSON.stringify(settings)}`, () => {
    const { queries, keys, isCausal = false, dropoutP = 0, mask } = settings;
    let expected;
    inEachForm(({ device, prepare }) => {
      const operands = operandsOf(settings, device);
      const shape = operands[0].shape.with(3, keys);
      const offsets = wave([queries, keys], 7, device).mul(mask ? 1 : 0);
      const isSeen = offsets.gt(-0.7);
      const attnMask = { bool: isSeen, float32: offsets.maskedFill(isSeen.logicalNot(), -Infinity) }[mask];

      // A weight is kept where the uniform number of its place in the draw is below the share.
      manualSeed(5);
      expected ??= [0, 1].map(() => {
        const factors = rand(shape, { device })
          .lt(1 - dropoutP)
          .double()
          .div(1 - dropoutP || 1);
        const hidden = (isCausal ? isSeen.tril() : isSeen).logicalNot();
        const biases = offsets
          .mul(mask === "bool" ? 0 : 1)
          .maskedFill(hidden, -Infinity)
          .expand(shape);
        return reference(
          operands.map((operand) => operand.toArray()),
          biases.toArray(),
          factors.toArray(),
        );
      });

      // Float64 takes the expansion, which must draw the same masks.
      for (const dtype of ["float32", "float64"]) {
        const run = prepare(() =>
          withGradients(
            operands.map((x) => x.to(dtype)),
            { isCausal, dropoutP, attnMask },
          ),
        );
        manualSeed(5);
        for (const [call, results] of expected.entries()) {
          for (const [i, actual] of run().entries()) {
            assertClose([...actual.dataSync()], results[i].flat(3), `${dtype}, call ${call}, result ${i}`, 1e-5);
          }
        }
      }
    });
  });
}

test("the backward pass is one kernel, and no mask is drawn outside the kernels", () =>
  inEachForm(({ device, prepare }) => {
    const operands = operandsOf({ heads: 2, queries: 8, keys: 8 }, device);
    const run = prepare(() => withGradients(operands, { dropoutP: 0.1 }));
    run();
    const { ops } = profile(run);
    const names = ops.map(({ name }) => name).filter((name) => name !== "copy");
    assert.deepEqual(names.sort(), ["attention", "attentionBackward", "countDraw"]);
  }));

test("a seed drops the same weights whether or not they are returned, and to a second derivative", () =>
  inEachForm(({ device, own, prepare }) => {
    const layer = own(new nn.MultiheadAttention(6, 2, { dropout: 0.3, device }));
    const x = wave([7, 2, 6], 0, device).requiresGrad_();
    const [fused, separate] = [false, true].map((needWeights) => {
      const run = prepare(() => {
        const [output] = layer.forward(x, x, x, { needWeights, isCausal: true });
        const [first] = grad(output.square().sum(), x, { createGraph: true });
        return [output, first, ...grad(first.square().sum(), x)].map((result) => result.detach());
      });
      manualSeed(1);
      return run().map((result) => [...result.dataSync()]);
    });
    for (const [order, expected] of separate.entries()) assertClose(fused[order], expected, `derivative ${order}`);
  }));

test("memory is linear in the length, with dropout too, and when a plan closes over the keys", () => {
  for (const form of [(body) => body, compile]) {
    const [short, long] = [256, 2048].map((length) => {
      const backend = testBackend();
      scope(() => {
        const operands = operandsOf({ queries: length, keys: length, width: 8 }, backend.device);
        form(() => withGradients(operands, { isCausal: true, dropoutP: 0.1 }))();
      });
      // What is reserved includes the kernels' scratch.
      const { reservedBytes } = backend.memory();
      backend.dispose();
      return reservedBytes;
    });
    assert.ok(long <= 8 * short, `${short} bytes, then ${long}`);
  }
});

test("the bits are the same on any number of threads, and at every height of the micro-kernel", () => {
  for (const kernels of KERNEL_BUILDS) {
    const [first, ...others] = [4, 6, 8].map((stripRows, i) => {
      const backend = testBackend({ kernels, threads: 1 + i });
      backend.settings = { ...backend.settings, stripRows };
      manualSeed(2);
      const results = scope(() => {
        const operands = operandsOf({ heads: 3, queries: 530, keys: 70, width: 16 }, backend.device);
        return withGradients(operands, { isCausal: true, dropoutP: 0.1 }).map((result) => result.dataSync());
      });
      backend.dispose();
      return results;
    });
    for (const other of others) assert.deepEqual(other, first);
  }
});

test("with no queries or no keys, the gradients are zeros", () =>
  inEachForm(({ device, prepare }) => {
    for (const sizes of [
      { queries: 0, keys: 3 },
      { queries: 3, keys: 0 },
    ]) {
      const operands = operandsOf(sizes, device);
      for (const result of prepare(() => withGradients(operands, { dropoutP: 0.5 }))()) {
        assert.deepEqual([...result.dataSync()], Array(result.numel()).fill(0));
      }
    }
  }));

test("an export refuses dropout inside attention, as it does elsewhere", () => {
  const attend = (x) => nn.scaledDotProductAttention(x, x, x, { dropoutP: 0.5 });
  assert.throws(() => exportOnnx(attend, { x: wave([2, 2], 0) }), { code: "TRACE", message: /applies dropout/ });
});
