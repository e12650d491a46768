import assert from "node:assert/strict";
import { test } from "node:test";
import { apply } from "../../../dist/core/apply.js";
import { channelsLastStrides, contiguousStrides } from "../../../dist/core/layout.js";
import { conv, convFilterGradientOp, convOp, convTranspose, convTransposeOp } from "../../../dist/ops/conv.js";
import { cast } from "../../../dist/ops/copy.js";
import { fromHost } from "../../../dist/ops/transfer.js";
import { expand } from "../../../dist/ops/view.js";
import { rankMethods } from "../../../dist/wasm/bindings/products/conv-method.js";
import { convShape } from "../../../dist/wasm/bindings/products/conv-node.js";
import { onEachBuild } from "../../support/devices.js";
import {
  anyEpilogue,
  anyLayout,
  assertClose,
  checkEach,
  elementsOf,
  referenceConv,
  seeded,
  upload,
} from "./support.js";

const DIRECT_ERROR = 2e-6;
const WINOGRAD_ERROR = 1e-5;

// Settings that take one kind of method wherever it can serve, whatever it costs.
const CHANNELS_LAST = { winograd: false, convMethods: ["direct", "transposed", "depthwise"] };
const PLANAR = { winograd: false, convMethods: ["planar"] };
const PLANAR_WINOGRAD = { convMethods: ["planar Winograd"] };
const WINOGRAD = { convMethods: ["winograd"] };

/** `channels` and `filters` are for one group. */
function convCase(random, { items = 1, groups = 1, channels, filters, sizes, kernel, error = DIRECT_ERROR, ...rest }) {
  const each = (setting, byDefault) => kernel.map((_, dim) => setting?.[dim] ?? setting ?? byDefault);
  const [stride, dilation, padBefore] = [each(rest.stride, 1), each(rest.dilation, 1), each(rest.padBefore, 0)];
  const padAfter = each(rest.padAfter ?? padBefore);
  const room = sizes.map((size, dim) => size + padBefore[dim] + padAfter[dim] - (kernel[dim] - 1) * dilation[dim] - 1);
  if (room.some((size) => size < 0)) return undefined;
  const outputSizes = room.map((size, dim) => Math.floor(size / stride[dim]) + 1);
  const shapes = [
    [items, groups * channels, ...sizes],
    [groups * filters, channels, ...kernel],
    [items, groups * filters, ...outputSizes],
  ];
  const arrays = shapes.map(random.array);
  const geometry = { stride, dilation, padBefore, padAfter, groups };
  const expected = referenceConv(...arrays, geometry);
  return {
    arrays,
    layouts: shapes.map((shape) => anyLayout(random, shape.length)),
    geometry,
    extra: room.map((size, dim) => size % stride[dim]),
    expected,
    epilogues: [expected.output, expected.xGrad].map((product) => anyEpilogue(random, product, 1, error)),
    error,
  };
}

/** Checks the convolution, its transpose and its filter gradient, and the first two with an epilogue, in both orders. */
function checkCase(backend, { arrays, layouts, geometry, extra, expected, epilogues, error }, dtype = "float32") {
  const label = `${arrays.map(({ shape }) => `[${shape}]`).join(" ")} ${JSON.stringify([geometry, layouts])}`;
  const [x, weight, y] = arrays.map((array, i) => cast(upload(backend, array, layouts[i]), dtype));
  const settings = { ...geometry, padding: geometry.padBefore, outputPadding: extra };
  assertClose(conv(x, weight, undefined, settings), expected.output, `conv ${label}`, error);
  assertClose(convTranspose(y, weight, undefined, settings), expected.xGrad, `transposed ${label}`, error);
  const filterAttrs = { ...geometry, shape: weight.shape, strides: contiguousStrides(weight.shape) };
  assertClose(apply(convFilterGradientOp, [x, y], filterAttrs), expected.weightGrad, `gradient ${label}`, error);
  if (dtype !== "float32") return;

  const exact = { ...geometry, padAfter: geometry.padAfter.map((pad, dim) => pad - extra[dim]) };
  [
    [convOp, x],
    [convTransposeOp, y],
  ].forEach(([op, input], i) => {
    const { activation, tolerance } = epilogues[i];
    for (const planar of [false, true]) {
      const fused = apply(op, [input, weight, ...epilogues[i].upload(backend)], { ...exact, activation, planar });
      assertClose(fused, epilogues[i].expected, `${op.name} with an epilogue, planar: ${planar} ${label}`, tolerance);
    }
  });
}

