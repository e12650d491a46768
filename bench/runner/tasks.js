// Turns a workload into a task, `{ run, check, dispose, scale?, isAsync? }`, on one engine. `check` throws on a wrong answer,
// and `scale` converts the time of `run` into the time that is reported.
import { decodeArray, mapValues } from "../../test/models/arrays.js";
import { cosineSimilarity, relativeError } from "../../test/models/distance.js";
import { convolutionError, convolutionOperands } from "./convolutions.js";
import { readBytes } from "./files.js";
import { operandsFor, operationError } from "./operations.js";

const TOLERANCE = 1e-3;
const CONVOLUTION_TOLERANCE = 5e-5;
const WRITES = 128;
const BATCH_SIZE = 64;
/** The loss that so many steps must get below. Chance is 2.3 for an image, and 4.6 for one of 96 tokens. */
const IMAGE_GOAL = { steps: 30, loss: 1.7 };
const TOKEN_GOAL = { steps: 8, loss: 3.5 };

function demand(condition, problem) {
  if (!condition) throw new Error(`wrong answer: ${problem}`);
}

/** The files of a cached model, and a list of its cases: the one that the workload names, or else all. */
export async function readModel({ name, caseName }) {
  const folder = `.cache/models/${name}`;
  const { externalData, cases } = JSON.parse(new TextDecoder().decode(await readBytes(`${folder}/manifest.json`)));
  const readAll = async (entries) => {
    const arrays = {};
    for (const [key, entry] of Object.entries(entries))
      arrays[key] = decodeArray(entry, await readBytes(`${folder}/${entry.file}`));
    return arrays;
  };
  const readCase = async ({ inputs, outputs }) => ({ inputs: await readAll(inputs), outputs: await readAll(outputs) });
  const wanted = caseName ? [cases[caseName]] : Object.values(cases);
  return { files: { folder, externalData }, cases: await Promise.all(wanted.map(readCase)) };
}

export function checkOutputs({ leastCosine }, actual, expected) {
  for (const [name, { data }] of Object.entries(expected)) {
    if (leastCosine) {
      const cosine = cosineSimilarity(actual[name], data);
      demand(cosine >= leastCosine, `${name} has a cosine of ${cosine} to the reference`);
    } else {
      const error = relativeError(actual[name], data);
      demand(error <= TOLERANCE, `${name} is off by ${error} of its largest value`);
    }
  }
}

async function modelTask(engine, workload) {
  const { files, cases } = await readModel(workload);
  const [{ inputs, outputs }] = cases;
  const model = await engine.loadModel(files, workload);
  const run = () => model.run(inputs);
  return { run, check: async () => checkOutputs(workload, await run(), outputs), dispose: () => model.dispose() };
}

async function convolutionTask(engine, workload) {
  const operands = convolutionOperands(workload.shape);
  const model = await engine.loadModel({ folder: workload.folder, externalData: [] }, workload);
  const run = () => model.run({ x: operands[0] });
  const check = async () => {
    const error = convolutionError(workload.shape, operands, (await run()).y);
    demand(error <= CONVOLUTION_TOLERANCE, `the result is off by ${error} of its largest value`);
  };
  return { run, check, dispose: () => model.dispose() };
}

/** Runs every case in order. `carried` gives, for each input that is state, the last call's output that feeds it. */
async function streamTask(engine, workload) {
  const { files, cases } = await readModel(workload);
  const model = await engine.loadModel(files, workload);
  const stream = async (inspect) => {
    let state = {};
    for (const { inputs, outputs: expected } of cases) {
      const outputs = await model.run({ ...inputs, ...state });
      inspect?.(outputs, expected);
      state = mapValues(workload.carried, (output, input) => ({ ...inputs[input], data: outputs[output] }));
    }
  };
  const check = () => stream((outputs, expected) => checkOutputs(workload, outputs, expected));
  return { run: () => stream(), isAsync: true, scale: 1 / cases.length, check, dispose: () => model.dispose() };
}

/**
 * Feeds a prompt of `length` tokens, or with `decoded` generates that many after it. An engine's `generate(kept, ids,
 * count)` keeps so many tokens of its cache, adds `ids`, and returns greedy tokens.
 */
