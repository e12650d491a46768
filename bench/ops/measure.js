// Times one case of the sweep: eagerly on the device, and as a one-node ONNX model beside onnxruntime-web.
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import * as peer from "onnxruntime-web";
import { fromStored } from "../../dist/core/host-array.js";
import { makeNode, makeTensor, makeValueInfo } from "../../dist/onnx/format/build.js";
import { decode } from "../../dist/onnx/format/decode.js";
import { encode } from "../../dist/onnx/format/encode.js";
import { create } from "../../dist/onnx/format/schema.js";
import { mapValues } from "../../test/models/arrays.js";
import { relativeError } from "../../test/models/distance.js";
import { operand } from "./operands.js";

/** Nodes that only prepare another's operands, and so leave a model "one node". */
const INCIDENTAL = ["Constant", "Identity", "Cast"];
const COMPARED_ELEMENTS = 5000;
/** The yardstick is a copy from one half of this to the other, by the JavaScript engine. */
const COPIED = new Float32Array(2 ** 21).fill(1);

peer.env.wasm.numThreads = 1;
peer.env.logLevel = "fatal";

/** The build of Lanewise in the checkout at `root`, on one thread. */
export async function openBuild(root) {
  const entries = ["index", "nn", "onnx", "ort"].map((entry) => pathToFileURL(`${root}/dist/node/${entry}.js`));
  const [lw, nn, onnx, ort] = await Promise.all(entries.map((entry) => import(entry)));
  await lw.init({ threads: 1 });
  ort.env.wasm.numThreads = 1;
  return { lw, nn, onnx, ort, tensors: new Map() };
}

function onDevice({ lw, tensors }, { key, dtype, shape, data }) {
  if (!tensors.has(key)) tensors.set(key, lw.keep(lw.tensor(fromStored(dtype, data), { dtype, shape })));
  return tensors.get(key);
}

/** The case as a call that frees its results. `used` gains each operand that it reads. */
function eagerCall(build, { run }, dtype, used = {}) {
  const get = (_, name) => {
    used[name] = operand(name, dtype);
    return onDevice(build, used[name]);
  };
  const operands = new Proxy({}, { get });
  return () => build.lw.scope(() => void run(operands, { ...build, dtype }));
}

function operatorModel({ name, operator: { attributes, constants } }, used) {
  const [opType] = name.split(" ");
  const outputs = opType === "TopK" ? ["result", "indices"] : ["result"];
  const graph = create("graph", {
    node: [makeNode(opType, [...Object.keys(used), ...Object.keys(constants)], outputs, attributes)],
    input: Object.entries(used).map(([input, { dtype, shape }]) => makeValueInfo(input, dtype, shape)),
    initializer: Object.entries(constants).map(([constant, content]) => makeTensor(constant, ...content)),
    output: [{ name: "result" }],
  });
  return encode("model", create("model", { irVersion: 10, opsetImport: [{ domain: "", version: 21 }], graph }));
}

/** The case as `exportOnnx` writes it, if ONNX has an operator for it. */
function exportedModel(build, { run, isRaced = true }, dtype, used) {
  const names = Object.keys(used);
  if (!isRaced || names.length === 0) return undefined;
  const traced = (...inputs) => run(Object.fromEntries(names.map((name, i) => [name, inputs[i]])), { ...build, dtype });
  const inputs = mapValues(used, (each) => onDevice(build, each));
  try {
    const model = build.onnx.exportOnnx(traced, inputs);
    const operators = decode("model", model).graph.node.map(({ opType }) => opType);
    const count = operators.filter((opType) => !INCIDENTAL.includes(opType)).length;
    return count === 1 || (count === 0 && operators.includes("Cast")) ? model : undefined;
  } catch (error) {
    if (error instanceof build.lw.LanewiseError) return undefined;
    throw error;
  }
}