function checkCases(cases, settings) {
  checkEach(cases, (backend, item) => {
    backend.settings = { ...backend.settings, ...settings };
    checkCase(backend, item);
  });
}

function anyCases(seed, total, grouping) {
  const random = seeded(seed);
  const cases = [];
  while (cases.length < total) {
    const rank = random.pick([1, 2, 2, 3]);
    const each = (choices) => Array.from({ length: rank }, () => random.pick(choices));
    const item = convCase(random, {
      items: random.integer(1, 2),
      sizes: each(
        [
          [1, 5, 14, 33],
          [1, 4, 7, 10],
          [2, 3, 5],
        ][rank - 1],
      ),
      kernel: each(rank === 3 ? [1, 2, 3] : [1, 2, 3, 3, 5]),
      stride: each([1, 1, 2, 3]),
      dilation: each([1, 1, 1, 2]),
      padBefore: each([0, 0, 1, 2, 4]),
      padAfter: each([0, 0, 1, 3]),
      ...grouping(random),
    });
    if (item) cases.push(item);
  }
  return cases;
}

const dense = ({ pick }) => ({ channels: pick([1, 2, 3, 4, 9]), filters: pick([1, 3, 6, 8, 13]) });
const grouped = ({ pick }) => ({ groups: pick([2, 3]), channels: pick([2, 3, 8]), filters: pick([1, 2, 5, 9]) });
const depthwise = ({ pick }) => ({ groups: pick([2, 3, 5, 8, 14, 16, 23, 36]), channels: 1, filters: pick([1, 1, 2]) });

for (const [name, grouping] of Object.entries({ dense, grouped, depthwise })) {
  test(`${name} convolutions are right in any geometry and layout, by each method`, () => {
    const cases = anyCases(name.length, 70, grouping);
    checkCases(cases, CHANNELS_LAST);
    const flat = cases.filter(({ geometry }) => geometry.stride.length < 3);
    checkCases(flat, PLANAR);
    const loosened = ({ tolerance, ...rest }) => ({ ...rest, tolerance: (tolerance * WINOGRAD_ERROR) / DIRECT_ERROR });
    const rough = flat.map((item) => ({ ...item, error: WINOGRAD_ERROR, epilogues: item.epilogues.map(loosened) }));
    for (const method of [WINOGRAD, PLANAR_WINOGRAD]) checkCases(rough, method);
  });
}

test("float64 convolutions are right", () => {
  const cases = anyCases(4, 8, grouped).map((item) => ({ ...item, error: 1e-14 }));
  checkEach(cases, (backend, item) => checkCase(backend, item, "float64"));
});

test("convolutions of several tiles, passes and parts are right", () => {
  const random = seeded(6);
  const cases = [
    { channels: 130, filters: 20, sizes: [6, 5], kernel: [3, 3], padBefore: 1 },
    { channels: 3, filters: 16, sizes: [70, 80], kernel: [3, 3], padBefore: 1, stride: 2 },
    { channels: 9, filters: 530, sizes: [3, 4], kernel: [1, 1], items: 3 },
    { channels: 300, filters: 2, sizes: [210], kernel: [4], padBefore: 1, stride: 2 },
    { channels: 150, filters: 2, sizes: [3, 9], kernel: [2, 5], padBefore: 2, items: 9 },
    { groups: 8, channels: 1, filters: 1, sizes: [700], kernel: [5], padBefore: 2, items: 2 },
    { channels: 0, filters: 3, sizes: [4, 4], kernel: [3, 3], padBefore: 1 },
    { channels: 2, filters: 3, sizes: [4, 4], kernel: [3, 3], padBefore: 1, items: 0 },
  ].map((spec) => convCase(random, spec));
  for (const method of [CHANNELS_LAST, PLANAR]) checkCases(cases, method);
});

