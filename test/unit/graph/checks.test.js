// How `compile` tells that a replay does not do what the function says.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, manualSeed, noGrad, scope } from "lanewise";
import * as nn from "lanewise/nn";
import { AdamW, clipGradNorm_, SGD } from "lanewise/optim";
import { assertClose, device, leakless, of, wave } from "./support.js";

const check = true;
const linear = (from, to) => new nn.Linear(from, to, { device });

/** The warnings so far. */
function watchWarnings(t) {
  const { mock } = t.mock.method(console, "warn", () => {});
  return () => mock.calls.map((call) => call.arguments[0]);
}

function repeat(count, action) {
  for (let i = 0; i < count; i++) scope(() => void action(i));
}

test(
  "check names a number, a constant, a view, a setting, a tensor or a result that a replay would freeze",
  leakless((compile) => {
    const tensors = [wave([2, 2], 1), wave([2, 2], 2)];
    const frozen = [
      [
        (x, i) => x.neg().mul(i + 0.5),
        /op 2 is now .* = mul\(t1: float32\[2, 2\], 1\.5\), but the plan has .*, 0\.5\)/,
      ],
      [(x, i) => x.add(of([i, 7])), /op 1 is now .* of 1 7.*, but the plan has .* of 0 7/],
      [(x, i) => x.sum().add(of(Array(20).fill(i))), /op 2, .*float32\[20\].*, now uses another tensor/],
      [(x, i) => x.select(0, i).exp(), /op 1 is now .*exp\(in0: float32\[2\] from 2\)/],
      [(x, i) => x.softmax(i), /op 1 is now .*softmax\(.*1.*, but the plan has .*softmax\(.*0/],
      [(x, i) => x.add(tensors[i]), /op 1, .*add\(.*, now uses another tensor/],
      [(x, i) => (i ? x.exp() : x.exp().neg()), /op 2 is now nothing, but the plan has .*neg\(/],
      [(x, i) => [x.exp(), i], /the result is now \[.*, 1\], but the plan has \[.*, 0\]/],
    ];
    for (const [fn, message] of frozen) {
      let i = 0;
      const compiled = compile((x) => fn(x, i), { check });
      repeat(3, (seed) => compiled(wave([2, 2], seed)));
      i = 1;
      assert.throws(() => compiled(wave([2, 2])), { code: "TRACE", message });
    }
  }),
);

test("check finds a step, or a zeroGrad, under a counter, and the call has no effect", () => {
  const cases = {
    step: /op \d+ is now .*, but the plan has nothing/,
    zeroGrad: /side effect \d+ is now to clear a gradient/,
  };
  for (const [method, message] of Object.entries(cases)) {
    const net = linear(2, 1);
    const optimizer = new SGD(net.parameters(), { lr: 0.1 });
    let i = 0;
    const accumulate = (x) => {
      net.forward(x).sum().backward();
      if (++i % 4 === 0) optimizer[method]();
    };
    const step = compile(accumulate, { check });
    const before = net.weight.toArray();
    repeat(3, () => step(of([[1, 2]])));
    assert.throws(() => step(of([[1, 2]])), { code: "TRACE", message });
    assert.deepEqual([net.weight.toArray(), net.weight.grad.toArray()], [before, [[3, 6]]]);
  }
});

test("check passes a sound training step, and changes none of its numbers", () => {
  const [plain, checked] = [false, true].map((check) => {
    manualSeed(3);
    const net = new nn.Sequential(linear(4, 8), new nn.BatchNorm1d(8, { device }), new nn.Dropout(0.3), linear(8, 3));
    const optimizer = new AdamW(net.parameters(), { lr: 0.01 });
    const train = (x) => {
      optimizer.zeroGrad();
      const loss = nn.crossEntropy(net.forward(x), of([0, 1, 2, 1], { dtype: "int64" }));
      loss.backward();
      clipGradNorm_(net.parameters(), 1);
      optimizer.step();
      return loss;
    };
    const step = compile(train, { check });
    return Array.from({ length: 6 }, (_, i) => {
      optimizer.lr *= 0.9;
      return scope(() => step(wave([4, 4], i)).item());
    });
  });
  assert.deepEqual(checked, plain);
});

test("gradients that pile up with no step get one warning, and those that a step uses get none", (t) => {
  const warnings = watchWarnings(t);
  const net = linear(2, 1);
  const optimizer = new SGD(net.parameters(), { lr: 0.01 });
  const accumulate = compile((x) => net.forward(x).sum().backward());
  repeat(200, (i) => {
    accumulate(wave([1, 2]));
    if (i % 50 === 49) optimizer.step();
  });
  const readGradient = compile(() => net.weight.grad.norm());
  repeat(100, () => readGradient());
  assert.deepEqual(warnings(), []);
  repeat(200, () => accumulate(wave([1, 2])));
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /^compile: gradients have piled up over 65 calls, and no optimizer has taken a step/);
});

test("capturing at most calls gets one warning, which names the argument", (t) => {
  const warnings = watchWarnings(t);
  const scale = compile((x, factor) => x.mul(factor));
  repeat(200, (i) => scale(wave([2]), Math.floor(i / 5)));
  assert.deepEqual(warnings(), []);
  repeat(80, (i) => scale(wave([2]), -i - 1));
  assert.equal(warnings().length, 1);
  assert.match(warnings()[0], /^compile: 17 of the last \d+ calls made a new plan.*argument 2 had another/);
});

test("a layer or a parameter that is replaced, added or removed gets a new plan, and nothing else does", () => {
  class Net extends nn.Module {
    calls = 0;
    stem = linear(2, 2);
    blocks = [linear(2, 2)];
    tail = new nn.Sequential(linear(2, 2), new nn.ReLU());

    forward(x) {
      this.calls++;
      const y = this.tail.forward(this.blocks.reduce((h, block) => block.forward(h), this.stem.forward(x)));
      return this.head?.forward(y) ?? y;
    }
  }
  const net = new Net();
  const run = compile((x) => noGrad(() => net.forward(x)));
  const changes = [
    () => {},
    () => Object.assign(net, { stem: linear(2, 2) }),
    () => Object.assign(net.tail, { 1: new nn.Tanh() }),
    () => net.tail.append(linear(2, 2)),
    () => net.blocks.push(linear(2, 2)),
    () => net.blocks.reverse(),
    () => Object.assign(net.stem, { weight: nn.parameter(wave([2, 2])) }),
    () => Object.assign(net, { head: linear(2, 3) }),
    () => Object.assign(net, { head: undefined, stem: linear(2, 2) }),
  ];
  for (const change of changes) {
    change();
    const expected = net.forward(wave([3, 2]));
    net.calls = 0;
    repeat(3, () => assertClose(run(wave([3, 2])), expected, 1e-5, String(change)));
    assert.equal(net.calls, 1, String(change));
  }
});

test("layers where nothing registers them get one warning for each field of a class", (t) => {
  const warnings = watchWarnings(t);
  class Block extends nn.Module {
    inner = linear(1, 1);
    alias = { inner: this.inner, self: this };
    settings = { sizes: [1, 2] };
    listed = [linear(1, 1)];
    record = { a: linear(1, 1) };
    map = new Map([["a", linear(1, 1)]]);
    pairs = [{ gain: nn.parameter(wave([1])) }];
  }
  const net = new nn.ModuleList([new Block(), new Block()]);
  net.stateDict();
  net.parameters();
  assert.deepEqual(
    warnings().map((warning) => warning.match(/^(.*?): .*stateDict\(\).*ModuleDict/)?.[1]),
    ["Block.record", "Block.map", "Block.pairs"],
  );
});
