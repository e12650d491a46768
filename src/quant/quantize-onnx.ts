import { checkChoice, checkOptions, isPlainObject } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import type { Source } from "../io/source.js";
import { encode } from "../onnx/format/encode.js";
import { MODEL_FILE_OPTIONS, type Model, type ModelFileOptions, readModel } from "../onnx/format/file.js";
import { inlineFunctions } from "../onnx/functions.js";
import { orderGraph } from "../onnx/order.js";
import { valueInfoOf } from "../onnx/signature.js";
import { checkBlockSize } from "../ops/quantized/blockwise.js";
import { handlesIn, keep } from "../tensor/handle.js";
import { Tensor } from "../tensor.js";
import { Editor, labelOf, type QuantizerSettings, type RewrittenLayer } from "./editor.js";
import { type Feeds, measureErrors, measureRanges } from "./measure.js";
import { foldBatchNorms, planStatic, quantizeStatically } from "./static-mode.js";
import { quantizeDynamically, quantizeToInt4 } from "./weight-modes.js";

export interface QuantizeOnnxOptions extends ModelFileOptions {
  /**
   * "dynamic", the default: int8 weights, with each layer's input quantized as the model runs. It suits text models.
   * "static": int8 weights and activations, on ranges from `calibration`. It suits convolutional networks.
   * "int4": 4-bit weights in blocks, with float activations. It suits decoding, one token at a time.
   */
  mode?: "dynamic" | "static" | "int4";
  /** Typical inputs, each as `runSync` takes them. "static" needs them, and the report measures errors on the first. */
  calibration?: Iterable<Feeds> | AsyncIterable<Feeds>;
  /** Whether an int8 weight has a scale for each output channel, as it does by default, or one in all. */
  perChannel?: boolean;
  /** How many int4 weights share a scale: a power of 2 from 16 to 1024. By default 32. */
  blockSize?: number;
  /** The nodes to leave in float, by the names that the report gives them. */
  exclude?: readonly string[];
  /** Gets the sizes and errors, before the promise resolves. */
  onReport?: (report: QuantizationReport) => void;
  /** Where calibration runs. By default, the default device. */
  device?: Device;
}

/** An error is the root mean square of the difference from the float model, over that of the float model's value. */
export interface QuantizationReport {
  /** The sizes of both models, each as one file. */
  readonly floatBytes: number;
  readonly quantizedBytes: number;
  readonly layers: readonly LayerReport[];
  /** The error of each of the model's outputs. Without calibration data, the list is empty. */
  readonly outputs: readonly { readonly name: string; readonly error: number }[];
}

/** One node whose weight was quantized. */
export interface LayerReport {
  /** The node's name, or if it has none, that of its output. */
  readonly name: string;
  readonly opType: string;
  /** The sizes of its weight, the second with its scales and zero points. */
  readonly floatBytes: number;
  readonly quantizedBytes: number;
  readonly weightError: number;
  /** With calibration data, the error of its output, which includes that of the layers before it. */
  readonly outputError?: number;
}

const WHO = "quantizeOnnx";
const OPTIONS = ["mode", "calibration", "perChannel", "blockSize", "exclude", "onReport", "device"] as const;

