// What the op table's small cases do not reach: long rows, ragged tiles, and the ops that only models use. Each is
// compared with the CPU, whose kernels have tests of their own against independent references.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lanewise from "lanewise";
import { loadNpz } from "lanewise/io";
import * as nn from "lanewise/nn";
import { backendOf } from "../../dist/core/device.js";
import { own } from "../../dist/core/frame.js";
import { attention } from "../../dist/ops/attention.js";
import { fullRange } from "../../dist/ops/quantized/convert.js";
import { quantizedConv, quantizedMatmul } from "../../dist/ops/quantized/product.js";
import { rope } from "../../dist/ops/rope.js";
import { blockOf, QUANTIZED_FORMATS } from "../../dist/ops/stored/formats.js";
import { storedLinear, storedRows } from "../../dist/ops/stored/matrix.js";
import { MatrixWriter } from "../../dist/ops/stored/writer.js";
import { call } from "../../dist/tensor.js";
import { assertOutputsClose } from "../models/support.js";
import { specialMismatches } from "./special-values.js";
import { arraysOf, sharedDevice } from "./support.js";

const { compile, defaultDevice, grad, manualSeed, rand, randint, randn, randperm, scope, tensor } = lanewise;
const { device, counted } = await sharedDevice();

/** `compute` gets functions that make the same random inputs on either device, and gives a list of tensors. */
function same(name, compute, tolerance = 1e-5) {
  test(name, async () => {
    const on = (where) => {
      manualSeed(5);
      const makers = {
        device: where,
        floats: (...shape) => randn(shape).to(where),
        integers: (dtype, low, high, ...shape) => randint(low, high, shape, { dtype }).to(where),
      };
      return scope(() => [arraysOf({ ...compute(makers) })])[0];
    };
    assertOutputsClose(await on(device), await on(defaultDevice()), tolerance);
  });
}

test("NaN, infinities, large arguments and 64-bit integers come out as on the CPU", async () => {
  assert.deepEqual(await specialMismatches(lanewise, nn, device), []);
});

same(
  "a seed gives the CPU's bits",
  ({ device }) => {
    manualSeed(2n ** 40n + 3n);
    return [
      rand([1001], { device }),
      randint(0, 1000, [37], { device }),
      randperm(300, { device }),
      rand([99], { device }).bernoulli(),
    ];
  },
  0,
);

same("a seed gives the CPU's normal numbers", ({ device }) => [randn([1001], { device })]);

same("reductions in several parts, and across rows", ({ floats, integers }) => {
  const [long, wide, whole] = [floats(2, 20_001), floats(70, 1030), integers("int32", -9, 9, 20_001)];
  return [
    long.abs().sum(1),
    long.abs().mean(),
    long.amin({ dim: 1, keepdim: true }),
    long.argmax(1),
    wide.sum(0),
    wide.argmin(0),
    whole.sum(),
    whole.argmax(),
  ];
});

same("long rows", ({ floats }) => {
  const x = floats(3, 1001);
  return [
    x.softmax(1),
    x.t().logSoftmax(0),
    nn.layerNorm(x.add(50), [1001], { weight: floats(1001), bias: floats(1001) }),
    nn.rmsNorm(x, [1001]),
    x.cumsum(1),
  ];
});

same(
  "sorting is stable",
  ({ integers }) => {
    const x = integers("float32", 0, 40, 3, 777);
    return [x.argsort(1), x.t().sort({ dim: 0, descending: true }).indices, x.long().topk(5).indices];
  },
  0,
);

same("products of every layout, whole and ragged", ({ floats }) =>
  [
    [36, 16, 40],
    [37, 19, 11],
    [1, 260, 12],
    [1, 131, 7],
    [5, 0, 3],
  ].flatMap(([m, k, n]) =>
    [floats(m, k), floats(k, m).t()].flatMap((a) => [floats(k, n), floats(n, k).t()].map((b) => a.matmul(b))),
  ),
);

same("what lies beside a ragged operand does not reach the product", ({ floats }) => {
  const fenced = () => floats(8, 8).fill_(Number.NaN).narrow(0, 0, 5).narrow(1, 0, 5).copy_(floats(5, 5));
  return [fenced().matmul(fenced()), fenced().t().matmul(fenced().t())];
});

same("epilogues", ({ floats }) => {
  const fn = compile((a, b, scale, residual) => [
    nn.gelu(a.matmul(b).mul(scale).add(scale).add(residual)),
    a
      .matmul(b.neg())
      .add(residual.narrow(-1, 0, 1))
      .relu(),
  ]);
  return [8, 7].flatMap((n) => fn(floats(2, 9, 12), floats(12, n), floats(n), floats(2, 9, n)));
});

same("a chain is cut at the limit of buffers", ({ floats }) => [
  compile((...parts) => parts.reduce((a, b) => a.mul(0.5).add(b)))(...Array.from({ length: 12 }, () => floats(5))),
]);

