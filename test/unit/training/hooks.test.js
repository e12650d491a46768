import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, defaultDevice, noGrad, ones, scope, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import "../../support/devices.js";

class Double extends nn.Module {
  forward(x) {
    return x.mul(2);
  }
}

test("hooks see and replace arguments and outputs, in the order of their registration, until they are removed", () => {
  const net = new nn.Sequential(new Double(), new Double());
  const seen = [];
  const handles = [
    net[0].registerForwardHook((_, __, y) => y.add(1)),
    net[0].registerForwardHook((module, [x], y) => void seen.push([module === net[0], x.item(), y.item()])),
    net[0].registerForwardPreHook((_, [x]) => x.add(10)),
    net[0].registerForwardPreHook((_, [x]) => [x.neg()]),
  ];
  assert.equal(net.forward(tensor(1)).item(), -42);
  assert.deepEqual(seen, [[true, -11, -21]]);
  for (const handle of [...handles, ...handles]) handle.remove();
  assert.equal(net.forward(tensor(1)).item(), 4);
  assert.throws(() => net.registerForwardHook(async () => {}), { code: "ARGUMENT" });
});

test("a hook runs once, however forward was defined or replaced", () => {
  class Derived extends Double {
    forward(x) {
      return super.forward(x);
    }
  }
  class Field extends nn.Module {
    forward = (x) => x.mul(2);
  }
  for (const module of [new Derived(), new Field()]) {
    module.registerForwardHook((_, __, y) => y.add(1));
    assert.equal(module.forward(tensor(1)).item(), 3);
    const before = module.forward;
    module.forward = (x) => before(x).mul(10);
    assert.equal(module.forward(tensor(1)).item(), 21);
  }
});

test("a compiled function follows hooks that are added and removed after its capture", () => {
  const net = new nn.Sequential(new Double());
  const run = compile((x) => net.forward(x));
  assert.equal(run(tensor(1)).item(), 2);
  const handle = net[0].registerForwardHook((_, __, y) => y.add(1));
  assert.equal(run(tensor(1)).item(), 3);
  handle.remove();
  assert.equal(run(tensor(1)).item(), 2);
});

test("getSubmodule follows the state dict's names, through arrays and shared modules", () => {
  const layer = new nn.TransformerEncoderLayer(2, 1, { dimFeedforward: 2 });
  const net = Object.assign(new Double(), { blocks: [new Double(), layer], again: layer });
  assert.equal(net.getSubmodule(""), net);
  assert.equal(net.getSubmodule("blocks.1.self_attn.out_proj"), layer.selfAttn.outProj);
  assert.equal(net.getSubmodule("again.norm1"), layer.norm1);
  assert.throws(() => net.getSubmodule("again.selfAttn"), {
    code: "ARGUMENT",
    message: /"selfAttn"; it has "self_attn"/,
  });
  assert.throws(() => net.getSubmodule("again.norm1.weight"), { message: /LayerNorm has no module "weight"/ });
});

function tiedPair() {
  const net = new nn.Sequential(new nn.Linear(2, 2), new nn.Linear(2, 2));
  net[1].weight.dispose();
  net[1].weight = net[0].weight;
  return net;
}

test("a copied state dict keeps the weights of its moment, and belongs to the scope", () => {
  const net = tiedPair();
  const [weights, count] = [net[0].weight.toArray(), defaultDevice().memory().tensors];
  scope(() => {
    const best = net.stateDict({ copy: true });
    assert.equal(best["0.weight"], best["1.weight"]);
    assert.equal(best["0.weight"].requiresGrad, false);
    nn.init.zeros_(net[0].weight);
    net.loadStateDict(best);
  });
  assert.deepEqual([net[0].weight.toArray(), defaultDevice().memory().tensors], [weights, count]);
});

test("loading with assign shares the given memory and dtype, and keeps ties and frozen parameters", () => {
  const net = tiedPair();
  net[0].bias.requiresGrad = false;
  const state = { "0.weight": ones([2, 2], { dtype: "float64" }), "0.bias": ones([2]), "1.bias": ones([2]) };
  const wrong = { ...state, "1.bias": ones([2], { dtype: "int32" }) };
  assert.throws(() => net.loadStateDict(wrong, { assign: true }), { code: "DTYPE", message: /^loadStateDict/ });
  assert.equal(net[0].weight.dtype, "float32");

  net.loadStateDict(state, { assign: true });
  noGrad(() => state["0.bias"].fill_(7));
  for (const given of Object.values(state)) given.dispose();
  assert.equal(net[1].weight, net[0].weight);
  assert.deepEqual([net[0].weight.dtype, net[0].bias.toArray()], ["float64", [7, 7]]);
  assert.deepEqual(
    net.parameters().map(({ requiresGrad }) => requiresGrad),
    [true, false, true],
  );
});
