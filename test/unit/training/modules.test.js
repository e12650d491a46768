import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { defaultDevice, LanewiseError, manualSeed, ones, randn, scope, tensor, zeros } from "lanewise";
import * as nn from "lanewise/nn";
import { SGD } from "lanewise/optim";
import { testBackend } from "../../support/devices.js";
import { assertClose, inEachForm, snapshot } from "./support.js";

class Net extends nn.Module {
  body = new nn.Sequential({ first: new nn.Linear(2, 3), norm: new nn.BatchNorm1d(3, { affine: false }) });
  outputScale = nn.parameter(ones([3]));
  offset = nn.buffer(zeros([3]));
  scratch = nn.buffer(zeros([1]), { persistent: false });
  heads = [new nn.Linear(3, 1, { bias: false })];

  forward(x) {
    return this.heads[0].forward(this.body.forward(x).mul(this.outputScale).add(this.offset));
  }
}

test("fields are registered under their own names, tensors before modules", () => {
  const net = new Net();
  const trained = ["outputScale", "body.first.weight", "body.first.bias", "heads.0.weight"];
  const moments = ["running_mean", "running_var", "num_batches_tracked"].map((key) => `body.norm.${key}`);
  assert.deepEqual(
    net.namedParameters().map(([name]) => name),
    trained,
  );
  assert.deepEqual(Object.keys(net.stateDict()), trained.toSpliced(3, 0, ...moments).toSpliced(1, 0, "offset"));
  assert.deepEqual(
    net.namedBuffers().map(([name]) => name),
    ["offset", "scratch", ...moments],
  );
  assert.ok(
    net
      .eval()
      .modules()
      .every((module) => !module.training),
  );
});

test("a tied weight is one parameter under two keys, and stays tied when it moves", () => {
  const net = new nn.Sequential(new nn.Embedding(4, 2), new nn.Linear(2, 4, { bias: false }));
  net[1].weight = net[0].weight;
  net.to("float64");
  assert.deepEqual([net.parameters().length, Object.keys(net.stateDict())], [1, ["0.weight", "1.weight"]]);
  assert.equal(net[1].weight, net[0].weight);
  assert.equal(net.forward(tensor([1], { dtype: "int64" })).dtype, "float64");
});

test("a module outlives the scope that made it, and dispose frees all that it owns", () => {
  const { tensors } = defaultDevice().memory();
  const net = scope(() => new Net());
  scope(() =>
    net
      .forward(randn([4, 2]))
      .sum()
      .backward(),
  );
  assert.deepEqual(net.outputScale.grad.shape, [3]);
  net.dispose();
  assert.equal(defaultDevice().memory().tensors, tensors);
});

test("a module prints as a tree, in console.log too", () => {
  const tree = `Net(
  (body): Sequential(
    (first): Linear(2, 3)
    (norm): BatchNorm1d(3, { affine: false })
  )
  (heads.0): Linear(3, 1, { bias: false })
)`;
  assert.deepEqual([String(new Net()), inspect(new Net())], [tree, tree]);
});

test("a state dict loads from another device and dtype", () => {
  const [source, target] = [new Net().to(testBackend().device).to("float64"), new Net()];
  assert.deepEqual(target.loadStateDict(source.stateDict()), { missingKeys: [], unexpectedKeys: [] });
  assert.deepEqual(snapshot(target.stateDict()), snapshot(source.stateDict()));
  assert.equal(target.outputScale.dtype, "float32");
});

test("a state dict that does not fit names the key and changes nothing", () => {
  const net = new Net();
  const before = snapshot(net.stateDict());
  const { "heads.0.weight": head, ...rest } = new Net().stateDict();
  const misfits = [
    [{ ...rest, "heads.0.weight": head.t() }, /"heads.0.weight" is \[3, 1\], but \[1, 3\] is needed/],
    [{ ...rest, "heads.0.weight": [1, 2, 3] }, /"heads.0.weight" must be a tensor/],
    [{ ...rest, head }, /missing "heads.0.weight"; unexpected "head"/],
  ];
  for (const [state, message] of misfits) assert.throws(() => net.loadStateDict(state), { message });
  assert.deepEqual(snapshot(net.stateDict()), before);
  const report = net.loadStateDict({ ...rest, head }, { strict: false });
  assert.deepEqual(report, { missingKeys: ["heads.0.weight"], unexpectedKeys: ["head"] });
});

