// Each rewrite where it must fire, and where it must not. Eager code is the reference for the values.
import assert from "node:assert/strict";
import { test } from "node:test";
import { conv2d } from "lanewise/nn";
import { assertClose, leakless, wave } from "./support.js";

/** `ops` is the plan that is wanted, or a test of it. */
function plans(name, shapes, fn, ops) {
  test(
    name,
    leakless((compile) => {
      const inputs = () => shapes.map(wave);
      const run = compile(fn);
      const [actual, expected] = [run, fn].map((each) => [each(...inputs())].flat());
      for (const [i, result] of expected.entries()) assertClose(actual[i], result);
      if (typeof ops === "string") assert.equal(run.plan.ops.join(" "), ops);
      else assert.ok(ops(run.plan.ops), String(run.plan));
    }),
  );
}

const without = (op) => (ops) => !ops.includes(op);
const count = (op, times) => (ops) => ops.filter((other) => other === op).length === times;
const X = [6, 8];
const W = [8, 8];
const ROW = [8];

plans("dead code goes", [X], (x) => x.softmax(0) && x.neg(), "neg");
plans("a write to an argument is not dead", [X], (x) => x.select(0, 1).zero_() && x.neg(), "copy neg");

plans("a repeated node runs once", [X], (x) => x.softmax(1).add(x.softmax(1)), "softmax add");
plans("other attributes make another node", [X], (x) => x.softmax(0).add(x.softmax(1)), count("softmax", 2));
plans("a write in between makes another node", [X], (x) => x.softmax(1).add(x.neg_().softmax(1)), count("softmax", 2));

plans("constants are folded", [X], (x) => x.add(wave(ROW).exp().cumsum(0)), "add");
plans(
  "a constant that is written is not folded",
  [X],
  (x) => wave(X).select(0, 0).add_(x.sum(0)).cumsum(0),
  count("cumsum", 1),
);
plans(
  "a constant that grows is not folded",
  [[1]],
  (x) =>
    wave([99, 1])
      .matmul(wave([1, 99]))
      .cumsum(0)
      .add(x),
  count("matmul", 1),
);

plans("a transposing copy becomes strides", [X, X], (a, b) => a.t().contiguous().matmul(b), "matmul");
plans(
  "a copy whose original changes stays",
  [X, X],
  (a, b) => [a.t().contiguous(), a.zero_()][0].matmul(b),
  "copy copy matmul",
);

plans("elementwise ops make one pass", [X, ROW], (x, y) => x.mul(y).exp().sub(x).gt(1).float(), "chain");
plans("a value that is read twice ends a chain", [X], (x) => [x.exp()].flatMap((y) => [y, y.neg()]), "exp neg");
plans(
  "a cast to integers ends a chain",
  [X],
  (x) => x.mul(9).int().float().add(0.5),
  (ops) => ops.length > 1,
);

plans(
  "bias, residual and activation join a product",
  [X, W, ROW, X],
  (x, w, b, r) => x.matmul(w).add(b).add(r).relu(),
  "matmul",
);
plans(
  "a scale, a shift and a clamp join a convolution",
  [
    [1, 4, 5, 5],
    [8, 4, 3, 3],
    [8, 1, 1],
    [8, 1, 1],
  ],
  (x, w, scale, shift) => conv2d(x, w).mul(scale).add(shift).clamp(0, 6),
  "conv",
);
const FILTERED = [
  [2, 3, 6, 7],
  [5, 3, 3, 3],
];
plans("a convolution writes a contiguous result itself", FILTERED, (x, w) => conv2d(x, w).relu().contiguous(), "conv");
plans(
  "a convolution that is also read channels-last is copied",
  FILTERED,
  (x, w) => [conv2d(x, w)].flatMap((y) => [y.contiguous(), y.neg()]),
  "conv copy neg",
);
plans(
  "a product that is read twice keeps its value",
  [X, W],
  (x, w) => [x.matmul(w)].flatMap((y) => [y, y.relu()]),
  "matmul relu",
);
plans("what follows the activation stays outside", [X, W, ROW], (x, w, b) => x.matmul(w).relu().add(b), "matmul add");
plans(
  "a product does not move past a write to its weight",
  [X, W],
  (x, w) => [x.matmul(w), w.zero_()][0].relu(),
  "matmul copy relu",
);