test("planar convolutions are right over several tiles, in rows short and long, for each block of filters", () => {
  const random = seeded(8);
  const cases = [
    { channels: 1, filters: 1, sizes: [4500], kernel: [9], padBefore: 4 },
    { channels: 2, filters: 2, sizes: [13, 270], kernel: [3, 2], padBefore: 1, dilation: [2, 5] },
    { channels: 2, filters: 11, sizes: [60, 37], kernel: [2, 3], padBefore: [0, 2] },
    { channels: 1, filters: 7, sizes: [2101], kernel: [2], stride: 3, groups: 2 },
    { channels: 3, filters: 1, sizes: [50, 5], kernel: [4, 1], stride: 2, padBefore: 6 },
    { channels: 1, filters: 3, sizes: [140000], kernel: [3], stride: 2 },
    { channels: 2, filters: 2, sizes: [70003], kernel: [4], stride: 4, padBefore: 1 },
    { channels: 3, filters: 5, sizes: [9, 400], kernel: [2, 9], stride: [2, 7], padBefore: [1, 8] },
    { channels: 300, filters: 2, sizes: [7, 540], kernel: [2, 2], padBefore: 1 },
  ].map((spec) => convCase(random, spec));
  checkCases(cases, PLANAR);
});

/** How a device would compute the convolution of these shapes, with Winograd's variant as F(outputs, taps). */
function methodOf(shapes, geometry, { transposed = false, strides = channelsLastStrides, ...settings } = {}) {
  const [x, weight, y] = shapes.map((shape) => ({ shape, strides: strides(shape) }));
  const [{ name, variant }] = rankMethods(convShape(x, weight, y, geometry, transposed), {
    winograd: true,
    ...settings,
  });
  if (!variant) return name;
  const sides = variant.sides.filter(({ points }) => points > 1).map(({ outputs, taps }) => `F(${outputs}, ${taps})`);
  return sides.join(" ") + (variant.keepsTaps ? " from taps" : "");
}

test("each Winograd variant is right, within its error", () => {
  const random = seeded(7);
  const table = [
    ["F(4, 3) F(4, 3)", { channels: 32, filters: 32, sizes: [16, 16], kernel: [3, 3], padBefore: 1 }],
    ["F(4, 3) F(4, 3)", { channels: 29, filters: 43, sizes: [15, 13], kernel: [3, 3], padBefore: [0, 3], items: 2 }],
    ["F(2, 3) F(2, 3)", { channels: 70, filters: 67, sizes: [2, 6], kernel: [3, 3], padBefore: 1, items: 9 }],
    ["F(4, 5) F(4, 5)", { channels: 22, filters: 37, sizes: [12, 11], kernel: [5, 5], padBefore: 1, items: 2 }],
    ["F(4, 3) F(4, 3) from taps", { channels: 331, filters: 305, sizes: [4, 8], kernel: [3, 3], padBefore: 1 }],
    ["F(5, 4) F(3, 2)", { channels: 3, filters: 10, sizes: [31, 22], kernel: [7, 4], padBefore: 3, stride: 2 }],
    ["F(6, 3) from taps", { channels: 331, filters: 305, sizes: [9], kernel: [3], padBefore: 2, dilation: 2 }],
    ["F(5, 4)", { channels: 9, filters: 6, sizes: [900], kernel: [11], padBefore: 15, dilation: 3 }],
    ["F(5, 4)", { channels: 5, filters: 9, sizes: [23, 6], kernel: [7, 1], padBefore: [3, 0], groups: 2 }],
    ["F(4, 5)", { channels: 50, filters: 5, sizes: [130], kernel: [125], padBefore: 1 }],
    ["F(7, 2)", { channels: 6, filters: 13, sizes: [3, 150], kernel: [1, 16], padBefore: [0, 4], stride: [2, 8] }],
    ["F(7, 2)", { channels: 700, filters: 100, sizes: [20], kernel: [3], stride: 2 }],
  ];
  const cases = table.map(([, spec]) => convCase(random, { ...spec, error: WINOGRAD_ERROR }));
  const shapesOf = ({ arrays }) => arrays.map(({ shape }) => shape);
  assert.deepEqual(
    cases.map((item) => methodOf(shapesOf(item), item.geometry, WINOGRAD)),
    table.map(([variant]) => variant),
  );
  checkCases(cases, WINOGRAD);
});

