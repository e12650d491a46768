// Between JavaScript's arrays and a tensor's elements, against the language's own conversion of each element.
import assert from "node:assert/strict";
import { test } from "node:test";
import { tensor } from "lanewise";
import { DTYPES } from "../../../dist/core/dtype.js";
import { toStored } from "../../../dist/core/host-array.js";
import "../../support/devices.js";

/** More than two runs of the conversion, and part of a third. */
const COUNT = 9001;
const ARRAYS = [Float32Array, Float64Array, Int8Array, Uint8Array, Int16Array, Uint16Array, Int32Array, Uint32Array];
const ARRAY_OF = {
  ...Object.fromEntries(ARRAYS.map((type) => [type.name.replace("Array", "").toLowerCase(), type])),
  float16: Float32Array,
  bfloat16: Float32Array,
};

class Matrix extends Float32Array {
  constructor(rows, elements) {
    super(elements);
    this.rows = rows;
  }
}

test("every kind of array gives the same elements in every dtype", () => {
  const numbers = Array.from({ length: COUNT }, (_, i) => (i * i) % 127);
  const bigints = numbers.map(BigInt);
  const sources = [
    ...[...ARRAYS, Uint8ClampedArray, Buffer].map((type) => type.from(numbers)),
    new Matrix(1, numbers),
    Int16Array.from([9, ...numbers, 9]).subarray(1, -1),
    BigInt64Array.from(bigints),
    BigUint64Array.from(bigints),
    numbers,
    bigints,
    numbers.with(COUNT - 1, bigints.at(-1)).with(1, true),
  ];
  const expected = {
    ...Object.fromEntries(Object.entries(ARRAY_OF).map(([dtype, type]) => [dtype, type.from(numbers)])),
    int64: BigInt64Array.from(bigints),
    uint64: BigUint64Array.from(bigints),
    bool: Uint8Array.from(numbers, Boolean),
  };
  for (const [index, source] of sources.entries()) {
    for (const [dtype, elements] of Object.entries(expected)) {
      assert.deepEqual(tensor(source, { dtype }).dataSync(), elements, `source ${index} as ${dtype}`);
    }
  }
});

test("a number becomes a 64-bit integer by cutting its fraction and wrapping", () => {
  const sizes = [
    0,
    0.5,
    1.5,
    2 ** 31,
    2 ** 32 - 0.5,
    2 ** 32,
    2 ** 32 + 0.5,
    2 ** 53 - 1,
    3 ** 39,
    2 ** 63,
    3 ** 45,
    1e300,
  ];
  const numbers = sizes.flatMap((size) => [size, -size]);
  const wholes = [...numbers.map((number) => BigInt(Math.trunc(number))), 0n, 0n, 0n];
  const given = [...numbers, Number.NaN, Infinity, -Infinity];
  assert.deepEqual(toStored("int64", given), BigInt64Array.from(wholes));
  assert.deepEqual(toStored("uint64", [...given, 2n ** 64n - 1n]), BigUint64Array.from([...wholes, -1n]));
});

test("an integer that does not fit is refused by its place, and the ends of the range fit", () => {
  const ending = (last) => [...new Array(COUNT).fill(1), last];
  for (const [dtype, fitting, refused] of [
    ["uint8", [0, 255, 255.9, -0.9], [256, -1, Number.NaN, 256n]],
    ["int32", [2 ** 31 - 1, -(2 ** 31)], [2 ** 31, -(2 ** 31) - 1, Infinity]],
    ["int64", [2n ** 63n - 1n, -(2n ** 63n), -(2 ** 63)], [2n ** 63n, -(2n ** 63n) - 1n, 2 ** 63]],
    ["uint64", [2n ** 64n - 1n, 2 ** 63], [2n ** 64n, -1n, 2 ** 64]],
  ]) {
    for (const last of fitting) {
      const whole = typeof last === "bigint" ? last : BigInt(Math.trunc(last));
      assert.equal(BigInt(tensor(ending(last), { dtype }).dataSync().at(-1)), whole);
    }
    for (const last of refused) {
      const message = `tensor: element ${COUNT}, ${last}, does not fit in ${dtype}`;
      assert.throws(() => tensor(ending(last), { dtype }), { code: "DTYPE", message });
    }
  }
});

test("rows of any kind are joined in order, and a bad element is named by its place", () => {
  const rows = [[1, true], Float32Array.of(2, 3), Uint8Array.of(4, 5)];
  assert.deepEqual(tensor(rows).dataSync(), Float32Array.of(1, 1, 2, 3, 4, 5));
  const big = 2n ** 60n + 1n;
  const mixed = tensor([[[1, 2]], [BigInt64Array.of(3n, big)]], { dtype: "int64" });
  assert.deepEqual([mixed.shape, mixed.dataSync()], [[2, 1, 2], BigInt64Array.of(1n, 2n, 3n, big)]);
  assert.deepEqual(
    [tensor([[true], [false]]).dtype, tensor([[1n, 2n], BigInt64Array.of(3n, 4n)]).dtype, tensor([[true], [2n]]).dtype],
    ["bool", "int64", "float32"],
  );
  assert.deepEqual([tensor([[], []]).shape, tensor([]).shape], [[2, 0], [0]]);
  assert.throws(() => tensor([...rows, [6, "7"]]), { code: "ARGUMENT", message: /element 7 is "7"/ });
  assert.throws(() => tensor([...rows, [6, [7]]]), { code: "SHAPE", message: /element 7 is/ });
  assert.throws(() => tensor([...rows, Uint8Array.of(6)]), {
    code: "SHAPE",
    message: /ragged: expected 2 items in dim 1/,
  });
});

test("the engine converts an array whole where it can, and otherwise in runs", (t) => {
  for (const [dtype, runs] of [
    ["float32", 0],
    ["float16", 3],
  ]) {
    const set = t.mock.method(Float64Array.prototype, "set");
    const x = tensor(new Uint8Array(COUNT).fill(7), { dtype });
    assert.equal(set.mock.callCount(), runs);
    set.mock.restore();
    assert.equal(x.float().sum().item(), 7 * COUNT);
  }
});

test("an empty array of any kind fits any dtype", () => {
  for (const empty of [[], new Float32Array(0), new BigInt64Array(0)]) {
    for (const dtype of DTYPES) {
      assert.deepEqual([tensor(empty, { dtype }).shape, tensor([empty, []], { dtype }).shape], [[0], [2, 0]]);
    }
  }
});
