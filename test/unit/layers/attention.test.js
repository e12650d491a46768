import assert from "node:assert/strict";
import { test } from "node:test";
import { grad } from "../../../dist/autograd/derivatives.js";
import { apply } from "../../../dist/core/apply.js";
import { framed } from "../../../dist/core/frame.js";
import { setRequiresGrad } from "../../../dist/core/history.js";
import { mul } from "../../../dist/ops/arithmetic.js";
import { attention, attentionOp, recomputedAttentionOp } from "../../../dist/ops/attention.js";
import { contiguous } from "../../../dist/ops/copy.js";
import { sum } from "../../../dist/ops/reduce.js";
import { detach, expand, reshape, transpose } from "../../../dist/ops/view.js";
import { onEachBuild, testBackend } from "../../support/devices.js";
import {
  checkCases,
  checkRefusals,
  checkSameOnAnyThreads,
  coordinatesOf,
  indexOf,
  numel,
  range,
  sample,
  total,
  upload,
} from "./support.js";

/** The element of `array` at broadcast coordinates. */
function elementAt({ shape, data }, at) {
  return data[
    indexOf(
      shape.map((size, dim) => at[at.length - shape.length + dim] % size),
      shape,
    )
  ];
}

function reference([query, key, value, mask, lengths, sinks], attrs) {
  const { scale, causal, causalOffset = 0, window = Infinity, softcap, zeroMaskedRows, zeroNanRows } = attrs;
  const rows = query.shape.slice(0, 3);
  const [, keyHeads, keys, width] = key.shape;
  const valueWidth = value.shape[3];
  return range(numel(rows)).flatMap((row) => {
    const [item, head, place] = coordinatesOf(row, rows);
    const firstKey = (item * keyHeads + Math.floor((head * keyHeads) / rows[1])) * keys;
    const filled = lengths ? elementAt(lengths, [item]) : keys;
    const position = place + causalOffset + (lengths ? filled - rows[2] : 0);
    const scores = range(filled).map((j) => {
      const masking = mask ? elementAt(mask, [item, head, place, j]) : 0;
      if ((causal && j > position) || j <= position - window || (mask?.dtype === "bool" && !masking)) return -Infinity;
      const dot = total(range(width).map((d) => query.data[row * width + d] * key.data[(firstKey + j) * width + d]));
      return (
        (softcap ? softcap * Math.tanh((dot * scale) / softcap) : dot * scale) + (mask?.dtype === "bool" ? 0 : masking)
      );
    });
    const sink = sinks ? sinks.data[head] : -Infinity;
    const largest = Math.max(sink, ...scores);
    if (largest === -Infinity && zeroMaskedRows) return Array(valueWidth).fill(0);
    const powers = scores.map((score) => Math.exp(score - largest));
    const weighted = (e) => total(powers.map((power, j) => power * value.data[(firstKey + j) * valueWidth + e]));
    if (zeroNanRows && Number.isNaN(total(powers))) powers.fill(0);
    return range(valueWidth).map((e) => weighted(e) / (total(powers) + (sinks ? Math.exp(sink - largest) : 0) || 1));
  });
}

function operands({ items = 1, heads = 1, keyHeads = heads, queries, keys, width = 6, valueWidth = width }) {
  const shapes = [
    [heads, queries, width],
    [keyHeads, keys, width],
    [keyHeads, keys, valueWidth],
  ];
  return shapes.map((shape, seed) => sample([items, ...shape], { seed }));
}

function attentionCase(sizes, settings = {}, mask = undefined, inputs = [...operands(sizes), mask]) {
  const attrs = { scale: 0.4, causal: false, ...settings };
  const name = `${JSON.stringify({ ...sizes, ...settings })}, mask ${mask?.dtype ?? ""}[${mask?.shape}]`;
  return { name, inputs, run: (...values) => apply(attentionOp, values, attrs), expected: [reference(inputs, attrs)] };
}

const PRECISION = { tolerance: 5e-6 };

/** One query takes the kernel for decoding, and the others take the one for blocks. */
const QUERY_COUNTS = [1, 3, 5, 14];

function masksOf(shape) {
  const floats = sample(shape, { seed: 3 });
  const bools = { dtype: "bool", shape, data: floats.data.map((x) => x > -1) };
  return [bools, { shape, data: floats.data.map((x) => (x > -1 ? x : -Infinity)) }];
}

