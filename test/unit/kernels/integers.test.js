// Integer primitives and casts, on each type of lane, against BigInt arithmetic.
import assert from "node:assert/strict";
import { test } from "node:test";
import { scope, tensor, where } from "lanewise";
import { DTYPES, integerRange, isFloat, isInteger } from "../../../dist/core/dtype.js";
import { fromStored, toStored } from "../../../dist/core/host-array.js";
import { domainOf } from "../../../dist/wasm/bindings/elementwise.js";
import { Opcode } from "../../../dist/wasm/generated/kernels.js";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const bitsOf = (dtype) => Number(dtype.match(/\d+/)[0]);
const wrap = (dtype, x) => (dtype.startsWith("u") ? BigInt.asUintN : BigInt.asIntN)(bitsOf(dtype), x);
const elementsOf = (x) => Array.from(x.dataSync(), BigInt);

/** Small numbers, and those around each power of two at which a type or a way to divide ends. */
function edges(dtype) {
  const near = [7n, 8n, 15n, 16n, 24n, 31n, 32n, 50n, 53n, 63n].flatMap((bit) => [(1n << bit) - 1n, 1n << bit]);
  const all = [0n, 1n, 2n, 3n, 7n, 64n, ...near].flatMap((x) => [x, -x]);
  return [...new Set(all.map((x) => wrap(dtype, x)))].sort((a, b) => Number(a * a - b * b));
}

const least = (a, b) => (a - b < 0n ? a : b);
const greatest = (a, b) => a + b - least(a, b);
const remainder = (a, b) => ((a % b) + b) % b;
const DIVISIONS = { fmod: (a, b) => a % b, remainder, floorDivide: (a, b) => (a - remainder(a, b)) / b };
const COMPARISONS = { eq: (a, b) => a === b, ne: (a, b) => a !== b, lt: (a, b) => a < b, ge: (a, b) => a >= b };
const BINARY = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  minimum: least,
  maximum: greatest,
  bitwiseAnd: (a, b) => a & b,
  bitwiseOr: (a, b) => a | b,
  bitwiseXor: (a, b) => a ^ b,
  bitwiseLeftShift: (a, b) => (b < 0n || b > 63n ? 0n : a << b),
  bitwiseRightShift: (a, b) => a >> (b < 0n || b > 63n ? 64n : b),
  ...COMPARISONS,
  ...DIVISIONS,
};
const UNARY = {
  neg: (a) => -a,
  abs: (a) => greatest(a, -a),
  sign: (a) => least(greatest(a, -1n), 1n),
  relu: (a) => greatest(a, 0n),
  floor: (a) => a,
  bitwiseNot: (a) => ~a,
};

/** What a cast of the JavaScript value `x` stores. A float outside int64 has no agreed result, and is not tried. */
function castOf(x, dtype) {
  if (isInteger(dtype)) return toStored(dtype, [wrap(dtype, typeof x === "bigint" ? x : BigInt(Math.trunc(x)))])[0];
  return fromStored(dtype, toStored(dtype, [x]))[0];
}

