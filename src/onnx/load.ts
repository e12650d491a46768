import { checkChoice, checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import type { Device } from "../core/device.js";
import { attribute, describe, fail } from "../core/errors.js";
import { withoutGradients } from "../core/mode.js";
import { backendFor } from "../device.js";
import type { Source } from "../io/source.js";
import { compileGraph } from "./compile.js";
import { MODEL_FILE_OPTIONS, type Model, type ModelFileOptions, withModelFile } from "./format/file.js";
import type { GraphProto } from "./format/proto.js";
import { allNodes } from "./format/walk.js";
import { inlineFunctions } from "./functions.js";
import { LoadedModel, OnnxModel } from "./model.js";
import type { Item, Pausing } from "./operator.js";
import { canonicalDomain, MAX_OPSET, unsupportedOperators } from "./operators/index.js";
import { orderGraph } from "./order.js";
import { Overrides } from "./overrides.js";
import { finishInSlices, finishNow } from "./pacing.js";
import { runPasses } from "./passes.js";
import { inputsOf, typeName, valueInfoOf } from "./signature.js";
import { type OnnxModule, trainableModule } from "./trainable.js";
import { Weights } from "./weights.js";

export interface LoadOnnxOptions extends ModelFileOptions {
  /** Where the model lives and runs. By default, the default device. */
  device?: Device;
  /** The names of the values to compute, in place of the model's own outputs. What they do not need is never read. */
  outputs?: readonly string[];
  /** Gives an `nn.Module` whose parameters are the model's weights, to fine-tune and export again. */
  trainable?: boolean;
}

/** Loads an ONNX model. Its runs plan the parts that meet a new shape, and later ones reuse those plans. */
export function loadOnnx(source: Source, options?: LoadOnnxOptions & { trainable?: false }): Promise<OnnxModel>;
/** Loads an ONNX model as a module with trainable parameters. */
export function loadOnnx(source: Source, options: LoadOnnxOptions & { trainable: true }): Promise<OnnxModule>;
/** Loads an ONNX model: as a module if it is `trainable`. */
export function loadOnnx(source: Source, options?: LoadOnnxOptions): Promise<OnnxModel | OnnxModule>;
export async function loadOnnx(source: Source, options?: LoadOnnxOptions): Promise<OnnxModel | OnnxModule> {
  const {
    device,
    outputs,
    trainable = false,
    ...reading
  } = checkOptions("loadOnnx", options, ["device", "outputs", "trainable", ...MODEL_FILE_OPTIONS]);
  checkChoice("loadOnnx", "trainable", trainable, [true, false]);
  const backend = backendFor("loadOnnx", device);
  const weights = new Weights(backend);
  let overrides: Overrides | undefined;
  try {
    const { model, slice } = await withModelFile("loadOnnx", source, reading, async (model, file) => {
      inlineFunctions(model);
      if (outputs !== undefined) cutAt(model.graph, outputs);
      else orderGraph(model.graph);
      await file.slice.renew();
      checkSupport(model, file.label);
      await weights.read(model, file);
      return { model, slice: file.slice };
    });
    if (trainable) return trainableModule(model.graph, weights, () => atOnce(compileModel(backend, model, weights)));
    overrides = Overrides.of(model, weights, (graph, kept) => atOnce(forInference(backend, { ...model, graph }, kept)));
    const check = (): void => {
      reading.signal?.throwIfAborted();
      if (backend.disposed) fail("DISPOSED", "loadOnnx: the device was disposed while the model loaded");
    };
    return new OnnxModel(await finishInSlices(forInference(backend, model, weights), check, slice), overrides);
  } catch (error) {
    overrides?.release();
    throw attribute(error, "loadOnnx");
  } finally {
    weights.release();
  }
}

function* forInference(backend: Backend, model: Model, weights: Weights): Pausing<LoadedModel> {
  yield* runPasses(model.graph, weights);
  return yield* compileModel(backend, model, weights);
}

function atOnce(compiling: Pausing<LoadedModel>): LoadedModel {
  return withoutGradients(() => finishNow("loadOnnx", compiling));
}

/** Makes the named values the outputs, and drops all that they do not need, inputs too. */
function cutAt(graph: GraphProto, names: readonly string[]): void {
  if (!Array.isArray(names) || names.length === 0 || names.some((name) => typeof name !== "string")) {
    fail("ARGUMENT", `loadOnnx: outputs must be a list of one or more names, not ${describe(names)}`);
  }
  const declared = new Map([...graph.valueInfo, ...graph.input, ...graph.output].map((info) => [info.name, info]));
  const computed = new Set([
    ...graph.node.flatMap(({ output }) => output),
    ...graph.initializer.map(({ name }) => name),
  ]);
  graph.output = [...new Set(names)].map((name) => {
    if (name !== "" && (declared.has(name) || computed.has(name))) return declared.get(name) ?? { name };
    const last = graph.node.slice(-8).map(({ opType, output }) => `${describe(output[0])} (${opType})`);
    const problem = `outputs names ${describe(name)}, but the model has no such value`;
    return fail("ARGUMENT", `loadOnnx: ${problem}; its last are ${last.join(", ")}`);
  });
  const used = orderGraph(graph);
  graph.input = graph.input.filter(({ name }) => used.has(name));
}

/** Before any weight is read. */
export function checkSupport(model: Model, label: string): void {
  const missing = unsupportedOperators(model.graph);
  if (missing.length > 0) fail("UNSUPPORTED", `${label} has operators that are not supported: ${missing.join(", ")}`);
  for (const { domain, version } of model.opsetImport) {
    if (canonicalDomain(domain) === "" && (version < 1 || version > MAX_OPSET)) {
      fail("UNSUPPORTED", `${label} uses opset ${version}, and the newest that is supported is ${MAX_OPSET}`);
    }
  }
  for (const input of inputsOf(model.graph)) valueInfoOf("input", input);
  for (const output of model.graph.output) valueInfoOf("output", output);
}

/**
 * Kernels compute in float32, so to round after every node would cost both speed and accuracy. It is left to graphs that
 * look at the bits of a float, do not say which dtype an output has, or take or give halves inside other types.
 */
function canWidenHalves(graph: GraphProto): boolean {
  const isTyped = graph.output.every((output) => valueInfoOf("output", output).dtype !== undefined);
  const takesHalves = inputsOf(graph).some(({ type }) => /<b?float16/.test(typeName(type)));
  return isTyped && !takesHalves && ![...allNodes(graph.node)].some(({ opType }) => opType === "BitCast");
}

function* compileModel(backend: Backend, model: Model, weights: Weights): Pausing<LoadedModel> {
  const { graph, opsetImport, metadataProps } = model;
  const opsets = new Map(opsetImport.map(({ domain, version }) => [canonicalDomain(domain), version]));
  const opsetOf = (domain: string): number =>
    opsets.get(canonicalDomain(domain)) ??
    (canonicalDomain(domain) ? 1 : fail("FORMAT", "ONNX: the model does not name a version of the standard operators"));
  const held: Item[] = [];
  try {
    return new LoadedModel(
      backend,
      Object.freeze(inputsOf(graph).map((input) => valueInfoOf("input", input))),
      Object.freeze(graph.output.map((output) => valueInfoOf("output", output))),
      Object.freeze(Object.fromEntries(metadataProps.map(({ key, value }) => [key, value]))),
      yield* compileGraph({ weights, opsetOf, held, widensHalves: canWidenHalves(graph) }, graph),
      held.splice(0),
    );
  } finally {
    // Nothing is left unless the compiling failed or was cancelled.
    releaseAll(held);
  }
}