test("attention matches float64 at the edges of every block", () => {
  const cases = [
    ...[1, 2, 4, 5, 6, 7, 8, 9, 17, 41, 773].map((queries) => ({ queries, keys: 11 })),
    ...[1, 2, 3, 4, 5, 15, 16, 17, 512, 513, 1043].flatMap((keys) => [1, 9].map((queries) => ({ queries, keys }))),
    ...[1, 2, 3, 4, 9, 16, 37].flatMap((width) =>
      [1, 9].map((queries) => ({ queries, keys: 7, width, valueWidth: 38 - width })),
    ),
    ...[2, 6].map((queries) => ({ items: 2, heads: 3, queries, keys: 5, width: 600 })),
  ];
  checkCases(
    cases.map((sizes) => attentionCase(sizes, { scale: (sizes.width ?? 6) ** -0.5 })),
    PRECISION,
  );
});

test("a causal mask may be offset, and may hide whole blocks", () => {
  const cases = [
    [1, 70, 69],
    [3, 9, 2],
    [7, 7, 0],
    [541, 541, 0],
    [50, 600, -45],
    [13, 70, 57],
    [70, 9, 0],
    [9, 9, -3],
    [2, 5, -1],
  ].flatMap(([queries, keys, causalOffset]) =>
    [false, true].map((zeroMaskedRows) =>
      attentionCase({ queries, keys }, { causal: true, causalOffset, zeroMaskedRows }),
    ),
  );
  checkCases(cases, PRECISION);
});

test("the scale may be large, zero or negative", () => {
  const cases = [3, 0, -0.4].flatMap((scale) =>
    [1, 9].map((queries) => attentionCase({ queries, keys: 600 }, { scale })),
  );
  checkCases(cases, PRECISION);
});

test("bool and float masks broadcast", () => {
  const cases = QUERY_COUNTS.flatMap((queries) =>
    [[67], [2, 1, 1, 67], [queries, 67], [2, 3, queries, 67], [3, queries, 1]]
      .flatMap(masksOf)
      .map((mask) => attentionCase({ items: 2, heads: 3, queries, keys: 67 }, { causal: queries === 5 }, mask)),
  );
  checkCases(cases, PRECISION);
});

test("a row that sees no key gives NaN or zeros, and one whose first block is hidden gives neither", () => {
  const cases = QUERY_COUNTS.flatMap((queries) =>
    masksOf([2, 1, 1, 600]).flatMap((mask) => {
      mask.data.fill(mask.dtype ? 0 : -Infinity, 0, 600 + 512);
      return [false, true].map((zeroMaskedRows) =>
        attentionCase({ items: 2, queries, keys: 600 }, { zeroMaskedRows }, mask),
      );
    }),
  );
  checkCases(cases, PRECISION);
});

test("the least float32 as a mask hides keys, or spreads a row evenly, as the separate ops do", () => {
  const mask = { shape: [2, 1, 1, 70], data: new Float32Array(140).fill(-3.4028234663852886e38, 3) };
  checkCases(
    QUERY_COUNTS.map((queries) => attentionCase({ items: 2, queries, keys: 70 }, {}, mask)),
    PRECISION,
  );
});

test("a NaN in one query stays in its row", () => {
  const cases = [3, 14].map((queries) => {
    const inputs = operands({ queries, keys: 9 });
    inputs[0].data[6] = Number.NaN;
    return attentionCase({ queries }, { zeroMaskedRows: true }, undefined, inputs);
  });
  checkCases(cases, PRECISION);
});

test("zeroNanRows zeroes the weights of masked and NaN rows, but hides no NaN among the values", () => {
  const cases = [3, 14].map((queries) => {
    const mask = { shape: [queries, 9], data: new Float32Array(queries * 9).fill(-Infinity, 0, 9) };
    const inputs = [...operands({ queries, keys: 9 }), mask];
    inputs[0].data[6] = Number.NaN;
    inputs[2].data[8] = Number.NaN;
    return attentionCase({ queries }, { zeroNanRows: true }, mask, inputs);
  });
  checkCases(cases, PRECISION);
});

test("4 query heads on 2 key heads use heads 0, 0, 1, 1", () => {
  const cases = QUERY_COUNTS.map((queries) => attentionCase({ items: 2, heads: 4, keyHeads: 2, queries, keys: 6 }));
  const inputs = [sample([1, 4, 1, 3]), sample([1, 2, 1, 3]), { shape: [1, 2, 1, 1], data: [0, 1] }];
  checkCases([...cases, { name: "one key", inputs, run: attention, expected: [[0, 0, 1, 1]] }], PRECISION);
});