test("planar Winograd is right for each length of filter, in each phase, over several tiles", () => {
  const random = seeded(9);
  const cases = [
    ...[2, 3, 4, 5, 6, 8, 9, 10, 64].map((taps) => ({ channels: 2, filters: 3, sizes: [83], kernel: [taps] })),
    { channels: 1, filters: 7, sizes: [16500], kernel: [3], padBefore: 1 },
    { channels: 2, filters: 2, sizes: [9001], kernel: [7], padBefore: 9, dilation: 3, groups: 2 },
    { channels: 2, filters: 4, sizes: [700], kernel: [5], padBefore: 16, dilation: 8, items: 2 },
    { channels: 1, filters: 2, sizes: [20000], kernel: [11], padBefore: 4, stride: 2 },
    { channels: 3, filters: 1, sizes: [500], kernel: [31], padBefore: 7, stride: 5 },
    { channels: 2, filters: 6, sizes: [90, 128], kernel: [3, 5], padBefore: [1, 2] },
    { channels: 3, filters: 2, sizes: [21, 50], kernel: [4, 7], padBefore: 3, stride: [2, 3], dilation: [2, 1] },
  ].map((spec) => convCase(random, { ...spec, error: WINOGRAD_ERROR }));
  for (const { arrays, geometry } of cases) {
    const shapes = arrays.map(({ shape }) => shape);
    assert.equal(methodOf(shapes, geometry, PLANAR_WINOGRAD), "planar Winograd");
  }
  checkCases(cases, PLANAR_WINOGRAD);
});

test("the usual shapes get the methods that suit them", () => {
  const choice = (channels, filters, kernel, sizes, { stride = 1, dilation = 1, groups = 1, ...options } = {}) => {
    const each = (setting) => kernel.map(() => setting);
    const padBefore = kernel.map((taps) => ((taps - 1) * dilation) >> 1);
    const geometry = { stride: each(stride), dilation: each(dilation), padBefore, groups };
    const outputSizes = sizes.map((size) => (options.transposed ? size * stride : size / stride));
    const shapes = [
      [1, channels, ...sizes],
      [0, 0, ...kernel],
      [1, filters, ...outputSizes],
    ];
    return methodOf(shapes, geometry, options);
  };
  assert.equal(choice(16, 8, [9], [30000], { strides: contiguousStrides }), "planar Winograd");
  assert.equal(choice(16, 8, [9], [30000], { strides: contiguousStrides, winograd: false }), "planar");
  assert.equal(choice(8, 1, [5, 5], [256, 256]), "planar");
  assert.equal(choice(128, 128, [31, 31], [56, 56], { groups: 128 }), "planar Winograd");
  assert.equal(choice(32, 1, [7, 3], [172, 264]), "planar");
  assert.equal(choice(1, 1, [256], [44100]), "planar");
  assert.equal(choice(3, 3, [5, 5], [256, 256], { groups: 3 }), "planar");
  assert.equal(choice(144, 144, [3, 3], [56, 56], { groups: 144, strides: contiguousStrides }), "planar");
  assert.equal(choice(144, 144, [3, 3], [56, 56], { groups: 144 }), "depthwise");
  assert.equal(choice(64, 256, [1, 1], [56, 56]), "direct");
  assert.equal(choice(128, 64, [2, 2], [28, 28], { stride: 2, transposed: true }), "transposed");
  assert.equal(choice(64, 64, [3, 3], [56, 56]), "F(4, 3) F(4, 3)");
  assert.equal(choice(64, 64, [3, 3], [56, 56], { winograd: false }), "direct");
  assert.equal(choice(128, 128, [11], [5000], { dilation: 5 }), "F(5, 4)");
  assert.equal(choice(128, 128, [11], [5000], { dilation: 5, winograd: false }), "direct");
  assert.equal(choice(512, 512, [3], [6000], { stride: 2 }), "F(7, 2)");
  assert.equal(choice(512, 512, [3], [200], { stride: 2 }), "direct");
  assert.equal(choice(768, 768, [128], [250], { groups: 16 }), "F(5, 4)");
  assert.equal(choice(128, 64, [16], [1000], { stride: 8, transposed: true }), "F(7, 2)");
});

