import { checkInteger } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { Source } from "../io/source.js";
import { loadOnnx } from "../onnx/load.js";
import type { ValueInfo } from "../onnx/signature.js";
import { deviceFor, proxyOptionsFor } from "./env.js";
import { loadBehindProxy } from "./proxy.js";
import { type Fetch, isTensor, runHere, runInWorker } from "./run.js";
import type { Tensor } from "./tensor.js";

/** The types that go with an `InferenceSession`, under onnxruntime's names. */
export declare namespace InferenceSession {
  /** Tensors by name. */
  type OnnxValueMapType = { readonly [name: string]: Tensor };
  /** Tensors, or null, by name. */
  type NullableOnnxValueMapType = { readonly [name: string]: Tensor | null };
  /** A tensor for each input. One of onnxruntime's own will do. */
  type FeedsType = { readonly [name: string]: Pick<Tensor, "type" | "dims" | "data"> };
  /** The outputs to return: their names, or for each a tensor to fill or null. */
  type FetchesType = readonly string[] | { readonly [name: string]: FeedsType[string] | null };
  /** The outputs by name. */
  type ReturnType = OnnxValueMapType;

  /** A provider's name, or its name and its options. */
  type ExecutionProviderConfig = string | { readonly name: string; readonly [option: string]: unknown };

  /** Any other of onnxruntime's options is accepted, and has no effect. */
  interface SessionOptions {
    /** The files of external data: each a path or URL, or the path that the model gives it and its content. */
    externalData?: readonly (string | { path: string; data: Source })[];
    /** Takes the place of `env.wasm.numThreads`. */
    intraOpNumThreads?: number;
    /** Sizes to show in the metadata in place of these symbols. */
    freeDimensionOverrides?: { readonly [dimension: string]: number };
    /** "webgpu" takes the device that `registerGpuDevice` was given. Any other provider means wasm. */
    executionProviders?: readonly unknown[];
    graphOptimizationLevel?: string;
    executionMode?: string;
    interOpNumThreads?: number;
    enableCpuMemArena?: boolean;
    enableMemPattern?: boolean;
    enableGraphCapture?: boolean;
    enableProfiling?: boolean;
    profileFilePrefix?: string;
    optimizedModelFilePath?: string;
    preferredOutputLocation?: unknown;
    logId?: string;
    logSeverityLevel?: number;
    logVerbosityLevel?: number;
    extra?: Record<string, unknown>;
  }

  /** Only `terminate` has an effect: the run rejects. */
  interface RunOptions {
    terminate?: boolean;
    tag?: string;
    logSeverityLevel?: number;
    logVerbosityLevel?: number;
    extra?: Record<string, unknown>;
  }

  /** An input or output. A size that varies is its symbol, and an unknown shape is empty. */
  interface TensorValueMetadata {
    readonly name: string;
    readonly isTensor: true;
    readonly type: Tensor.Type;
    readonly shape: readonly (number | string)[];
  }
  /** A sequence, a map or an optional, or an output that the file gives no type. */
  interface NonTensorValueMetadata {
    readonly name: string;
    readonly isTensor: false;
  }
  /** What the file declares of an input or output. */
  type ValueMetadata = TensorValueMetadata | NonTensorValueMetadata;
}

/** The type of the class `InferenceSession`. */
export type InferenceSessionFactory = Pick<typeof InferenceSession, "create">;

type SessionOptions = InferenceSession.SessionOptions;

function checkObject<Options>(who: string, name: string, options: Options): Options {
  if (typeof options === "object" && options !== null && !Array.isArray(options) && !isTensor(options)) return options;
  return fail("ARGUMENT", `${who}: ${name} must be an object, not ${describe(options)}`);
}

function metadataOf(
  { name, dtype, type, shape = [] }: ValueInfo,
  options: SessionOptions,
): InferenceSession.ValueMetadata {
  if (!dtype && type !== "string") return { name, isTensor: false };
  const overrides = new Map(Object.entries(options.freeDimensionOverrides ?? {}));
  const sizes = shape.map((size) =>
    typeof size === "number" ? size : (overrides.get(size) ?? (size === "?" ? "" : size)),
  );
  return { name, isTensor: true, type: (dtype ?? type) as Tensor.Type, shape: sizes };
}