test("heads that share keys match at every size of group, width and span", () => {
  const cases = [2, 3, 5].flatMap((group) =>
    [
      { queries: 1, keys: 257, width: 32 },
      { queries: 2, keys: 35, width: 6, valueWidth: 37 },
      { queries: 13, keys: 520, width: 4 },
    ].map((sizes) => attentionCase({ heads: 2 * group, keyHeads: 2, ...sizes }, { causal: true, causalOffset: 500 })),
  );
  checkCases([...cases, attentionCase({ heads: 2, keyHeads: 1, queries: 1, keys: 2100, width: 4 })], PRECISION);
});

/** A cache whose items are filled up to `filled`, and hold NaN from there on. */
function cacheCase(sizes, filled, settings = {}, mask = undefined) {
  const inputs = [...operands(sizes), mask, { dtype: "int32", shape: [filled.length], data: filled }];
  for (const { shape, data } of inputs.slice(1, 3)) {
    for (const index of range(data.length)) {
      const [item, , key] = coordinatesOf(index, shape);
      if (key >= filled[item % filled.length]) data[index] = Number.NaN;
    }
  }
  return attentionCase({ ...sizes, filled }, { causal: true, zeroMaskedRows: true, ...settings }, mask, inputs);
}

test("run-time lengths put the queries at the end of what is filled, and the rest is never used", () => {
  const cases = QUERY_COUNTS.flatMap((queries) => {
    const sizes = { items: 2, heads: 2, keyHeads: 1, queries, keys: 600, width: 4 };
    return [
      ...[[600, 0], [2, 257], [17]].map((filled) => cacheCase(sizes, filled)),
      cacheCase(sizes, [530, 20], { causal: false }),
      cacheCase(sizes, [530, 20], { window: 19 }, masksOf([600])[0]),
    ];
  });
  checkCases(cases, PRECISION);
});

test("a window hides the keys that lie too far back, across spans and blocks", () => {
  const cases = [
    [1, 600, 599, 300],
    [3, 40, 30, 1],
    [2, 9, 20, 5],
    [70, 70, 0, 17],
    [50, 700, 650, 320],
    [90, 1100, 700, 33],
    [9, 9, 40, 3],
  ].flatMap(([queries, keys, causalOffset, window]) =>
    [false, true].map((causal) =>
      attentionCase({ queries, keys, width: 3 }, { causal, causalOffset, window, zeroMaskedRows: true }),
    ),
  );
  checkCases(cases, PRECISION);
});

test("a softcap squashes the scores before the mask, and sinks take a share of the softmax", () => {
  const sinks = { shape: [4], data: [-1, 0.5, 6, 200] };
  const cases = QUERY_COUNTS.flatMap((queries) =>
    [undefined, ...masksOf([300])].flatMap((mask) => {
      const sizes = { heads: 4, keyHeads: 2, queries, keys: 300 };
      return [
        attentionCase(sizes, { softcap: 1.5 }, mask),
        attentionCase(sizes, { causal: true, causalOffset: -1 }, mask, [...operands(sizes), mask, undefined, sinks]),
      ];
    }),
  );
  checkCases(cases, PRECISION);
});

test("a length outside the capacity is refused, by the kernels and by the expansion", () => {
  onEachBuild((backend) => {
    for (const [queries, dtype] of [
      [1, "float32"],
      [9, "float32"],
      [1, "float64"],
    ]) {
      const values = operands({ queries, keys: 12 }).map((input) => upload(backend, input, dtype));
      for (const length of [-1, 13]) {
        const lengths = upload(backend, { dtype: "int32", shape: [1], data: [length] });
        assert.throws(() => attention(...values, { lengths }), { code: "INDEX", message: RegExp(`${length}`) });
      }
    }
  });
});

test("operands may be expanded views", () => {
  const inputs = [...operands({ queries: 6, keys: 5 }), masksOf([6, 5])[1]];
  const twice = (value) => expand(value, [2, 1, ...value.shape.slice(-2)]);
  const attrs = { scale: 1, causal: false };
  const once = reference(inputs, attrs);
  const run = (...values) => apply(attentionOp, values.map(twice), attrs);
  checkCases([{ name: "expanded", inputs, run, expected: [[...once, ...once]] }], PRECISION);
});

