import assert from "node:assert/strict";
import { test } from "node:test";
import { apply } from "../../../dist/core/apply.js";
import { linear, matmul, matmulOp } from "../../../dist/ops/matmul.js";
import { fromHost } from "../../../dist/ops/transfer.js";
import { expand, transpose } from "../../../dist/ops/view.js";
import { onEachBuild } from "../../support/devices.js";
import {
  anyEpilogue,
  anyLayout,
  assertClose,
  checkEach,
  elementsOf,
  referenceMatmul,
  seeded,
  upload,
} from "./support.js";

function productCase(random, aShape, bShape) {
  const [a, b] = [random.array(aShape), random.array(bShape)];
  const layouts = [anyLayout(random, aShape.length), anyLayout(random, bShape.length)];
  const product = referenceMatmul(a, b);
  return { a, b, layouts, product, epilogue: anyEpilogue(random, product, -1) };
}

function checkProduct(backend, { a, b, layouts, product, epilogue }) {
  const label = `[${a.shape}] @ [${b.shape}] in ${JSON.stringify(layouts)}`;
  const factors = [upload(backend, a, layouts[0]), upload(backend, b, layouts[1])];
  assertClose(matmul(...factors), product, label);
  const fused = apply(matmulOp, [...factors, ...epilogue.upload(backend)], { activation: epilogue.activation });
  assertClose(fused, epilogue.expected, `${label} with an epilogue`, epilogue.tolerance);
}

test("every tail of rows and columns is right, at every height of the micro-kernel", () => {
  const random = seeded(1);
  const cases = [];
  for (let rows = 1; rows <= 22; rows++) {
    for (const columns of [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 31, 32, 37, 72]) {
      const depth = random.integer(0, 19);
      cases.push(productCase(random, [rows, depth], [depth, columns]));
    }
  }
  for (const stripRows of [4, 6, 8]) {
    checkEach(cases, (backend, item) => {
      backend.settings = { ...backend.settings, stripRows };
      checkProduct(backend, item);
    });
  }
});

test("products of several passes, tiles and packing blocks are right", () => {
  const random = seeded(2);
  const sizes = [
    [13, 2051, 21],
    [9, 1030, 140],
    [1, 700, 530],
    [3, 70, 1500],
    [1100, 3, 9],
    [150, 130, 267],
    [260, 140, 1],
  ];
  const cases = [...sizes, ...sizes].map(([m, k, n]) => productCase(random, [m, k], [k, n]));
  checkEach(cases, checkProduct);
});

test("a scale reaches every pass of a deep product, and the bias only one", () => {
  const random = seeded(4);
  const cases = [1, 11].map((rows) => {
    const [a, b] = [random.array([rows, 8200]), random.array([8200, 13])];
    const [scale, bias] = [random.array([13]), random.array([13])];
    const { shape, data } = referenceMatmul(a, b);
    const expected = { shape, data: data.map((sum, i) => sum * scale.data[i % 13] + bias.data[i % 13]) };
    return { operands: [a, b, scale, bias], expected };
  });
  checkEach(cases, (backend, { operands, expected }) => {
    const inputs = operands.map((operand) => upload(backend, operand));
    assertClose(apply(matmulOp, inputs, {}), expected, `${expected.shape[0]} rows`, 1e-5);
  });
});

test("a row by packed weights gives the same bits alone as in a strip", () => {
  const random = seeded(5);
  const cases = [3, 8, 9, 17, 25, 33, 70].map((columns) => [random.array([1, 301]), columns]);
  checkEach(cases, (backend, [row, columns]) => {
    const a = upload(backend, row);
    // With no stride of 1, B is packed even for one row.
    const b = expand(fromHost(backend, "float32", [], [0.3]), [301, columns]);
    const inStrip = elementsOf(matmul(expand(a, [12, 301]), b)).slice(0, columns);
    assert.deepEqual(elementsOf(matmul(a, b)), inStrip);
  });
});

test("a left factor that lies by columns, as a weight's gradient has, is not transposed in memory first", () => {
  onEachBuild((backend) => {
    const [a, b] = [500, 8].map((columns) => upload(backend, seeded(1).array([400, columns])));
    matmul(transpose(a, 0, 1), b);
    assert.ok(backend.memory().peakBytes < 1.5 * 4 * a.numel);
  });
});

