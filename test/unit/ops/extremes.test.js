import assert from "node:assert/strict";
import { test } from "node:test";
import { linspace, tensor } from "lanewise";

test("a bigint past int64 is compared with narrower integers by its value", () => {
  for (const dtype of ["uint8", "int8", "int16", "int32", "uint32"]) {
    const x = tensor([1, 5], { dtype });
    assert.deepEqual(x.lt(2n ** 63n).toArray(), [true, true], dtype);
    assert.deepEqual(x.eq(2n ** 64n + 1n).toArray(), [false, false], dtype);
    assert.deepEqual(x.clampMax(2n ** 63n).toArray(), [1, 5], dtype);
  }
});

test("linspace in bool cuts the fraction at any length", () => {
  for (const steps of [5, 1025]) {
    const expected = Array.from({ length: steps }, (_, i) => i === steps - 1);
    assert.deepEqual(linspace(0, 1, steps, { dtype: "bool" }).toArray(), expected);
  }
});