async function languageTask(engine, { path, length, decoded }) {
  const model = await engine.loadLanguageModel(path, length + 2 * (decoded ?? 1));
  // Any sound model goes on with a sentence that it has seen again and again.
  const ids = Array.from(await model.tokenize(" The quick brown fox jumps over the lazy dog.".repeat(length)));
  const [kept, count] = decoded ? [length - 1, decoded] : [0, 1];
  if (decoded) await model.generate(0, ids.slice(0, kept), 1);
  const run = () => model.generate(kept, ids.slice(kept, length), count);
  const check = async () => {
    const [tokens, expected] = [await run(), ids.slice(length, length + count)];
    demand(`${tokens}` === `${expected}`, `the text goes on with the tokens ${tokens}, not ${expected}`);
  };
  return { run, isAsync: true, scale: 1 / (decoded ?? length), check, dispose: () => model.dispose() };
}

async function operationTask(engine, workload) {
  const { repeats = 1 } = workload;
  const operands = operandsFor(workload);
  const { run, read, dispose } = await engine.operation(workload, operands);
  const repeated = () => {
    for (let i = 0; i < repeats; i++) run();
  };
  const check = async () => {
    const error = operationError(workload, operands, await read());
    demand(error <= TOLERANCE, `the result is off by ${error} of its largest value`);
  };
  return { run: repeats === 1 ? run : repeated, scale: 1 / repeats, check, dispose };
}

/** A run writes ones at `WRITES` places, spread evenly over the cache. */
function cacheWriteTask(engine, { capacity }) {
  const [heads, width] = [8, 128];
  const places = Array.from({ length: WRITES }, (_, i) => (i * capacity) / WRITES);
  const { run, total, dispose } = engine.cacheWriter([1, heads, capacity, width], places);
  const check = () => {
    run();
    demand(total() === WRITES * heads * width, `the cache adds up to ${total()}`);
  };
  return { run, scale: 1 / WRITES, check, dispose };
}

async function readIdxElements(file, rank) {
  const zipped = new Blob([await readBytes(`examples/data/fashion-mnist/${file}`)]);
  const bytes = await new Response(zipped.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  return new Uint8Array(bytes, 4 + 4 * rank);
}

async function imageBatches() {
  const pixels = await readIdxElements("train-images-idx3-ubyte.gz", 3);
  const labels = await readIdxElements("train-labels-idx1-ubyte.gz", 1);
  const part = (array, index, size) => array.subarray(index * size, (index + 1) * size);
  return Array.from({ length: Math.floor(labels.length / BATCH_SIZE) }, (_, index) => ({
    images: Float32Array.from(part(pixels, index, BATCH_SIZE * 28 * 28), (pixel) => pixel / 255),
    labels: Int32Array.from(part(labels, index, BATCH_SIZE)),
  }));
}

/** One batch, in which the tokens count round and round the vocabulary. */
function tokenBatches({ sequences, length, vocabulary }) {
  const tokens = Int32Array.from({ length: sequences * length }, (_, i) => i % vocabulary);
  return [{ tokens, labels: tokens.map((token) => (token + 1) % vocabulary) }];
}

async function trainingTask(engine, workload) {
  const [batches, goal] = workload.gpt ? [tokenBatches(workload.gpt), TOKEN_GOAL] : [await imageBatches(), IMAGE_GOAL];
  const { step, dispose } = await engine.trainer(workload, batches);
  let steps = 0;
  const run = () => step(steps++ % batches.length);
  const check = () => {
    const loss = Array.from({ length: goal.steps }, run).at(-1);
    demand(loss < goal.loss, `the loss is still ${loss} after ${goal.steps} steps`);
  };
  return { run, check, dispose };
}

const TASKS = {
  model: modelTask,
  convolution: convolutionTask,
  stream: streamTask,
  language: languageTask,
  operation: operationTask,
  cacheWrite: cacheWriteTask,
  training: trainingTask,
};

export function createTask(engine, workload) {
  return engine.ownTask?.(workload) ?? TASKS[workload.kind](engine, workload);
}