function externalDataOf({ externalData = [] }: SessionOptions): Record<string, Source> {
  if (!Array.isArray(externalData))
    fail("ARGUMENT", `create: externalData must be an array, not ${describe(externalData)}`);
  const entries = externalData.map((file) => (typeof file === "string" ? { path: file, data: file } : file));
  return Object.fromEntries(entries.map(({ path, data }) => [String(path).replace(/^\.\//, ""), data]));
}

/** A session's model, wherever it runs. */
interface SessionModel {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  run(feeds: InferenceSession.FeedsType, fetches: readonly Fetch[]): Promise<InferenceSession.ReturnType>;
  dispose(): Promise<void> | void;
}

async function loadModel(source: Source, options: SessionOptions): Promise<SessionModel> {
  const { intraOpNumThreads, executionProviders } = options;
  const externalData = externalDataOf(options);
  const proxy = proxyOptionsFor(intraOpNumThreads, executionProviders);
  const inWorker = proxy && (await loadBehindProxy(source, { ...proxy, externalData }));
  if (inWorker) return sessionModelOf(inWorker, runInWorker);
  const device = await deviceFor(intraOpNumThreads, executionProviders);
  return sessionModelOf(await loadOnnx(source, { device, externalData }), runHere);
}

function sessionModelOf<Model extends Omit<SessionModel, "run">>(
  model: Model,
  run: (model: Model, ...request: Parameters<SessionModel["run"]>) => Promise<InferenceSession.ReturnType>,
): SessionModel {
  const { inputs, outputs } = model;
  return { inputs, outputs, run: (feeds, fetches) => run(model, feeds, fetches), dispose: () => model.dispose() };
}

/** A loaded model, behind onnxruntime's API. */
export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** Closures, so that a framework that wraps the session in a reactive proxy cannot wrap the model too. */
  private readonly model: SessionModel;

  private constructor(model: SessionModel, options: SessionOptions) {
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
    this.inputMetadata = model.inputs.map((input) => metadataOf(input, options));
    this.outputMetadata = model.outputs.map((output) => metadataOf(output, options));
    this.model = model;
  }

  /** Loads a model from a path, a URL or bytes. */
  static create(source: string | Uint8Array | ArrayBufferLike, options?: SessionOptions): Promise<InferenceSession>;
  /** Loads a model from a part of a buffer. */
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static async create(source: Source, ...rest: unknown[]): Promise<InferenceSession> {
    if (typeof rest[0] === "number") {
      const whole = source as ArrayBufferLike;
      const offset = checkInteger("create", "byteOffset", rest[0], 0);
      const length =
        rest[1] === undefined ? whole.byteLength - offset : checkInteger("create", "byteLength", rest[1], 1);
      if (ArrayBuffer.isView(whole) || !(length > 0 && offset + length <= whole.byteLength)) {
        fail("ARGUMENT", `create: ${length} bytes from ${offset} are not a part of ${describe(source)}`);
      }
      return InferenceSession.create(new Uint8Array(whole, offset, length), rest[2] as SessionOptions);
    }
    const options = checkObject("create", "the options", rest[0] === undefined ? {} : (rest[0] as SessionOptions));
    return new InferenceSession(await loadModel(source, options), options);
  }

  /** Runs the model, and returns all of its outputs. */
  run(feeds: InferenceSession.FeedsType, options?: InferenceSession.RunOptions): Promise<InferenceSession.ReturnType>;
  /** Runs the model, and returns the outputs that `fetches` names. */
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  async run(
    feeds: InferenceSession.FeedsType,
    second: object = {},
    third: object = {},
  ): Promise<InferenceSession.ReturnType> {
    checkObject("run", "feeds", feeds);
    const fetches = fetchesOf(this.outputNames, second);
    const { terminate } = checkObject("run", "the options", fetches ? third : second) as InferenceSession.RunOptions;
    if (terminate) fail("ARGUMENT", "run: it was stopped by the option terminate");
    const wanted = fetches ?? this.outputNames.map((name): Fetch => [name, null]);
    return this.model.run(feeds, wanted);
  }

  /** Frees the model. */
  async release(): Promise<void> {
    await this.model.dispose();
  }

  /** Has no effect. `profile` from "lanewise" times each op. */
  startProfiling(): void {}

  /** Has no effect. */
  endProfiling(): void {}
}

/** Nothing if `argument` is the options, as an object is that names no output. */
function fetchesOf(outputs: readonly string[], argument: object): Fetch[] | undefined {
  if (!Array.isArray(argument)) {
    const entries = Object.entries(checkObject("run", "fetches", argument));
    const fetches = entries.filter(([name, into]) => outputs.includes(name) && (into === null || isTensor(into)));
    return fetches.length > 0 ? fetches : undefined;
  }
  if (argument.length === 0 || !argument.every((name) => outputs.includes(name))) {
    fail("ARGUMENT", `run: fetches must name some of ${outputs.map(describe).join(", ")}, not ${describe(argument)}`);
  }
  return argument.map((name) => [name, null]);
}