test("merging the heads of the result is a view", () => {
  onEachBuild((backend) => {
    const result = attention(...operands({ heads: 3, queries: 6, keys: 5 }).map((input) => upload(backend, input)));
    assert.equal(reshape(transpose(result, 1, 2), [1, 6, 18]).storage, result.storage);
  });
});

/** The gradients of the query, the key and the value, given that of the result. */
function gradientsOf(attend, [query, key, value, mask], gradOutputs) {
  const leaves = [query, key, value].map((operand) => detach(operand));
  for (const leaf of leaves) setRequiresGrad(leaf, true);
  return grad(attend(...leaves, mask), leaves, { gradOutputs });
}

test("gradients from recomputed weights match the reference's slope", () => {
  const queries = 261;
  const sizes = { heads: 4, keyHeads: 2, queries, keys: 9, width: 3, valueWidth: 2 };
  const seed = sample([1, 4, queries, 2], { seed: 5 });
  const variants = [
    [{}],
    [{ causal: true, causalOffset: -125 }],
    [{ causal: true, causalOffset: 3, window: 5 }],
    [{ causal: true }, masksOf([9])[0]],
    ...masksOf([4, queries, 9]).map((mask) => [{}, mask]),
  ];
  const cases = variants.map(([settings, mask]) => {
    const attrs = { scale: 0.4, causal: false, zeroMaskedRows: true, ...settings };
    const inputs = [...operands(sizes), mask];
    const directions = range(3).map((which) => sample(inputs[which].shape, { seed: 6 + which }));
    const lossAlong = (which, step) => {
      const data = Array.from(inputs[which].data, (x, i) => x + step * directions[which].data[i]);
      return total(reference(inputs.with(which, { ...inputs[which], data }), attrs).map((y, i) => y * seed.data[i]));
    };
    const run = (gradOutputs, ...values) =>
      gradientsOf((...operands) => apply(recomputedAttentionOp, operands, attrs), values.slice(3), gradOutputs).map(
        (gradient, which) => sum(mul(gradient, values[which])),
      );
    const expected = range(3).map((which) => [(lossAlong(which, 1e-5) - lossAlong(which, -1e-5)) / 2e-5]);
    return {
      name: `${JSON.stringify(settings)}, mask ${mask?.shape}`,
      inputs: [seed, ...directions, ...inputs],
      run,
      expected,
    };
  });
  checkCases(cases, { tolerance: 1e-5, floor: 10 });
});

test("memory grows linearly with the length of the sequence", () => {
  const [short, long] = [512, 5120].map((length) => {
    const backend = testBackend();
    const inputs = operands({ queries: length, keys: length, width: 8 });
    framed(() => void attention(...inputs.map((input) => upload(backend, input)), { causal: true }));
    // What is reserved includes the kernels' scratch.
    const { reservedBytes } = backend.memory();
    backend.dispose();
    return reservedBytes;
  });
  assert.ok(long <= 10 * short, `${short} bytes, then ${long}`);
});

test("attention gives the same bits on 1, 2 and 3 threads", () => {
  for (const queries of [1, 150]) {
    checkSameOnAnyThreads(operands({ heads: 5, queries, keys: 600, width: 32 }), (...values) =>
      attention(...values.map(contiguous), { causal: true, causalOffset: 500 }),
    );
    checkSameOnAnyThreads(operands({ heads: 4, keyHeads: 2, queries, keys: 700, width: 16 }), (...values) =>
      attention(...values.map(contiguous), { causal: true, causalOffset: 550, window: 290 }),
    );
  }
});

test("attention names what is wrong with its arguments", () => {
  const attend = (shapes, settings) => (make) => attention(...shapes.map((shape) => make(shape)), settings?.(make));
  const fitting = [
    [3, 4],
    [5, 4],
    [5, 2],
  ];
  checkRefusals([
    [
      attend([
        [3, 4],
        [5, 2],
        [5, 2],
      ]),
      "SHAPE",
      /differ in width/,
    ],
    [
      attend([
        [3, 4],
        [5, 4],
        [6, 2],
      ]),
      "SHAPE",
      /each key needs one value/,
    ],
    [
      attend([
        [3, 1, 4],
        [2, 5, 4],
        [2, 5, 4],
      ]),
      "SHAPE",
      /multiple of the key heads/,
    ],
    [attend(fitting, (make) => ({ mask: make([5, 3]) })), "SHAPE", /mask \[5, 3\] does not broadcast/],
    [attend(fitting, (make) => ({ mask: make([3, 5], "int32") })), "DTYPE", /bool or float/],
  ]);
});
