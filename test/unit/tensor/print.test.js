import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { arange, ones, setPrintoptions, tensor, zeros } from "lanewise";

const body = (x) => String(x).match(/^tensor\((.*), shape:/s)[1];

test("elements line up, and console.log shows the same", () => {
  const x = tensor(
    [
      [1.5, -2],
      [Number.NaN, 30],
    ],
    { requiresGrad: true },
  );
  const text =
    "tensor([[ 1.5000, -2.0000],\n        [    NaN, 30.0000]], shape: [2, 2], dtype: float32, requiresGrad: true)";
  assert.equal(x.toString(), text);
  assert.equal(inspect(x), text);
});

test("each kind of element has its notation", () => {
  assert.equal(body(tensor(2.5)), "2.5000");
  assert.equal(body(tensor([1, 20])), "[ 1, 20]");
  assert.equal(body(tensor([1e-6, 1])), "[1.0000e-6, 1.0000e+0]");
  assert.equal(body(tensor([true, false])), "[ true, false]");
  assert.equal(body(tensor([2n ** 62n])), "[4611686018427387904]");
  assert.equal(body(zeros([2, 0])), "[]");
  assert.equal(body(arange(4).reshape(2, 1, 2)), "[[[0, 1]],\n\n        [[2, 3]]]");
});

test("long rows wrap, and large tensors show only their ends", () => {
  assert.ok(
    body(arange(100))
      .split("\n")
      .every((line) => line.length <= 80),
  );
  assert.equal(body(arange(2000)), "[   0,    1,    2, ..., 1997, 1998, 1999]");
  assert.equal(body(ones([]).expand(Array(12).fill(5))), "...");
});

test("a disposed tensor prints too", () => {
  const x = ones([1]);
  x.dispose();
  assert.equal(inspect(x), "tensor(<disposed>)");
});

test("print options change the digits, the notation and how much is shown, until a profile resets them", (t) => {
  t.after(() => setPrintoptions({ profile: "default" }));
  const body = (x) => String(x).replace(/^tensor\(|, shape.*$/g, "");
  setPrintoptions({ precision: 1 });
  setPrintoptions({ threshold: 3, edgeitems: 1 });
  assert.equal(body(tensor([0.26, 1, 2, 3.5])), "[0.3, ..., 3.5]");
  setPrintoptions({ sciMode: true, linewidth: 20 });
  assert.equal(body(tensor([1, 20])), "[1.0e+0,\n        2.0e+1]");
  assert.throws(() => setPrintoptions({ precision: 3, edgeitems: 0 }), { code: "ARGUMENT" });
  assert.equal(body(tensor(2)), "2.0e+0");
  setPrintoptions({ profile: "full" });
  assert.equal(body(zeros([150_000])).match(/0/g).length, 150_000);
});

test("JSON has the dtype, the shape and the elements, and spells out what it has no number for", () => {
  assert.equal(
    JSON.stringify({ x: tensor([[0.5, Number.NaN, -Infinity]]) }),
    '{"x":{"dtype":"float32","shape":[1,3],"data":[[0.5,"NaN","-Infinity"]]}}',
  );
  assert.deepEqual(tensor([1n, 2n ** 60n]).toJSON().data, [1, "1152921504606846976"]);
  assert.equal(tensor(true).toJSON().data, true);
});
