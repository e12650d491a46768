// The narrow dot looks at the codes and the weights as it runs, so these give it each kind, and sums at its bounds.
import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { framed } from "../../../dist/core/frame.js";
import { quantizedMatmul } from "../../../dist/ops/quantized/product.js";
import { DotKind } from "../../../dist/wasm/generated/kernels.js";
import { Heap } from "../../../dist/wasm/heap.js";
import { testBackend } from "../../support/devices.js";
import { modelOf, node } from "../onnx/support.js";
import { BYTES, CODE_RANGES, Draws, onEachDot, read, upload } from "./support.js";

function matrix(dtype, [rows, columns], element) {
  const [least, most] = CODE_RANGES[dtype];
  const codeAt = (_, i) => Math.min(Math.max(Math.round(element(Math.floor(i / columns), i % columns)), least), most);
  return new Draws(0).array(dtype, [rows, columns], codeAt);
}

function plainProduct({ shape: [rows, depth], elements: a }, { shape: [, columns], elements: b }) {
  return Array.from({ length: rows * columns }, (_, i) => {
    const [row, column] = [Math.floor(i / columns), i % columns];
    let sum = 0;
    for (let k = 0; k < depth; k++) sum += a[row * depth + k] * b[k * columns + column];
    return sum;
  });
}

function checkProducts(pairs) {
  const expected = pairs.map(([a, b]) => plainProduct(a, b));
  onEachDot((backend) => {
    pairs.forEach(([a, b, label], i) => {
      const multiply = () => quantizedMatmul({ codes: upload(backend, a) }, { codes: upload(backend, b) });
      framed(() => assert.deepEqual(read(multiply()), expected[i], label));
    });
  });
}

/** Rows that lie in turn above and below 128, which is then every channel's mean. */
function swinging(depth, deviationAt) {
  return matrix("uint8", [4, depth], (row, k) => 128 + (row % 2 ? -1 : 1) * deviationAt(k));
}

test("products are exact however widely the codes and the weights spread", () => {
  const draws = new Draws(11);
  const bell = (spread) => 2 * spread * (draws.fraction() + draws.fraction() + draws.fraction() - 1.5);
  const pairs = [2, 10, 30, 45, 120].flatMap((codeSpread) =>
    [5, 25, 50, 150].map((weightSpread) => {
      const [rows, depth, columns] = [draws.integer(3, 21), draws.integer(1, 330), draws.integer(17, 35)];
      const dtype = draws.oneOf(...BYTES);
      const means = draws.codes(dtype, [depth]).elements;
      const codeAt = (_, k) => means[k] + bell(draws.fraction() < 0.01 ? 200 : codeSpread);
      const weights = matrix("int8", [depth, columns], () => bell(weightSpread));
      return [matrix(dtype, [rows, depth], codeAt), weights, `spreads of ${codeSpread} and ${weightSpread}`];
    }),
  );
  checkProducts(pairs);
});

test("sums that fill 16 bits, or just overflow them, are exact for each length of run", () => {
  const pairs = [4, 8, 16, 32].flatMap((steps) =>
    [30, 126, -128].flatMap((weight) => {
      const fitting = Math.floor(32767 / (2 * steps * Math.abs(weight)));
      return [-1, 0, 1, 2].map((more) => [
        swinging(260, () => fitting + more),
        matrix("int8", [260, 17], () => weight),
        `${steps} steps of ${fitting + more} times ${weight}`,
      ]);
    }),
  );
  checkProducts(pairs);
});

test("rows that are left over from the groups of 4 are exact, with their outliers", () => {
  const draws = new Draws(5);
  const weights = draws.codes("int8", [45, 19]);
  const codeAt = (row, k) => (k === row % 45 ? 255 : draws.integer(20, 60));
  checkProducts([3, 5, 6, 7, 17, 18, 65, 130].map((rows) => [matrix("uint8", [rows, 45], codeAt), weights, `${rows}`]));
});

test("two deviations that add up to about 128 do not saturate", () => {
  const deviations = [
    [64, 64],
    [64, 65],
    [65, 65],
    [127, 1],
    [2, 127],
    [127, -127],
    [128, 0],
  ];
  const pairs = deviations.flatMap((pair) =>
    [127, -128].map((weight) => [
      swinging(99, (k) => pair[k - 96] ?? 0),
      matrix("int8", [99, 17], () => weight),
      `${pair} times ${weight}`,
    ]),
  );
  checkProducts(pairs);
});

test("a code that lies further from its mean than a byte holds is exact", () => {
  const weights = matrix("int8", [70, 17], (k, column) => ((37 * k + 101 * column) % 256) - 128);
  const lonely = (usual, odd) => matrix("uint8", [21, 70], (row, k) => (k === 3 * row + 9 ? odd : usual));
  checkProducts([
    [lonely(0, 255), weights],
    [lonely(255, 0), weights],
  ]);
});

test("sums do stay in 16 bits, for as long as the norms of the packed weights allow", async (t) => {
  const allocate = t.mock.method(Heap.prototype, "allocate");
  const backend = testBackend({ kernels: "simd" });
  backend.settings = { ...backend.settings, int8Dot: DotKind.Narrow };
  const [a, b] = [swinging(256, () => 20), matrix("int8", [256, 24], () => 101)];
  const model = await loadOnnx(
    modelOf({
      inputs: { a: [a.dtype, a.shape] },
      constants: { b: [b.dtype, b.shape, b.elements] },
      nodes: [node("MatMulInteger", ["a", "b"], ["y"])],
    }),
    { device: backend.device },
  );
  const feeds = { a: tensor(a.elements, { dtype: a.dtype, shape: a.shape, device: backend.device }) };
  const run = () => model.runSync(feeds).y.toArray().flat();
  assert.deepEqual(run(), plainProduct(a, b));

  // A panel begins with the sums of its 8 columns, and its norms follow. Without those its runs are too long.
  const { buffer } = allocate.mock.calls.at(-1).this.bytes;
  const columnSums = Buffer.from(new Int32Array(8).fill(256 * 101).buffer);
  const memory = Buffer.from(buffer);
  for (let at = memory.indexOf(columnSums); at >= 0; at = memory.indexOf(columnSums, at + 48)) {
    memory.fill(0, at + 32, at + 48);
  }
  const [sum] = run();
  const [exact] = plainProduct(a, b);
  assert.notEqual(sum, exact);
  assert.equal((exact - sum) % 2 ** 16, 0);
  backend.dispose();
});
