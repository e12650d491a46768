import * as lanewise from "../../dist/node/index.js";
import { mapValues } from "../../test/models/arrays.js";
import { locate } from "../runner/files.js";
import { loadThroughOrt } from "./ort-api.js";

const { scope, tensor } = lanewise;

const OPERATIONS = {
  add: (a, b) => a.add(b),
  exp: (x) => x.exp(),
  sum: (x) => x.sum(),
  columnSum: (x) => x.sum(0),
  transpose: (x) => scope(() => x.transpose(0, 1).contiguous()),
  softmax: (x) => x.softmax(-1),
  matmul: (a, b) => a.matmul(b),
  inv: (a) => a.inverse(),
  svd: (a) => lanewise.svd(a),
};

/** What is checked of a factorization, for matrices with no more columns than rows. */
const PRODUCTS = {
  inv: (inverse, a) => a.matmul(inverse),
  svd: ({ U, S, Vh }) => U.narrow(1, 0, S.numel()).mul(S).matmul(Vh),
};

function disposeAll(owned) {
  for (const each of owned) each.dispose();
}

async function loadModel(files, { throughOrt }) {
  if (throughOrt) return loadThroughOrt(await import("../../dist/node/ort.js"), files);
  const { loadOnnx } = await import("../../dist/node/onnx.js");
  const model = await loadOnnx(locate(`${files.folder}/model.onnx`));
  const run = (inputs) =>
    scope(() => {
      const feeds = mapValues(inputs, ({ dtype, shape, data }) => tensor(data, { dtype, shape }));
      return mapValues(model.runSync(feeds), (output) => output.dataSync());
    });
  return { run, dispose: () => model.dispose() };
}

async function loadLanguageModel(path, contextLength) {
  const { loadLlm } = await import("../../dist/node/llm.js");
  const llm = await loadLlm(locate(path), { contextLength });
  const context = llm.createContext();
  return {
    tokenize: (text) => llm.tokenize(text),
    async generate(kept, ids, count) {
      context.truncate(kept);
      const tokens = [];
      for (let next = ids; tokens.length < count; next = tokens.slice(-1))
        tokens.push(likeliest(await context.feed(next)));
      return tokens;
    },
    dispose: () => llm.dispose(),
  };
}

function likeliest(logits) {
  let best = 0;
  for (let id = 1; id < logits.length; id++) if (logits[id] > logits[best]) best = id;
  return best;
}

async function operation({ name, layout = "", dtype }, operands) {
  const stored = ({ data, shape }, i) =>
    layout[i] === "T" ? tensor(data, { shape, dtype }).transpose(0, 1) : tensor(data, { shape, dtype });
  const inputs = scope(() => operands.map(stored));
  const perform = OPERATIONS[name] ?? (await import("../../dist/node/fft.js"))[name];
  const compute = () => perform(...inputs);
  const checked = PRODUCTS[name] ?? ((result) => result);
  return {
    run: name === "svd" ? () => disposeAll(Object.values(compute())) : () => compute().dispose(),
    read: () => scope(() => checked(compute(), ...inputs).dataSync()),
    dispose: () => disposeAll(inputs),
  };
}

function cacheWriter(shape, places) {
  const [cache, token] = [lanewise.zeros(shape), lanewise.ones(shape.with(2, 1))];
  const indices = places.map((place) => tensor([place], { dtype: "int32" }));
  const write = lanewise.compile((index, rows) => void cache.indexCopy_(2, index, rows));
  const run = () => {
    for (const index of indices) write(index, token);
  };
  return {
    run,
    total: () => scope(() => cache.sum().item()),
    dispose: () => disposeAll([write, cache, token, ...indices]),
  };
}

/** A new network, its optimizer, and a batch's inputs as a tensor. */
async function learner({ network, gpt }) {
  const nn = await import("../../dist/node/nn.js");
  const { Adam, AdamW, SGD } = await import("../../dist/node/optim.js");
  if (gpt) {
    const net = new (await import("./gpt.js")).Gpt(gpt);
    const inputOf = ({ tokens }) => tensor(tokens, { shape: [gpt.sequences, gpt.length], dtype: "int64" });
    return { net, optimizer: new AdamW(net.parameters(), { lr: 1e-3 }), inputOf };
  }
  const stage = (from, to) => [new nn.Conv2d(from, to, 5), new nn.ReLU(), new nn.MaxPool2d(2)];
  const head = (from, hidden) => [
    new nn.Flatten(),
    new nn.Linear(from, hidden),
    new nn.ReLU(),
    new nn.Linear(hidden, 10),
  ];
  const net = new nn.Sequential(
    ...(network === "cnn" ? [...stage(1, 20), ...stage(20, 50), ...head(800, 500)] : head(784, 256)),
  );
  const optimizer =
    network === "cnn" ? new Adam(net.parameters(), { lr: 1e-3 }) : new SGD(net.parameters(), { lr: 0.1 });
  return { net, optimizer, inputOf: ({ images, labels }) => tensor(images, { shape: [labels.length, 1, 28, 28] }) };
}

async function trainer(workload, batches, compiled) {
  const { crossEntropy } = await import("../../dist/node/nn.js");
  const { net, optimizer, inputOf } = await learner(workload);
  const eager = (input, labels) => {
    optimizer.zeroGrad();
    const loss = crossEntropy(net.forward(input), labels);
    loss.backward();
    optimizer.step();
    return loss;
  };
  const update = compiled ? lanewise.compile(eager) : eager;
  const tensors = batches.map((batch) => [inputOf(batch), tensor(batch.labels, { dtype: "int64" })]);
  return {
    step: (index) => scope(() => update(...tensors[index]).item()),
    dispose: () => disposeAll([...(compiled ? [update] : []), optimizer, net, ...tensors.flat()]),
  };
}

export async function start({ name, threads }) {
  await lanewise.init({ threads, kernels: name === "lanewise-plain" ? "simd" : undefined });
  return {
    loadModel,
    loadLanguageModel,
    operation,
    cacheWriter,
    trainer: (workload, batches) => trainer(workload, batches, name !== "lanewise-eager"),
  };
}
