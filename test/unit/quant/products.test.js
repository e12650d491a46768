import assert from "node:assert/strict";
import { test } from "node:test";
import { framed } from "../../../dist/core/frame.js";
import { buffersOf } from "../../../dist/graph/buffers.js";
import { quantizedConv, quantizedMatmul } from "../../../dist/ops/quantized/product.js";
import { transpose } from "../../../dist/ops/view.js";
import { StepCode } from "../../../dist/wasm/step-code.js";
import { testBackend } from "../../support/devices.js";
import { BYTES, CODE_RANGES, codeOf, Draws, filled, onEachDot, read, upload, uploadAll } from "./support.js";

const f32 = Math.fround;

const at = (array, index) => (array ? array.elements[array.elements.length > 1 ? index : 0] : 0);

/** Two factors and a finish, with every kind of zero point, scale, bias and output among the draws. */
function drawProduct(draws, inputShape, weightShape, columns, depth) {
  const [input, weight] = [inputShape, weightShape].map((shape) => ({
    codes: draws.codes(draws.oneOf(...BYTES), shape),
  }));
  if (draws.fraction() < 0.5) {
    // The narrow dot takes codes that mostly lie near their mean.
    const reach = draws.oneOf(5, 20, 50);
    const middle = draws.integer(...CODE_RANGES[input.codes.dtype].map((end, side) => end + (side ? -reach : reach)));
    input.codes = draws.array(input.codes.dtype, inputShape, (_, i) =>
      draws.fraction() < 0.02 ? input.codes.elements[i] : middle + draws.integer(-reach, reach),
    );
  }
  const perColumn = () => draws.oneOf([], [columns]);
  input.zero = draws.oneOf(undefined, draws.codes(input.codes.dtype, []));
  weight.zero = draws.oneOf(undefined, draws.codes(weight.codes.dtype, perColumn()));
  const kind = draws.oneOf("integers", "floats", "codes");
  const sums = draws.array("int32", [columns], () => draws.integer(-50000, 50000));
  const finish = { bias: draws.oneOf(undefined, sums, kind === "integers" ? sums : draws.floats([columns])) };
  if (kind === "integers") return { input, weight, finish };
  input.scale = draws.floats([], 0.01, 0.02);
  weight.scale = draws.floats(perColumn(), 0.01, 0.02);
  if (kind === "floats") return { input, weight, finish };
  const dtype = draws.oneOf(...BYTES);
  const [least, most] = CODE_RANGES[dtype];
  const range = { dtype, least: least + draws.oneOf(0, 40), most: most - draws.oneOf(0, 40) };
  const scale = draws.floats([], 0.02 * Math.sqrt(depth + 1), 0.1 * Math.sqrt(depth + 1));
  return { input, weight, finish: { ...finish, output: { scale, zero: draws.codes(dtype, []), range } } };
}

/** `sums` lists each exact sum with its column. */
function checkProduct(backend, { input, weight, finish }, multiply, sums, label) {
  const { bias, output } = finish;
  const onDevice = { bias: upload(backend, bias), output: uploadAll(backend, output) };
  const actual = read(multiply(uploadAll(backend, input), uploadAll(backend, weight), onDevice));
  assert.equal(actual.length, sums.length, label);
  sums.forEach(([products, column], i) => {
    const sum = products + (bias?.dtype === "int32" ? at(bias, column) : 0);
    const scale = f32(at(input.scale, 0) * at(weight.scale, column));
    if (!input.scale) assert.equal(actual[i], sum, label);
    else if (output) {
      const shift = bias?.dtype === "float32" ? at(bias, column) / at(output.scale, 0) : 0;
      const quotient = f32(f32(sum) * f32(scale / at(output.scale, 0))) + shift;
      // Some builds add the shift with one rounding, and some with two.
      const slacks = shift ? [-1e-4, 1e-4] : [0];
      const allowed = slacks.map((slack) => codeOf(quotient + slack, at(output.zero, 0), output.range));
      assert.ok(allowed.includes(actual[i]), `${label}: ${actual[i]}, ${allowed}`);
    } else {
      const expected = sum * scale + (bias?.dtype === "float32" ? at(bias, column) : 0);
      assert.ok(
        Math.abs(actual[i] - expected) <= 3e-7 * (Math.abs(expected) + 1),
        `${label}: ${actual[i]}, ${expected}`,
      );
    }
  });
}

function checkMatmul(backend, draws, [aItems, bItems], [rows, depth, columns]) {
  const product = drawProduct(draws, [...aItems, rows, depth], [...bItems, depth, columns], columns, depth);
  const { input, weight } = product;
  const sums = [];
  const [outer, inner] = [0, 1].map((dim) => Math.max(aItems[dim] ?? 1, bItems[dim] ?? 1));
  const itemOf = ([first = 1, second = 1], item) => (Math.floor(item / inner) % first) * second + (item % second);
  for (let item = 0; item < outer * inner; item++) {
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        let sum = 0;
        for (let k = 0; k < depth; k++) {
          const a = input.codes.elements[(itemOf(aItems, item) * rows + row) * depth + k] - at(input.zero, 0);
          sum +=
            a *
            (weight.codes.elements[(itemOf(bItems, item) * depth + k) * columns + column] - at(weight.zero, column));
        }
        sums.push([sum, column]);
      }
    }
  }
  checkProduct(backend, product, quantizedMatmul, sums, `${aItems} ${bItems} ${rows}x${depth}x${columns}`);
}

