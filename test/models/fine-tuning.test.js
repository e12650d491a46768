// Pretrained models as modules: their gradients, and the files that they are exported to again.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { compile, scope, tensor } from "lanewise";
import { loadIdx } from "lanewise/io";
import { crossEntropy } from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { SGD } from "lanewise/optim";
import { onHost } from "../unit/export/samples.js";
import { mapValues } from "./arrays.js";
import { runNatively } from "./native.js";
import { ROOT, referenceModel } from "./reference.js";
import { assertOutputsClose } from "./support.js";

const tensorsOf = (arrays) => mapValues(arrays, ({ dtype, shape, data }) => tensor(data, { dtype, shape }));

test("ResNet-18 has PyTorch's gradients", async (t) => {
  const { inputs, outputs } = referenceModel("fine_tuning", "resnet18-gradients").cases.photo;
  const net = await loadOnnx(referenceModel("vision_models", "resnet18").path, { trainable: true });
  scope(() => {
    const { pixels, labels } = tensorsOf(inputs);
    crossEntropy(net.forward(pixels.requiresGrad_()), labels).backward();
    const leaves = { pixels, ...net.stateDict() };
    assertOutputsClose({ head: onHost(leaves["fc.weight"].grad) }, { head: outputs["fc.weight"] });
    // A few inputs of ReLUs are within rounding of zero, and each that falls the other way changes one patch of these.
    for (const [name, expected] of Object.entries(tensorsOf(outputs))) {
      const error = leaves[name].grad.sub(expected).norm().div(expected.norm()).item();
      t.diagnostic(`${name}: off by ${error} of its norm`);
      assert.ok(error < 0.02);
    }
  });
  net.dispose();
});

test("MiniLM exports again with both axes dynamic, and trains in a compiled step", async () => {
  const { path, cases } = referenceModel("text_models", "minilm");
  const net = await loadOnnx(path, { trainable: true });
  const example = tensorsOf(cases.sentence1.inputs);
  const bytes = exportOnnx(net, example, { dynamicAxes: mapValues(example, () => ({ 0: "batch", 1: "tokens" })) });
  const runs = [cases.padded, cases.tokens128];
  const [result] = runNatively([{ bytes, runs }]);
  assert.equal(result.error, undefined);
  for (const [i, { outputs }] of runs.entries()) assertOutputsClose({ last_hidden_state: result.runs[i][0] }, outputs);

  const optimizer = new SGD(net.parameters(), { lr: 0.01 });
  const step = compile((...inputs) => {
    optimizer.zeroGrad();
    const loss = net
      .forward(...inputs)
      .square()
      .mean();
    loss.backward();
    optimizer.step();
    return loss;
  });
  const losses = [0, 1, 2].map(() => step(...Object.values(example)).item());
  assert.ok(losses[0] > losses[1] && losses[1] > losses[2], `${losses}`);
  assert.deepEqual(
    net.namedParameters().filter(([, { grad }]) => grad === null),
    [],
  );
  net.dispose();
});

test("fine-tune.js trains a new head, and onnxruntime classifies with its file", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-fine-tune-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const [file, { path }] = [join(folder, "clothes.onnx"), referenceModel("vision_models", "resnet18")];
  const printed = execFileSync(process.execPath, [join(ROOT, "examples/fine-tune.js"), path, file, "50"], {
    encoding: "utf8",
  });

  const load = async (kind) =>
    (await loadIdx(join(ROOT, `examples/data/fashion-mnist/t10k-${kind}-ubyte.gz`))).slice(0, 0, 25);
  const [result] = runNatively([
    { bytes: readFileSync(file), runs: [{ inputs: { images: onHost(await load("images-idx3")) } }] },
  ]);
  assert.equal(result.error, undefined);
  const [[{ data, shape }]] = result.runs;
  const right = tensor(data.map(Number), { shape })
    .argmax(1)
    .eq(await load("labels-idx1"))
    .sum()
    .item();
  assert.ok(right >= 10, `${right} of 25 are right, where chance gives 2 or 3`);
  assert.match(printed, new RegExp(`gets ${4 * right}% of 25`));
});

test("an LSTM network from PyTorch's exporter is exported again for onnxruntime", async () => {
  const { path, cases } = referenceModel("untuned_models", "untuned-lstm");
  const net = await loadOnnx(path, { trainable: true });
  const runs = Object.values(cases);
  const [result] = runNatively([{ bytes: exportOnnx(net, tensorsOf(runs[0].inputs)), runs }]);
  assert.equal(result.error, undefined);
  assertOutputsClose(Object.fromEntries(net.outputs.map(({ name }, i) => [name, result.runs[0][i]])), runs[0].outputs);
  net.dispose();
});