for (const kernels of KERNEL_BUILDS) {
  const { device } = testBackend({ kernels });

  test(`${kernels}: integer primitives wrap, in every dtype, with rows and columns broadcast`, () => {
    for (const dtype of DTYPES.filter(isInteger)) {
      const of = (elements) => tensor(toStored(dtype, elements), { dtype, device });
      const values = edges(dtype);
      scope(() => {
        for (const [name, reference] of Object.entries(BINARY)) {
          const others = name in DIVISIONS ? values.filter(Boolean) : values;
          const expected = values.flatMap((a) => others.map((b) => wrap(dtype, BigInt(reference(a, b)))));
          assert.deepEqual(elementsOf(of(values).unsqueeze(1)[name](of(others))), expected, `${name} ${dtype}`);
          const bySeven = values.map((a) => wrap(dtype, BigInt(reference(a, 7n))));
          assert.deepEqual(elementsOf(of(values)[name](7)), bySeven, `${name} 7 ${dtype}`);
        }
        for (const [name, reference] of Object.entries(UNARY)) {
          const expected = values.map((a) => wrap(dtype, reference(a)));
          assert.deepEqual(elementsOf(of(values)[name]()), expected, `${name} ${dtype}`);
        }
        const x = of(values);
        const cubes = values.map((a) => wrap(dtype, a ** 3n));
        assert.deepEqual(elementsOf(x.pow(3)), cubes);
        const clamped = values.map((a) => least(greatest(a, 2n), 100n));
        assert.deepEqual(elementsOf(x.clamp(2, 100)), clamped);
        assert.deepEqual(elementsOf(where(x.gt(2), x.clampMax(100), 2)), clamped);
        assert.throws(() => x.fmod(x), /by zero/);
      });
    }
  });

  test(`${kernels}: a number that the dtype cannot hold is compared as it is`, () =>
    scope(() => {
      for (const dtype of ["uint8", "int8", "uint16", "int32"]) {
        const values = edges(dtype);
        const x = tensor(values.map(Number), { dtype, device });
        for (const beyond of [integerRange(dtype)[0] - 1n, integerRange(dtype)[1] + 1n, 1n << 40n]) {
          for (const [name, reference] of Object.entries(COMPARISONS)) {
            const expected = values.map((a) => BigInt(reference(a, beyond)));
            assert.deepEqual(elementsOf(x[name](Number(beyond))), expected, `${name} ${beyond} ${dtype}`);
          }
        }
      }
    }));

  test(`${kernels}: every float16 widens exactly, and floats between two of them round to the nearer or the even one`, () =>
    scope(() => {
      const halves = Array.from({ length: 0x7c01 }, (_, bits) =>
        bits < 1024 ? bits * 2 ** -24 : (1024 + (bits % 1024)) * 2 ** ((bits >> 10) - 25),
      );
      for (const [sign, share] of [
        [1, 0],
        [-1, 0.499],
        [1, 0.5],
        [-1, 0.5],
        [1, 0.501],
      ]) {
        const floats = halves.slice(1).map((next, bits) => sign * (halves[bits] + share * (next - halves[bits])));
        const nearest = (bits) => halves[bits + (share === 0.5 ? bits % 2 : Math.round(share))];
        const wrong = tensor(floats, { dtype: "float32", device })
          .half()
          .float()
          .dataSync()
          .findIndex((y, bits) => !Object.is(y, sign * (nearest(bits) > 65_504 ? Infinity : nearest(bits))));
        assert.equal(wrong, -1, `${floats[wrong]}`);
      }
    }));

  test(`${kernels}: a cast between any two dtypes is the same in whole blocks, tails and strides`, () => {
    const floats = [0, -0, 0.75, -0.75, 1, -1.5, 127.9, 200, -300, 2049, 60_000, 1e-7];
    const large = [2 ** 31, -(2 ** 31) - 256, 3e9, 2 ** 40 + 2 ** 20, -(2 ** 55)];
    for (const from of DTYPES) {
      const pool = isInteger(from) ? edges(from) : [...floats, ...(from === "float16" ? [] : large)];
      for (const to of DTYPES) {
        const saturates = isFloat(from) && from !== "float64" && /^(int32|u?int(8|16))$/.test(to);
        const special = saturates ? [Infinity] : isFloat(from) && !isInteger(to) ? [Number.NaN, -Infinity] : [];
        const values = [...special, ...pool].map((x) => castOf(x, from));
        const elements = Array.from({ length: 2112 }, (_, i) => values[i % values.length]);
        const casts = values.map((x) => castOf(saturates ? Math.min(Math.max(x, -(2 ** 31)), 2 ** 31 - 1) : x, to));
        scope(() => {
          const x = tensor(elements, { dtype: from, device });
          for (const [part, step] of [
            [x, 1],
            [x.narrow(0, 0, 67), 1],
            [x.slice(0, 0, 2112, 3), 3],
          ]) {
            const wrong = part
              .to(to)
              .dataSync()
              .findIndex((y, i) => !Object.is(y, casts[(i * step) % casts.length]));
            assert.equal(wrong, -1, `${elements[wrong * step]} from ${from} to ${to}`);
          }
        });
      }
    }
  });
}

test("integers compute in the narrowest lanes that give the right answer", () => {
  const lanes = (name, dtype, literal) => domainOf(Opcode[name], [{ dtype }, { dtype, literal }]);
  assert.equal(lanes("eq", "uint8"), "uint8");
  assert.equal(lanes("bitwiseAnd", "bool"), "uint8");
  assert.equal(lanes("bitwiseXor", "uint8", -1), "uint8");
  assert.equal(lanes("add", "int16"), "int32");
  assert.equal(lanes("minimum", "int32", -5), "int32");
});
