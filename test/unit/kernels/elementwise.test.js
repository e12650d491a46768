// The elementwise kernel's loops, tails and chains, against JavaScript's float64. layers/math.test.js has the curves.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { compile, scope, tensor, where } from "lanewise";
import { chainInstructions } from "../../../dist/wasm/bindings/elementwise.js";
import { Opcode } from "../../../dist/wasm/generated/kernels.js";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

/** Each as tensors and as numbers. */
const FORMULAS = [
  [(a, b) => a.add(b), (a, b) => a + b],
  [(a, b) => b.sub(a), (a, b) => b - a],
  [(a, b) => a.maximum(b), Math.max],
  [(a, b) => a.lt(b), (a, b) => Number(a < b)],
  [(a) => a.contiguous(), (a) => a],
  [(a) => a.mul(4).int(), (a) => Math.trunc(4 * a)],
  [(a, b) => a.div(b.abs().add(1)).exp(), (a, b) => Math.exp(a / (Math.abs(b) + 1))],
  [(a, b) => where(a.gt(0), a.mul(b), b.tanh()), (a, b) => (a > 0 ? a * b : Math.tanh(b))],
  [(a, b) => a.mul(b).add(3), (a, b) => a * b + 3],
  [(a, b) => where(a.gt(0), a, a.mul(b)), (a, b) => (a > 0 ? a : a * b)],
  [(a, b) => where(a.gt(1), a, a.mul(b)), (a, b) => (a > 1 ? a : a * b)],
  [(a, b) => where(b.gt(0), a, a.mul(b)), (a, b) => (b > 0 ? a : a * b)],
  [(a, b) => a.abs().mul(b).add(b.neg().mul(a.floor())), (a, b) => Math.abs(a) * b - b * Math.floor(a)],
];

const element = (i) => (((i * 37) % 23) - 11) / 4;

/** A tensor of `shape` whose dimensions lie in any order, with gaps, and some of size 1; and its element at an index. */
function operand(device, dtype, shape, dims, seed) {
  const sizes = shape.map((size, dim) => (dims[dim].broadcast ? 1 : size));
  const order = [...shape.keys()].sort((a, b) => dims[a].depth - dims[b].depth);
  const stored = order.map((dim) => sizes[dim] + dims[dim].gap);
  const count = stored.reduce((a, b) => a * b, 1);
  let x = tensor(
    Float64Array.from({ length: count }, (_, i) => element(i + seed)),
    { shape: stored, dtype, device },
  );
  for (const [place, dim] of order.entries()) x = x.narrow(place, dims[dim].gap, sizes[dim]);
  const at = (index) =>
    element(order.reduce((i, dim, place) => i * stored[place] + dims[dim].gap + (index[dim] % sizes[dim]), 0) + seed);
  return { x: x.permute(shape.map((_, dim) => order.indexOf(dim))).expand(shape), at };
}

const rarely = fc.constantFrom(0, 0, 0, 1);
const dims = fc.array(fc.record({ depth: fc.nat(1), gap: rarely, broadcast: rarely }), { minLength: 3, maxLength: 3 });
const upTo = (most) => fc.integer({ min: 1, max: most });
const shapes = fc.oneof(fc.tuple(upTo(70)), fc.tuple(upTo(3), upTo(5000)), fc.tuple(upTo(4), upTo(37), upTo(37)));
const dtypes = fc.constantFrom("float32", "float32", "float32", "float64");

for (const kernels of KERNEL_BUILDS) {
  test(`${kernels}: any sizes, strides and broadcasts, op by op and as a chain`, () => {
    const { device } = testBackend({ kernels });
    const matches = ([onTensors, onNumbers], shape, dtype, dimsOfA, dimsOfB) =>
      scope(() => {
        const [a, b] = [dimsOfA, dimsOfB].map((each, seed) => operand(device, dtype, shape, each, seed));
        const chain = compile(onTensors);
        const results = [onTensors, chain].map((run) => run(a.x, b.x).dataSync());
        chain.dispose();
        const index = shape.map(() => 0);
        for (let i = 0; i < results[0].length; i++) {
          const expected = onNumbers(a.at(index), b.at(index));
          for (const result of results) {
            if (!(Math.abs(result[i] - expected) <= 1e-6 * Math.abs(expected)))
              assert.equal(result[i], expected, `${index}`);
          }
          for (let dim = shape.length - 1; dim >= 0 && ++index[dim] === shape[dim]; dim--) index[dim] = 0;
        }
      });
    const inputs = [fc.constantFrom(...FORMULAS), shapes, dtypes, dims, dims].map(fc.noBias);
    fc.assert(fc.property(...inputs, matches), { seed: 9, numRuns: 400 });
    assert.equal(device.memory().liveBytes, 0);
  });
}

test("a product and its sum are one instruction of a chain, and so is a leaky ReLU", () => {
  const link = (name, ...operands) => ({ op: { name }, operands });
  const namesOf = (...links) =>
    chainInstructions([{}, {}, { literal: 0 }], links).flatMap((each) => Object.keys(Opcode)[each?.opcode] ?? []);
  assert.deepEqual(namesOf(link("mul", 0, 1), link("add", 1, 3)), ["mulThenAdd"]);
  assert.deepEqual(namesOf(link("lt", 2, 0), link("mul", 0, 1), link("where", 3, 0, 4)), ["leak"]);
  assert.deepEqual(namesOf(link("mul", 0, 1), link("add", 3, 1), link("div", 3, 4)), ["mul", "mulThenAdd", "div"]);
});
