// What the tables of PyTorch's results cannot show of the layers for sequences.
import assert from "node:assert/strict";
import { test } from "node:test";
import { compile, tensor, zeros } from "lanewise";
import * as nn from "lanewise/nn";
import { snapshot } from "./support.js";

const ids = (data) => tensor(data, { dtype: "int64" });

test("a stack's layers start as separate copies of the one given, or come from a function", () => {
  const make = () => new nn.TransformerEncoderLayer(4, 2, { dimFeedforward: 3 });
  const layer = make().to("float64");
  layer.norm1.requiresGrad_(false);
  const [first, second] = new nn.TransformerEncoder(layer, 2).layers;
  nn.init.zeros_(first.linear1.weight);
  assert.deepEqual(snapshot(second.stateDict()), snapshot(layer.stateDict()));
  assert.deepEqual([second.linear1.weight.dtype, second.norm1.weight.requiresGrad], ["float64", false]);
  assert.equal(new nn.TransformerEncoder(make, 3).parameters().length, 3 * layer.parameters().length);

  layer.dropout = new nn.Identity();
  for (const odd of [layer, new (class extends nn.TransformerEncoderLayer {})(2, 1)]) {
    assert.throws(() => new nn.TransformerEncoder(odd, 2), { code: "ARGUMENT", message: /pass a function/ });
  }
});

test("ctcLoss refuses lengths and labels out of range, compiled or not", () => {
  const loss = (...args) => nn.ctcLoss(zeros([4, 1, 3]), ...args.map((arg) => arg.clone()));
  for (const run of [loss, compile(loss)]) {
    assert.throws(() => run(ids([[1, 2]]), ids([5]), ids([2])), { code: "INDEX", message: /inputLengths .* 0 to 4/ });
    assert.throws(() => run(ids([[1, 2]]), ids([4]), ids([3])), { code: "INDEX", message: /targetLengths .* 0 to 2/ });
    assert.throws(() => run(ids([[1, 3]]), ids([4]), ids([2])), { code: "INDEX", message: /the targets/ });
  }
  assert.throws(() => loss(ids([1, 2]), ids([4]), ids([1])), { code: "SHAPE", message: /add up to the 2 targets/ });
});

test("embeddingBag refuses offsets that start late, descend or pass the end", () => {
  const bag = new nn.EmbeddingBag(3, 2);
  for (const offsets of [[1, 2], [0, 2, 1], [0, 4], [-1]]) {
    assert.throws(() => bag.forward(ids([0, 1, 2]), ids(offsets)), { code: "INDEX", message: /must start at 0/ });
  }
  assert.throws(() => bag.forward(ids([0, 1, 2])), { code: "SHAPE", message: /offsets/ });
});
