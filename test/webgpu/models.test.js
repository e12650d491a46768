// Real models, against native onnxruntime, and what a warm run asks of WebGPU.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { loadLlm } from "lanewise/llm";
import { loadOnnx } from "lanewise/onnx";
import { InferenceSession, registerGpuDevice, Tensor } from "lanewise/ort";
import { mapValues } from "../models/arrays.js";
import { cosineSimilarity } from "../models/distance.js";
import { modelFolder, referenceModel } from "../models/reference.js";
import { assertOutputsClose } from "../models/support.js";
import { runOnArrays, sharedDevice } from "./support.js";

const { device, counted } = await sharedDevice();

async function loadFor(t, script, name) {
  const { path, cases } = referenceModel(script, name);
  const model = await loadOnnx(path, { device });
  t.after(() => model.dispose());
  const check = async (caseName, judge = assertOutputsClose) => {
    judge(await runOnArrays(model, cases[caseName].inputs), cases[caseName].outputs);
    assert.doesNotMatch(model.plan.ops.join(), /on the CPU/);
  };
  return { model, cases, check };
}

function assertAligned(actual, expected) {
  for (const [name, { data }] of Object.entries(expected)) {
    const cosine = cosineSimilarity(actual[name].data, data);
    assert.ok(cosine >= 0.99, `${name}: the cosine is ${cosine}`);
  }
}

test("ResNet-18", async (t) => {
  await (await loadFor(t, "vision_models", "resnet18")).check("photo");
});

test("a warm run of MobileNetV2 is one submit, and creates nothing", async (t) => {
  const { check } = await loadFor(t, "vision_models", "mobilenetv2");
  t.diagnostic(`first: ${JSON.stringify(await counted(() => check("photo")))}`);
  const { dispatches, ...rest } = await counted(() => check("photo"));
  t.diagnostic(`${dispatches} dispatches`);
  assert.deepEqual(rest, { submits: 1, passes: 1, reads: 1, buffers: 0, pipelines: 0 });
  assert.ok(dispatches <= 66);
});

test("MobileNetV2 in int8", async (t) => {
  await (await loadFor(t, "vision_models", "mobilenetv2-int8")).check("photo", assertAligned);
});

for (const [name, judge] of [["minilm"], ["minilm-int8", assertAligned]]) {
  test(`${name}, at new lengths with no new shader`, async (t) => {
    const { check } = await loadFor(t, "text_models", name);
    await check("sentence1", judge);
    for (const other of ["sentence0", "sentence2"])
      assert.equal((await counted(() => check(other, judge))).pipelines, 0);
    await check("padded", judge);
  });
}

for (const [script, name, judge] of [
  ["operator_models", "operators-images"],
  ["operator_models", "operators-microsoft"],
  ["operator_models", "operators-sequences"],
  ["contrib_models", "contrib-caches"],
  ["contrib_models", "contrib-states"],
  ["quantized_models", "medley-qdq-u8s8", assertAligned],
  ["quantized_models", "medley-operators-s8s8", assertAligned],
  ["quantized_models", "reader-int4"],
]) {
  test(`${name} agrees with onnxruntime`, async (t) => {
    const { model, cases } = await loadFor(t, script, name);
    for (const { inputs, outputs } of Object.values(cases)) {
      (judge ?? assertOutputsClose)(await runOnArrays(model, inputs), outputs);
    }
  });
}

test("Silero VAD branches on its sample rate, and hears speech frame by frame", async (t) => {
  const { model, cases } = await loadFor(t, "dynamic_models", "silero-v6");
  let state = {};
  for (const { inputs, outputs: expected } of Object.values(cases)) {
    const outputs = await runOnArrays(model, { ...inputs, ...state });
    assertOutputsClose(outputs, expected);
    state = { state: outputs.stateN };
  }
});

test("lanewise/ort takes the GPU only if it is registered and asked for", async (t) => {
  const { path, cases } = referenceModel("dynamic_models", "branches");
  const [{ inputs, outputs }] = Object.values(cases);
  const usesGpu = async (executionProviders) => {
    const session = await InferenceSession.create(path, { executionProviders });
    const { dispatches } = await counted(async () => {
      const results = await session.run(mapValues(inputs, ({ dtype, shape, data }) => new Tensor(dtype, data, shape)));
      assertOutputsClose(
        mapValues(results, ({ dims, data }) => ({ shape: dims, data })),
        outputs,
      );
    });
    await session.release();
    return dispatches > 0;
  };
  assert.equal(await usesGpu(["webgpu"]), false);
  registerGpuDevice(device);
  t.after(() => registerGpuDevice(undefined));
  for (const providers of [["webgpu"], ["webnn", { name: "webgpu" }, "wasm"]])
    assert.equal(await usesGpu(providers), true);
  for (const providers of [undefined, ["wasm", "webgpu"]]) assert.equal(await usesGpu(providers), false);
});

test("SmolLM2 in Q8_0 gives the CPU's greedy tokens, each by one submit and one read", async (t) => {
  const path = join(modelFolder("language_models", "smollm2-135m-gguf"), "Q8_0.gguf");
  const decode = async (options, measure) => {
    const llm = await loadLlm(path, { contextLength: 64, ...options });
    const context = llm.createContext();
    const tokens = [];
    for (let next = llm.tokenize("The capital of France"); tokens.length < 8; next = tokens.slice(-1)) {
      await measure(async () => {
        const logits = await context.feed(next);
        tokens.push(logits.indexOf(logits.reduce((a, b) => Math.max(a, b))));
      });
    }
    t.diagnostic(llm.detokenize(tokens));
    llm.dispose();
    return tokens;
  };
  let last;
  const tokens = await decode({ device }, async (work) => {
    last = await counted(work);
  });
  assert.deepEqual(tokens, await decode({}, (work) => work()));
  const { dispatches, ...rest } = last;
  t.diagnostic(`${dispatches} dispatches for a token`);
  assert.deepEqual(rest, { submits: 1, passes: 1, reads: 1, buffers: 0, pipelines: 0 });
});