/** Quantizes the float32 weights of an ONNX model's main graph, and returns the result as one self-contained file. */
export async function quantizeOnnx(source: Source, options?: QuantizeOnnxOptions): Promise<Uint8Array> {
  const given = checkOptions(WHO, options, [...OPTIONS, ...MODEL_FILE_OPTIONS]);
  const { mode = "dynamic", onReport, device, externalData, onProgress, signal } = given;
  checkChoice(WHO, "mode", mode, ["dynamic", "static", "int4"]);
  const settings = settingsOf(given);
  if (onReport !== undefined && typeof onReport !== "function") {
    fail("ARGUMENT", `${WHO}: onReport must be a function, not ${describe(onReport)}`);
  }
  if (mode === "static" && given.calibration === undefined) {
    fail("ARGUMENT", `${WHO}: the static mode needs calibration, a list of typical inputs`);
  }
  const calibration = given.calibration === undefined ? undefined : new Calibration(given.calibration, signal);

  const float = await readModel(WHO, source, { externalData, onProgress, signal });
  inlineFunctions(float);
  orderGraph(float.graph);
  const labels = new Set(float.graph.node.map(labelOf));
  for (const name of settings.exclude) {
    if (!labels.has(name)) fail("ARGUMENT", `${WHO}: exclude names ${describe(name)}, but the model has no such node`);
  }

  try {
    const model = editableCopy(float);
    if (mode === "static") foldBatchNorms(new Editor(model, settings));
    const editor = new Editor(model, settings);
    if (mode === "static" && calibration) {
      const plan = planStatic(editor);
      const ranges = await measureRanges(model, [...new Set(plan.rangeSources.values())], calibration, device);
      quantizeStatically(editor, plan, ranges);
    } else (mode === "int4" ? quantizeToInt4 : quantizeDynamically)(editor);
    if (editor.layers.length === 0) {
      fail("UNSUPPORTED", `${WHO}: the main graph has no constant float32 weight that the ${mode} mode quantizes`);
    }
    const [bytes, feeds] = [encode("model", model), await calibration?.first()];
    if (onReport) {
      const errors = await errorsOf([float, model], editor.layers, feeds, device);
      onReport({ floatBytes: encode("model", float).length, quantizedBytes: bytes.length, ...errors });
    }
    return bytes;
  } finally {
    calibration?.dispose();
  }
}

function settingsOf({ perChannel = true, blockSize = 32, exclude = [] }: QuantizeOnnxOptions): QuantizerSettings {
  if (!Array.isArray(exclude)) fail("ARGUMENT", `${WHO}: exclude must be a list of names, not ${describe(exclude)}`);
  return {
    perChannel: checkChoice(WHO, "perChannel", perChannel, [true, false]),
    blockSize: checkBlockSize(WHO, blockSize),
    exclude: new Set(exclude),
  };
}

/** An editor replaces nodes and adds to lists, but changes no node or tensor, so those can be shared. */
function editableCopy(model: Model): Model {
  const graph = { ...model.graph, initializer: [...model.graph.initializer] };
  return { ...model, graph, opsetImport: [...model.opsetImport], irVersion: Math.max(model.irVersion, 4) };
}

async function errorsOf(
  models: readonly [Model, Model],
  layers: readonly RewrittenLayer[],
  feeds: Feeds | undefined,
  device: Device | undefined,
): Promise<Pick<QuantizationReport, "layers" | "outputs">> {
  if (!feeds) return { layers: layers.map(({ output: _, ...layer }) => layer), outputs: [] };
  const names = models[0].graph.output.filter((output) => !valueInfoOf("output", output).type).map(({ name }) => name);
  const errors = await measureErrors(models, [...layers.map(({ output }) => output), ...names], feeds, device);
  return {
    layers: layers.map(({ output: _, ...layer }, i) => ({ ...layer, outputError: errors[i] })),
    outputs: names.map((name, i) => ({ name, error: errors[layers.length + i] })),
  };
}

/** The user's feeds, which may come only once and last only until the next. It keeps a copy of the first. */
class Calibration implements AsyncIterable<Feeds> {
  #first: Feeds | undefined;

  constructor(
    private readonly feeds: Iterable<Feeds> | AsyncIterable<Feeds>,
    private readonly signal: AbortSignal | undefined,
  ) {
    const isList =
      typeof feeds === "object" && feeds !== null && (Symbol.iterator in feeds || Symbol.asyncIterator in feeds);
    if (!isList) fail("ARGUMENT", `${WHO}: calibration must be a list of inputs, not ${describe(feeds)}`);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Feeds> {
    for await (const feeds of this.feeds) {
      this.signal?.throwIfAborted();
      if (!isPlainObject(feeds) || !Object.values(feeds).every((feed) => feed instanceof Tensor)) {
        fail("ARGUMENT", `${WHO}: each item of calibration must be an object of tensors, not ${describe(feeds)}`);
      }
      if (Object.values(feeds).length > 0 && Object.values(feeds).every(({ shape }) => shape.includes(0))) continue;
      this.#first ??= keep(Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, feed.clone()])));
      yield feeds;
    }
    if (!this.#first) fail("ARGUMENT", `${WHO}: the calibration set is empty`);
  }

  async first(): Promise<Feeds | undefined> {
    if (!this.#first) for await (const _ of this) break;
    return this.#first;
  }

  dispose(): void {
    for (const tensor of handlesIn(this.#first)) tensor.dispose();
  }
}