const mean = (x, dim = -1) => x.mean(dim, { keepdim: true });
const normalized = (d, dim) => d.div(mean(d.square(), dim).add(1e-5).sqrt());
plans(
  "layer norm is recognized",
  [X, ROW, ROW],
  (x, w, b) =>
    normalized(x.sub(mean(x)))
      .mul(w)
      .add(b),
  "layerNorm",
);
plans("RMS norm is recognized", [X, ROW], (x, w) => w.mul(x.mul(mean(x.pow(2)).add(1e-6).rsqrt())), "rmsNorm");
const centered = (x, dim) => normalized(x.sub(mean(x, dim)), dim);
plans("instance norm is recognized", [[2, 300, 5]], (x) => centered(x.transpose(1, 2), -1), "channelNorm");
plans("so is one of an image", [[2, 4, 7, 5]], (x) => centered(x.permute([0, 3, 1, 2]), [2, 3]), "channelNorm");
plans(
  "a norm of each row of an image is no instance norm",
  [[2, 4, 7, 5]],
  (x) => centered(x.permute([0, 3, 1, 2]), -1),
  without("channelNorm"),
);
plans("another value's mean is no layer norm", [X, X], (x, y) => normalized(x.sub(mean(y))), without("layerNorm"));
plans("a norm over the first dimension is no RMS norm", [X], (x) => normalized(x, 0), without("rmsNorm"));
plans("a weight for each row stays outside a norm", [X, [6, 1]], (x, w) => normalized(x).mul(w), "rmsNorm mul");

const gelu = (x, root) => x.mul(x.div(root).erf().add(1)).mul(0.5);
const tanhGelu = (x, cubic) => x.mul(0.5).mul(x.add(x.pow(3).mul(cubic)).mul(0.7978845608).tanh().add(1));
plans("GELU is recognized", [X], (x) => gelu(x, Math.SQRT2), "gelu");
plans("GELU by tanh is recognized", [X], (x) => tanhGelu(x, 0.044715), "geluTanh");
plans("other constants are no GELU", [X], (x) => [gelu(x, 1.41), tanhGelu(x, 0.0447)], "chain chain");
plans("SiLU is recognized", [X], (x) => x.sigmoid().mul(x), "silu");
plans("a gate on another value is no SiLU", [X, X], (x, y) => y.sigmoid().mul(x), "chain");
const hardSwish = (x, shift) => x.mul(x.add(shift).clamp(0, 6)).div(6);
plans("hard swish is recognized", [X], (x) => hardSwish(x, 3), "hardswish");
plans("another shift is no hard swish", [X], (x) => hardSwish(x, 2), "chain");

const HEADS = [2, 3, 7, 8];
const scores = (q, k) => q.matmul(k.transpose(-1, -2)).div(3);
const QKV = [HEADS, HEADS, HEADS];
plans(
  "attention is recognized",
  [...QKV, [7, 7]],
  (q, k, v, m) => scores(q, k).add(m).softmax(-1).matmul(v).neg(),
  "attention neg",
);
plans(
  "attention under a filled mask is recognized",
  QKV,
  (q, k, v) =>
    scores(q, k)
      .maskedFill(wave([7, 7]).gt(0.5), -Infinity)
      .softmax(-1)
      .matmul(v)
      .neg(),
  "attention neg",
);
plans(
  "a softmax over the queries is no attention",
  QKV,
  (q, k, v) => scores(q, k).softmax(-2).matmul(v),
  without("attention"),
);
plans(
  "attention whose weights are returned stays apart",
  QKV,
  (q, k, v) => [scores(q, k).softmax(-1)].flatMap((weights) => [weights, weights.matmul(v)]),
  without("attention"),
);
