// An error names what the user called, and its stack has the user's line: in the modules, and in the minified build.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { runInThisContext } from "node:vm";
import * as main from "lanewise";
import * as data from "lanewise/data";
import * as io from "lanewise/io";
import * as nn from "lanewise/nn";
import * as onnx from "lanewise/onnx";
import * as optim from "lanewise/optim";
import { modelOf, node } from "../onnx/support.js";

const minified = readFileSync(new URL("../../../dist/lanewise.min.js", import.meta.url), "utf8");
const BUILDS = {
  modules: { ...main, nn, optim, data, io, onnx },
  minified: runInThisContext(`(() => { ${minified}; return lanewise; })()`, { filename: "lanewise.min.js" }),
};

/** What `usersLine` throws, once its stack is known to show that function. */
async function errorOf(usersLine) {
  Object.defineProperty(usersLine, "name", { value: "usersLine" });
  try {
    await usersLine();
  } catch (error) {
    assert.equal(error.name, "LanewiseError", error.stack);
    assert.match(error.stack, /usersLine .*errors\.test\.js/);
    assert.ok(error.stack.includes(error.message), error.stack);
    return error;
  }
  return assert.fail(`${usersLine} did not throw`);
}

for (const [build, lanewise] of Object.entries(BUILDS)) {
  const { compile, data, io, nn, noGrad, ones, onnx, optim, scope, Tensor, tensor } = lanewise;
  const classes = (elements) => tensor(elements, { dtype: "int64" });
  const assertMessage = async (usersLine, message) => assert.match((await errorOf(usersLine)).message, message);

  describe(build, () => {
    test("every method and function that refuses its arguments gives its own name", () => {
      const disposed = ones([2, 2]);
      disposed.dispose();
      const calls = [];
      for (let owner = Tensor.prototype; owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
        for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
          if (typeof value !== "function" || /^(constructor|derive|update|data|.*Async)$/.test(name)) continue;
          calls.push([name, (x, ...rest) => value.apply(x, rest)]);
        }
      }
      for (const [name, value] of [lanewise, nn, nn.init].flatMap(Object.entries)) {
        if (typeof value === "function" && /^(?!init$|createDevice$)[a-z]/.test(name)) calls.push([name, value]);
      }
      const wrong = [
        () => [disposed],
        () => [disposed, 0],
        () => [disposed, ones([2, 2]), ones([2, 2])],
        () => [ones([2, 3]), disposed, disposed],
        () => [ones([2, 3]), ones([5]), ones([7])],
        () => [ones([2, 3]), 9],
      ];
      const unnamed = new Set();
      let count = 0;
      for (const [name, run] of calls) {
        for (const args of wrong) {
          try {
            scope(() => void run(...args()));
          } catch (error) {
            count++;
            if (!error.message.includes(name === "variance" ? "var" : name) || !error.stack.includes("errors.test.js"))
              unnamed.add(`${name} -> ${error.message}`);
          }
        }
      }
      assert.deepEqual([...unnamed], []);
      assert.ok(count > 1000, `${count} errors`);
    });

    test("inside a module, the message names the layer and the stack has each forward of the user's", async () => {
      class Block extends nn.Module {
        layers = new nn.Sequential(new nn.ReLU(), new nn.Sequential(new nn.Linear(4, 2)));

        forward(x) {
          return this.layers.forward(x);
        }
      }
      const net = new nn.Sequential({ stem: new nn.Tanh(), block: new Block() });
      for (const forward of [(x) => net.forward(x), compile((x) => net.forward(x))]) {
        const error = await errorOf(() => forward(ones([1, 3])));
        assert.match(error.message, /^linear: [^"]*, in layer "block\.layers\.1\.0" \(Linear\) of Sequential$/);
        assert.match(error.stack, /Block\.forward .*errors\.test\.js/);
      }
      assert.match(String(net), /^Sequential\(\n {2}\(stem\): Tanh\(\)/);
    });

    test("errors from deep in the engine, or after a wait, still show the caller", async () => {
      const lookUp = compile((ids) => nn.embedding(ids, ones([3, 2])));
      const weight = ones([2], { requiresGrad: true });
      const loss = weight.exp().mul_(2).sum();
      const uneven = new data.DataLoader([{ x: new Float32Array(1) }, { x: new Float32Array(2) }], { batchSize: 2 });
      await assertMessage(() => nn.crossEntropy(ones([2, 3]), classes([0, 5])), /^crossEntropy: .*5/);
      await assertMessage(() => lookUp(classes([7])), /index 7/);
      await assertMessage(() => loss.backward(), /^backward: /);
      await assertMessage(() => new optim.Adam([weight.exp()]), /^Adam: /);
      await assertMessage(async () => void (await io.loadNpy(new Uint8Array(3))), /^loadNpy: /);
      await assertMessage(async () => void (await onnx.loadOnnx(new Uint8Array([255, 255]))), /^loadOnnx: /);
      const future = modelOf({ nodes: [node("Neg", ["x"], ["y"])], inputs: { x: ["float32", [1]] }, opset: 99 });
      await assertMessage(async () => void (await onnx.loadOnnx(future)), /^loadOnnx: .*opset 99/);
      await assertMessage(async () => {
        for await (const _ of uneven);
      }, /^DataLoader: /);
    });

    test("habits from PyTorch get their fix", async () => {
      const x = ones([2, 3]);
      await assertMessage(() => x.max(x), /^max: .*use maximum\(\)/);
      await assertMessage(() => lanewise.min(x, x), /^min: .*use minimum\(\)/);
      await assertMessage(() => noGrad(async () => {}), /^noGrad: .*await outside/);
      const targets = classes([[0, 1, 2]]);
      await assertMessage(
        () => nn.crossEntropy(ones([1, 3, 5]), targets),
        /input\.flatten\(0, -2\) and target\.flatten\(\)/,
      );
      const kept = [];
      for await (const [batch] of new data.DataLoader(new data.TensorDataset(x))) kept.push(batch);
      await assertMessage(() => kept[0].sum(), /^sum: .*a DataLoader frees each batch.*clone\(\)/);
    });
  });
}

test("an error leaves the limit on stacks as it was", () => {
  const before = Error.stackTraceLimit;
  assert.throws(() => main.ones([2]).sum(3));
  assert.equal(Error.stackTraceLimit, before);
});