test("a NaN reaches the 16 outputs of its Winograd patch, or without Winograd the 9 windows that hold it", () => {
  const pixels = new Float32Array(32 * 18 * 18).with(2 * 18 + 2, Number.NaN);
  for (const winograd of [true, false]) {
    onEachBuild(
      (backend) => {
        const x = fromHost(backend, "float32", [32, 18, 18], pixels);
        const weight = expand(fromHost(backend, "float32", [], [1]), [32, 32, 3, 3]);
        assert.equal(elementsOf(conv(x, weight)).filter(Number.isNaN).length, 32 * (winograd ? 16 : 9));
      },
      { winograd },
    );
  }
});

test("without Winograd, a NaN reaches only the windows that hold it, for few filters too", () => {
  onEachBuild(
    (backend) => {
      const x = fromHost(backend, "float32", [1, 500], new Float32Array(500).with(250, Number.NaN));
      const weight = expand(fromHost(backend, "float32", [], [1]), [1, 1, 7]);
      assert.equal(elementsOf(conv(x, weight)).filter(Number.isNaN).length, 7);
    },
    { winograd: false },
  );
});

test("padding may differ between the sides", () => {
  onEachBuild((backend) => {
    const row = (...elements) => fromHost(backend, "float32", [1, 1, elements.length], elements);
    const transposed = convTranspose(row(1, 2), row(1, 1, 1), undefined, { stride: 2, padding: 0, padAfter: 1 });
    assert.deepEqual([...elementsOf(transposed)], [1, 1, 3, 2]);
    assert.deepEqual([...elementsOf(conv(row(1, 2, 3), row(1, 10), undefined, { padding: "same" }))], [21, 32, 3]);
    assert.deepEqual([...elementsOf(convTranspose(row(1, 2), row(3), undefined, { padding: -1 }))], [0, 3, 6, 0]);
  });
});

test("bad operands and settings are refused by name", () => {
  onEachBuild((backend) => {
    const zeros = (...shape) => expand(fromHost(backend, "float32", [], [0]), shape);
    const refuses = (op, shapes, settings, code, message) => {
      const [x, weight, bias] = shapes.map((shape) => zeros(...shape));
      assert.throws(() => op(x, weight, bias, settings), { name: "LanewiseError", code, message });
    };
    const image = [1, 4, 5, 5];
    refuses(conv, [image, [2, 3, 3, 3]], {}, "SHAPE", /input channels differ.*4 is not 3/);
    refuses(conv, [image, [3, 2, 3, 3]], { groups: 2 }, "SHAPE", /does not divide into 2 groups/);
    refuses(conv, [image, [2, 4, 7, 3]], {}, "SHAPE", /larger than the padded input/);
    refuses(conv, [image, [2, 4, 3]], {}, "SHAPE", /spatial dimensions/);
    refuses(conv, [image, [2, 4, 3, 3], [3]], {}, "SHAPE", /bias must have shape \[2\]/);
    refuses(conv, [image, [2, 4, 3, 3]], { stride: 0 }, "ARGUMENT", /stride must be an integer of at least 1/);
    refuses(conv, [image, [2, 4, 3, 3]], { padding: [1, 1, 1] }, "ARGUMENT", /padding must be one number or 2/);
    refuses(conv, [image, [2, 4, 3, 3]], { padding: "same", stride: 2 }, "ARGUMENT", /needs a stride of 1/);
    refuses(conv, [image, [2, 4, 3, 3]], { padding: 2 ** 20, stride: 2 ** 20 }, "LIMIT", /past the limit/);
    refuses(convTranspose, [image, [4, 2, 3, 3]], { outputPadding: 1 }, "ARGUMENT", /outputPadding/);
    refuses(convTranspose, [image, [4, 2, 3, 3]], { padding: 4 }, "SHAPE", /no output is left/);
  });
});