test("batches broadcast, in any layout", () => {
  const random = seeded(3);
  const cases = Array.from({ length: 120 }, () => {
    const batch = [2, 3, 2].slice(random.integer(0, 2));
    const part = () => batch.slice(random.integer(0, batch.length)).map((size) => random.pick([1, size, size]));
    const [m, k, n] = [random.pick([1, 2, 11]), random.integer(1, 9), random.pick([1, 5, 17])];
    return productCase(random, [...part(), m, k], [...part(), k, n]);
  });
  checkEach(cases, checkProduct);
});

test("operands that a stride of 0 repeats are read as they look", () => {
  onEachBuild((backend) => {
    const filled = (x, shape) => expand(fromHost(backend, "float32", [], [x]), shape);
    for (const rows of [2, 12]) {
      const product = matmul(filled(2, [3, rows, 5]), filled(3, [3, 5, 9]));
      assert.deepEqual([...elementsOf(product)], Array(3 * rows * 9).fill(30));
    }
  });
});

test("an empty depth gives zeros on a dirty pool, or the bias", () => {
  onEachBuild((backend) => {
    const empty = (...shape) => fromHost(backend, "float32", shape, []);
    assert.deepEqual([...elementsOf(matmul(empty(2, 0), empty(0, 3)))], Array(6).fill(0));
    const bias = fromHost(backend, "float32", [2], [1, 2]);
    assert.deepEqual([...elementsOf(linear(empty(9, 0), empty(2, 0), bias))], Array(9).fill([1, 2]).flat());
    assert.deepEqual(matmul(empty(0, 4), fromHost(backend, "float32", [4], [1, 2, 3, 4])).shape, [0]);
  });
});

test("a NaN passes through a fused relu, and spoils only its own row", () => {
  onEachBuild((backend) => {
    for (const rows of [2, 13]) {
      const a = fromHost(
        backend,
        "float32",
        [rows, 3],
        Array(3 * rows)
          .fill(1)
          .with(1, Number.NaN),
      );
      const b = fromHost(backend, "float32", [3, 9], Array(27).fill(-1));
      const result = apply(matmulOp, [a, b], { activation: { kind: "clamp", low: 0, high: Infinity } });
      assert.deepEqual(
        [...elementsOf(result)],
        Array(9 * rows)
          .fill(0)
          .fill(Number.NaN, 0, 9),
      );
    }
  });
});

test("other dtypes are exact: integers wrap, and 16-bit floats sum in float32", () => {
  onEachBuild((backend) => {
    const dot = (dtype, a, b) => elementsOf(matmul(...[a, b].map((x) => fromHost(backend, dtype, [x.length], x))))[0];
    assert.equal(dot("int32", [16777217, 1], [1, 1]), 16777218);
    assert.equal(dot("int32", [2 ** 31 - 1], [2 ** 31 - 1]), 1);
    assert.equal(dot("int64", [2n ** 60n, 1n], [3n, 1n]), 3n * 2n ** 60n + 1n);
    assert.equal(dot("uint8", [200, 100], [2, 1]), 244);
    assert.equal(dot("float64", [1, 2 ** -50], [1, 1]), 1 + 2 ** -50);
    assert.equal(dot("float16", [2048, 1, 1], [1, 1, 1]), 2050);
  });
});

test("bad operands are refused by name", () => {
  onEachBuild((backend) => {
    const zeros = (shape, dtype = "float32") => expand(fromHost(backend, dtype, [], [0]), shape);
    const refuses = (call, code, message) => assert.throws(call, { name: "LanewiseError", code, message });
    refuses(
      () => matmul(zeros([2, 3]), zeros([4, 5])),
      "SHAPE",
      "matmul: inner sizes differ: [2, 3] @ [4, 5] (3 is not 4)",
    );
    refuses(() => matmul(zeros([]), zeros([1])), "SHAPE", /a scalar/);
    refuses(() => matmul(zeros([2, 1, 3]), zeros([3, 3, 1])), "SHAPE", /batch.*\[2\] and \[3\]/);
    refuses(() => matmul(zeros([1]), zeros([1], "int32")), "DTYPE", /float32 and int32/);
    refuses(() => matmul(zeros([1]), 2), "ARGUMENT", /expected a tensor/);
    refuses(() => linear(zeros([2, 3]), zeros([3, 4])), "SHAPE", /^linear: .*\[2, 3\] and \[3, 4\]/);
    refuses(() => linear(zeros([2, 3]), zeros([4, 3]), zeros([3])), "SHAPE", /bias must have shape \[4\]/);
  });
});