/** A call from host arrays to host arrays, through onnxruntime-web's API, which `lanewise/ort` also has. */
async function sessionCall({ InferenceSession, Tensor }, model, used, sessions) {
  const session = await InferenceSession.create(model, { logSeverityLevel: 4 });
  sessions.push(session);
  const feeds = mapValues(used, (each) => new Tensor(each.dtype, each.data, each.shape));
  return () => session.run(feeds);
}

function sampleOf({ type, data }) {
  const step = Math.ceil(data.length / COMPARED_ELEMENTS) | 1;
  const elements = type === "float16" ? new Uint16Array(data.buffer, data.byteOffset, data.length) : data;
  const sample = Array.from({ length: Math.ceil(data.length / step) }, (_, i) => elements[i * step]);
  return type === "float16" ? fromStored(type, Uint16Array.from(sample)) : sample;
}

/** Integers must be equal. Floats may differ by rounding, as a share of the largest. */
function disagreement(ours, theirs) {
  for (const [name, expected] of Object.entries(theirs)) {
    if (`${ours[name].dims}` !== `${expected.dims}`) return `the shape [${ours[name].dims}] is not [${expected.dims}]`;
    const error = relativeError(sampleOf(ours[name]), sampleOf(expected));
    if (!(error <= ({ float16: 4e-3, float32: 1e-3, float64: 1e-6 }[expected.type] ?? 0))) return `off by ${error}`;
  }
  return undefined;
}

/** The least time of each call. They take turns, at least twice, so that a machine whose speed drifts treats them alike. */
async function leastTimes(calls, milliseconds) {
  const least = mapValues(calls, () => Infinity);
  const end = performance.now() + milliseconds;
  for (let round = 0; round < 2 || performance.now() < end; round++) {
    for (const [name, call] of Object.entries(calls)) {
      // Tasks that are waiting, such as collections, would otherwise be charged to whichever engine yields.
      await setImmediate();
      const start = performance.now();
      await call();
      least[name] = Math.min(least[name], performance.now() - start);
    }
  }
  return least;
}

/**
 * In milliseconds: `eager`, a `copy` of 2^20 floats, and the case in the `other` build, if one is given and runs it.
 * Where onnxruntime-web runs the model, also `ours` and `theirs`, or else what is `wrong` with the answer.
 */
export async function measure(build, other, testCase, dtype, milliseconds) {
  const { operator } = testCase;
  const used = Object.fromEntries(operator?.inputs.map((name) => [name, operand(name, dtype)]) ?? []);
  const sessions = [];
  const calls = { copy: () => COPIED.copyWithin(0, COPIED.length / 2) };
  if (!operator) calls.eager = eagerCall(build, testCase, dtype, used);
  calls.eager?.();
  const model = operator ? operatorModel(testCase, used) : exportedModel(build, testCase, dtype, used);
  if (operator) calls.eager = await sessionCall(build.ort, model, used, sessions);
  if (other) {
    try {
      const call = operator ? await sessionCall(other.ort, model, used, sessions) : eagerCall(other, testCase, dtype);
      await call();
      calls.other = call;
    } catch {
      // An older build may lack the function, its dtype or the operator. The row then has no figure for it.
    }
  }
  try {
    const times = await leastTimes(calls, milliseconds / 4);
    // onnxruntime-web has no kernel for many pairs of an operator and a dtype.
    const theirs = model && (await sessionCall(peer, model, used, sessions).catch(() => undefined));
    if (!theirs) return times;
    const ours = await sessionCall(build.ort, model, used, sessions);
    const wrong = disagreement(await ours(), await theirs());
    if (wrong) return { ...times, wrong };
    const race = await leastTimes({ ours, theirs }, milliseconds / 2);
    if (race.ours < race.theirs) return { ...times, ...race };
    // Copies in and out are most of a light op's time, and they vary, so a loss gets a longer look.
    const again = await leastTimes({ ours, theirs }, 2 * milliseconds);
    return { ...times, ...mapValues(race, (time, name) => Math.min(time, again[name])) };
  } finally {
    for (const session of sessions) await session.release();
  }
}