function checkConv(backend, draws, { groups, channels, filters, isPlain3x3 }, size = 9) {
  const rank = isPlain3x3 ? 2 : draws.oneOf(1, 2, 2, 2, size < 10 && channels < 4 ? 3 : 2);
  const sizes = (least, most) => Array.from({ length: rank }, () => draws.integer(least, most));
  const isPointwise = !isPlain3x3 && draws.fraction() < 0.2;
  const [kernel, stride, dilation] = isPlain3x3
    ? [3, 1, 1].map((each) => [each, each])
    : [3, 2, 2].map((most) => sizes(1, isPointwise ? 1 : most));
  const [padding, padAfter] = [2, 3].map((most) => sizes(0, isPointwise ? 0 : most));
  const [batch, spatial, columns] = [
    draws.integer(1, 2),
    sizes(isPlain3x3 ? 7 : 5, rank === 3 ? 5 : size),
    groups * filters,
  ];
  const outputs = spatial.map((length, d) => {
    return Math.floor((length + padding[d] + padAfter[d] - (kernel[d] - 1) * dilation[d] - 1) / stride[d]) + 1;
  });
  const placesOf = (shape) =>
    shape.reduce((all, n) => all.flatMap((p) => [...Array(n).keys()].map((i) => [...p, i])), [[]]);
  const [taps, area] = [placesOf(kernel), spatial.reduce((a, b) => a * b)];
  const shapes = [
    [batch, groups * channels, ...spatial],
    [columns, channels, ...kernel],
  ];
  const product = drawProduct(draws, ...shapes, columns, channels * taps.length);
  const { input, weight } = product;
  const windows = placesOf(outputs).map((place) =>
    taps.map((tap) => {
      const source = place.map((o, d) => o * stride[d] + tap[d] * dilation[d] - padding[d]);
      return source.every((s, d) => s >= 0 && s < spatial[d])
        ? source.reduce((flat, s, d) => flat * spatial[d] + s, 0)
        : -1;
    }),
  );
  const sums = placesOf([batch, columns]).flatMap(([item, column]) =>
    windows.map((window) => {
      let sum = 0;
      for (let channel = 0; channel < channels; channel++) {
        const plane = ((item * groups + Math.floor(column / filters)) * channels + channel) * area;
        window.forEach((source, tap) => {
          const w = weight.codes.elements[(column * channels + channel) * taps.length + tap] - at(weight.zero, column);
          if (source >= 0) sum += w * (input.codes.elements[plane + source] - at(input.zero, 0));
        });
      }
      return [sum, column];
    }),
  );
  const settings = { stride, dilation, padding, padAfter, groups };
  const convolve = (x, w, finish) => quantizedConv(x, w, settings, finish);
  checkProduct(backend, product, convolve, sums, JSON.stringify([shapes, settings]));
}

function repeat(times, seed, check, options) {
  onEachDot((backend) => {
    const draws = new Draws(seed);
    for (let i = 0; i < times; i++) framed(() => void check(backend, draws));
  }, options);
}

test("matrix products match a plain loop at ragged and empty sizes", () => {
  repeat(120, 1, (backend, draws) => {
    checkMatmul(backend, draws, [[], []], [draws.integer(0, 11), draws.integer(0, 40), draws.integer(1, 21)]);
  });
});

test("batches broadcast", () => {
  repeat(40, 2, (backend, draws) => {
    const items = () => draws.oneOf([], [1, 1], [2, 1], [1, 3], [2, 3]);
    checkMatmul(backend, draws, [items(), items()], [draws.integer(1, 6), draws.integer(1, 20), draws.integer(1, 10)]);
  });
});

test("a weight may be a transposed view", () => {
  onEachDot((backend) => {
    const a = upload(backend, { dtype: "uint8", shape: [1, 3], elements: [1, 2, 255] });
    const b = upload(backend, { dtype: "int8", shape: [2, 3], elements: [1, 10, 100, -1, 0, -128] });
    assert.deepEqual(read(quantizedMatmul({ codes: a }, { codes: transpose(b, 0, 1) })), [25521, -32641]);
  });
});

test("dense and grouped convolutions match a plain loop", () => {
  repeat(80, 3, (backend, draws) => {
    const shape = {
      groups: draws.oneOf(1, 1, 2, 3),
      channels: draws.oneOf(1, 2, 3, 4, 5, 17),
      filters: draws.oneOf(2, 8, 19),
    };
    checkConv(backend, draws, shape);
  });
});