test("a layer refuses wrong arguments when it is made, and keeps no tensor", () => {
  const { tensors } = defaultDevice().memory();
  const mistakes = [
    [() => new nn.Linear(2), /Linear: outFeatures must be an integer/],
    [() => new nn.Linear(2, 2, false), /Linear: expected options/],
    [() => new nn.Conv2d(3, 4, 3, { groups: 2 }), /inChannels 3 does not divide into 2 groups/],
    [() => new nn.Conv2d(1, 1, [3, 3, 3]), /kernelSize must be one number or 2/],
    [() => new nn.Conv2d(1, 1, 3, { pad: 1 }), /unknown option "pad"/],
    [() => new nn.MaxPool2d(2, 0), /stride must be an integer of at least 1/],
    [() => new nn.Dropout(1.5), /p must be a number from 0 to 1/],
    [() => new nn.Softmax(), /dim must be an integer/],
    [() => new nn.LSTM(2, 2, { nonlinearity: "relu" }), /unknown option "nonlinearity"/],
    [() => new nn.TransformerEncoderLayer(6, 4), /6 does not divide into 4 heads/],
    [() => new nn.Sequential(nn.ReLU), /expected a module at "0", not a function/],
    [() => new nn.MSELoss({ weight: 1 }), /unknown option "weight"/],
  ];
  for (const [mistake, message] of mistakes) assert.throws(mistake, { name: "LanewiseError", message });
  assert.equal(defaultDevice().memory().tensors, tensors);
});

test("an input that does not fit is named with what would", () => {
  const x = ones([2, 3]);
  const mistakes = [
    [() => new nn.Conv2d(1, 1, 1).forward(x), /must be \[N, C, H, W\] or \[C, H, W\], not \[2, 3\]/],
    [() => new nn.BatchNorm1d(4).forward(x), /\[N, C\] or \[N, C, L\] with C = 4, not \[2, 3\]/],
    [() => new nn.GRU(3, 4).forward(x, ones([4])), /the state must be \[1, 4\], not \[4\]/],
    [() => new nn.LSTM(3, 4).forward(x, ones([1, 4])), /the state must be \[hidden, memory\]/],
    [() => new nn.MultiheadAttention(3, 1).forward(x, x, x, { attnMask: x }), /attnMask must be \[2, 2\]/],
    [() => nn.mseLoss(ones([3, 1]), ones([3])), /the input is \[3, 1\], but the target is \[3\]/],
    [() => nn.crossEntropy(x, ones([2])), /indices must be integers, not float32/],
  ];
  for (const [mistake, message] of mistakes) assert.throws(mistake, { name: "LanewiseError", message });
  const layers = [new nn.Linear(1, 1), new nn.ReLU(), new nn.Flatten(), new nn.RNN(1, 1), new nn.BatchNorm2d(1)];
  for (const layer of [...layers, new nn.TransformerEncoderLayer(1, 1, { dimFeedforward: 1 })]) {
    for (const input of [undefined, [1]]) assert.throws(() => layer.forward(input), LanewiseError);
  }
});

test("dropout draws anew at each call, keeps the mean, and follows the mode", () =>
  inEachForm(({ device, prepare }) => {
    manualSeed(1);
    const layer = new nn.Dropout(0.75);
    const run = prepare((x) => layer.forward(x));
    const x = ones([50, 200], { device }).t();
    const [first, second] = [run(x), run(x)];
    assert.deepEqual(first.unique().toArray(), [0, 4]);
    // Four standard errors each.
    assertClose([second.mean().item()], [1], "the mean", 0.07);
    assertClose([first.mul(second).mean().item()], [1], "the overlap of two draws", 0.16);
    layer.eval();
    assert.ok(run(x).equal(x));
    layer.train();
    assert.ok(!run(x).equal(x));
  }));

test("dropout's gradient has its mask, and Dropout2d drops whole channels", () => {
  manualSeed(2);
  const x = ones([4, 8, 2, 3], { requiresGrad: true });
  const y = new nn.Dropout2d().forward(x);
  y.sum().backward();
  assert.ok(x.grad.equal(y));
  assert.deepEqual(y.sum([2, 3]).unique().toArray(), [0, 12]);
});

test("an optimizer says so when its module has moved", () => {
  const layer = new nn.Linear(1, 1);
  const optimizer = new SGD(layer.parameters());
  layer.to("float64");
  assert.throws(() => optimizer.step(), { code: "DISPOSED", message: /make a new optimizer/ });
});