same(
  "convolutions and their gradients",
  ({ floats }) =>
    [
      [[2, 8, 19, 17], [12, 8, 3, 3], { padding: 1, stride: 2 }],
      [[2, 8, 13, 13], [8, 1, 3, 3], { padding: 1, groups: 8 }],
      [[1, 6, 9, 9], [6, 1, 2, 3], { dilation: 2, stride: 2, groups: 6 }],
      [[3, 10, 7, 7], [6, 5, 3, 1], { groups: 2 }],
      [[2, 8, 9, 9], [4, 8, 1, 1], {}],
    ].flatMap(([image, filters, settings]) => {
      const leaves = [floats(...image), floats(...filters)].map((x) => x.requiresGrad_());
      const y = nn.conv2d(...leaves, { bias: floats(filters[0]), ...settings });
      return [y, ...grad(y.sin().sum(), leaves)];
    }),
  1e-4,
);

same(
  "products of codes are exact",
  ({ floats, integers }) => {
    const factor = (dtype, channels, ...shape) => {
      const [low, high] = dtype === "int8" ? [-128, 128] : [0, 256];
      return { codes: integers(dtype, low, high, ...shape), zero: integers(dtype, low, high, ...channels) };
    };
    const scaled = (each) => ({
      ...each,
      scale: floats(...each.zero.shape)
        .abs()
        .sign()
        .mul(2 ** -5),
    });
    const output = { ...scaled(factor("uint8", [])), range: fullRange("uint8") };
    output.scale = output.scale.mul(1024);
    const convolved = (finish, dress, filters, settings) =>
      call(
        "quantizedConv",
        (x, w, o) => quantizedConv(x, w, settings, { output: o }),
        dress(factor("uint8", [], 1, 8, 6, 6)),
        dress(factor("int8", [filters[0]], ...filters)),
        finish,
      );
    const plain = (each) => each;
    return [
      ...[
        [9, 2000, 12],
        [1, 333, 7],
      ].map(([m, k, n]) =>
        call("quantizedMatmul", quantizedMatmul, factor("uint8", [], m, k), factor("int8", [n], k, n), {
          bias: integers("int32", -9, 9, n),
        }),
      ),
      convolved(undefined, plain, [5, 8, 3, 3], { padding: 1 }),
      convolved(output, scaled, [12, 8, 3, 3], { padding: 1 }),
      convolved(output, scaled, [8, 1, 3, 3], { padding: 1, groups: 8 }),
    ];
  },
  0,
);

same("attention over a cache, with every setting", ({ floats, device }) => {
  const [key, value] = [floats(2, 2, 150, 6), floats(2, 2, 150, 8)];
  for (const cache of [key, value]) cache.narrow(2, 140, 10).fill_(Number.NaN);
  const lengths = tensor([140, 3], { dtype: "int32", device });
  return [
    call("attention", attention, floats(2, 4, 1, 6), key, value, { lengths, causal: true }),
    call("attention", attention, floats(2, 4, 5, 6), key, value, {
      lengths,
      causal: true,
      window: 100,
      softcap: 2,
      sinks: floats(4),
    }),
    call("attention", attention, floats(2, 4, 5, 6), key, value, { lengths, mask: floats(5, 150).gt(0) }),
  ];
});

same("attention drops the same weights, forwards and backwards", ({ floats }) => {
  const operands = [4, 2, 2].map((heads) => floats(2, heads, 133, 6).requiresGrad_());
  manualSeed(6);
  const output = nn.scaledDotProductAttention(...operands, { isCausal: true, dropoutP: 0.2, enableGqa: true });
  return [output.detach(), ...grad(output.square().sum(), operands)];
});

same("rope", ({ floats, integers }) => [
  call("rope", rope, floats(2, 3, 5, 8), floats(9, 4), floats(9, 4), integers("int64", 0, 9, 2, 5)),
  call("rope", rope, floats(2, 5, 3, 8).transpose(1, 2), floats(5, 3), floats(5, 3), undefined, true),
]);

const blocks = await arraysOf(await loadNpz(new URL("../unit/quant/vectors/blocks.npz", import.meta.url)));

for (const format of Object.keys(QUANTIZED_FORMATS)) {
  test(`${format} gives the floats of the gguf package, by rows and in products`, async () => {
    const { size, bytes } = blockOf(format);
    const [rows, depth] = [7, 2 * size];
    const repeated = ({ data }, length) => data.constructor.from({ length }, (_, i) => data[i % data.length]);
    const floats = tensor(repeated(blocks[`${format}.floats`], rows * depth), { shape: [rows, depth] });
    const writer = new MatrixWriter("test", backendOf("test", device), { format, rows, depth });
    writer.write(repeated(blocks[`${format}.blocks`], rows * 2 * bytes));
    const matrix = writer.finish();
    const [ids, x] = [tensor([6, 0, 3], { dtype: "int32" }), randn([5, depth])];
    const results = call(
      "storedLinear",
      (...given) => {
        own(matrix.data);
        return [storedRows(matrix, given[0]), storedLinear(given[1], matrix), storedLinear(given[2], matrix)];
      },
      ...[ids, x, x.select(0, 0)].map((each) => each.to(device)),
    );
    const expected = [floats.indexSelect(0, ids), x.matmul(floats.t()), floats.matmul(x.select(0, 0))];
    assertOutputsClose(await arraysOf({ ...results }), await arraysOf({ ...expected }), 1e-5);
  });
}

test("a new shape compiles no shader", async () => {
  const run = (rows) =>
    scope(() => [
      randn([rows, 8], { device })
        .matmul(randn([8, 4], { device }))
        .softmax(0)
        .t()
        .exp()
        .sum(1)
        .data(),
    ])[0];
  await run(3);
  assert.equal((await counted(() => run(1000))).pipelines, 0);
});