test("3x3 convolutions, which may go through Winograd, match a plain loop", () => {
  repeat(10, 6, (backend, draws) => {
    const [channels, filters] = [draws.oneOf(16, 24), draws.oneOf(16, 24)];
    checkConv(backend, draws, { groups: 1, channels, filters, isPlain3x3: true }, 20);
  });
});

test("3x3 convolutions are exact where Winograd's points are greatest", () => {
  // A point is greatest where the codes' signs are those of its row times those of its column. Each 6 signs get a channel.
  const signsAgree = (signs, y, x) => ((signs >> (y % 6)) & 1) === ((signs >> (x % 6)) & 1);
  const draws = new Draws(0);
  const pixelAt = (channel, y, x) => (signsAgree(channel, y, x) === channel < 64 ? 255 : 0);
  const tapAt = (filter, y, x) => (signsAgree(filter, y, x) === filter < 8 ? -128 : 127);
  const image = draws.array("uint8", [1, 128, 10, 10], (_, i) => pixelAt((i / 100) | 0, ((i / 10) | 0) % 10, i % 10));
  const taps = draws.array("int8", [16, 128, 3, 3], (_, i) => tapAt((i / (128 * 9)) | 0, ((i / 3) | 0) % 3, i % 3));
  const expected = Array.from({ length: 16 * 64 }, (_, i) => {
    let sum = 0;
    for (let k = 0; k < 128 * 9; k++) {
      const [channel, y, x] = [(k / 9) | 0, ((k / 3) | 0) % 3, k % 3];
      sum += pixelAt(channel, ((i >> 3) & 7) + y, (i & 7) + x) * (tapAt(i >> 6, y, x) - 127);
    }
    return sum;
  });
  onEachDot((backend) => {
    const weight = { codes: upload(backend, taps), zero: filled(backend, "int8", 127, []) };
    assert.deepEqual(read(quantizedConv({ codes: upload(backend, image) }, weight, {})), expected);
  });
});

test("without a dot of whole bytes, Winograd takes 3x3 convolutions of 7x7 pixels, and not of 3x3", (t) => {
  const { mock } = t.mock.method(StepCode.prototype, "begin");
  const lastKernel = (side, winograd) => {
    const backend = testBackend({ kernels: "simd", winograd });
    const [x, weight] = [
      [1, 16, side + 2, side + 2],
      [16, 16, 3, 3],
    ];
    const factorOf = (shape) => ({ codes: filled(backend, "int8", 1, shape) });
    framed(() => void quantizedConv(factorOf(x), factorOf(weight), {}));
    backend.dispose();
    return mock.calls.at(-1).arguments[0];
  };
  assert.notEqual(lastKernel(7, true), lastKernel(7, false));
  assert.equal(lastKernel(3, true), lastKernel(3, false));
});

test("3x3 convolutions of the extreme codes are exact, on both sides of Winograd's most channels", () => {
  onEachDot((backend) => {
    for (const channels of [912, 920]) {
      const x = { codes: filled(backend, "uint8", 255, [1, channels, 14, 14]) };
      const weight = {
        codes: filled(backend, "int8", -128, [16, channels, 3, 3]),
        zero: filled(backend, "int8", 127, []),
      };
      assert.deepEqual(new Set(read(quantizedConv(x, weight, {}))), new Set([9 * channels * 255 * -255]));
    }
  });
});

test("a constant weight that is held only in packed form can be read again", () => {
  onEachDot((backend) => {
    const draws = new Draws(7);
    const stored = draws.array("int8", [70, 11], () => draws.integer(-40, 40) * (draws.fraction() < 0.15 ? 3 : 1));
    const weight = upload(backend, stored);
    weight.storage.constant = true;
    const a = filled(backend, "uint8", 1, [1, 70]);
    const nodes = [];
    const run = backend.run;
    backend.run = (node) => nodes.push(node);
    quantizedMatmul({ codes: a }, { codes: weight });
    backend.run = run;
    const buffers = buffersOf(nodes, { inputs: [], outputs: [], weights: [] });
    backend.compile({ nodes, buffers, parameters: [], weights: [] }).release();
    assert.ok(weight.storage.memory.restore, "the original is still held");
    assert.deepEqual(
      read(weight),
      stored.elements.map((each) => each + 0),
    );
  });
});

test("depthwise convolutions match a plain loop", () => {
  repeat(60, 4, (backend, draws) =>
    checkConv(backend, draws, { groups: draws.oneOf(2, 9, 16, 37), channels: 1, filters: 1 }),
  );
});

test("products of many tiles are as exact on two threads", () => {
  const large = (backend, draws) => {
    checkMatmul(backend, draws, [[], []], [80, 300, 203]);
    checkConv(backend, draws, { groups: 1, channels: 12, filters: 20 }, 30);
    checkConv(backend, draws, { groups: 1, channels: 16, filters: 72, isPlain3x3: true }, 17);
    checkConv(backend, draws, { groups: 100, channels: 1, filters: 1 }, 40);
  };
  repeat(1, 5, large, { threads: 2 });
});
