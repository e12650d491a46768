import { checkInteger } from "../core/arguments.js";
import { backendOf } from "../core/device.js";
import { checkDType } from "../core/dtype.js";
import { describe, fail, locate } from "../core/errors.js";
import { bytesOf, storedArrayType, type TypedArray } from "../core/host-array.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Source } from "../io/source.js";
import { loadOnnx } from "../onnx/load.js";
import type { OnnxModel } from "../onnx/model.js";
import type { OnnxFeed, OnnxResult, ValueInfo } from "../onnx/signature.js";
import { fromBytes, readIntoAsync } from "../ops/transfer.js";
import { call, Tensor as DeviceTensor, unwrap } from "../tensor.js";
import { deviceFor } from "./env.js";
import { Tensor } from "./tensor.js";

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

type Feed = InferenceSession.FeedsType[string];
type SessionOptions = InferenceSession.SessionOptions;

function checkObject<Options>(who: string, name: string, options: Options): Options {
  if (typeof options === "object" && options !== null && !Array.isArray(options) && !isTensor(options)) return options;
  return fail("ARGUMENT", `${who}: ${name} must be an object, not ${describe(options)}`);
}

/** By its looks, since a library may make its tensors with its own copy of onnxruntime-common. */
function isTensor(candidate: unknown): candidate is Feed {
  return typeof (candidate as Feed)?.type === "string" && Array.isArray((candidate as Feed).dims);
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

/** `made` gets each tensor that this puts on the device. */
function upload(model: OnnxModel, feed: unknown, made: DeviceTensor[]): OnnxFeed {
  if (Array.isArray(feed)) return feed.map((each) => upload(model, each, made));
  if (feed instanceof Map) return feed;
  if (!isTensor(feed)) fail("ARGUMENT", `run: expected a Tensor of lanewise/ort, not ${describe(feed)}`);
  // A clone of one of onnxruntime's own tensors has lost its getter.
  const data = feed.data ?? Reflect.get(feed, "cpuData") ?? fail("DISPOSED", "run: the tensor has no data");
  if (feed.type === "string") return { shape: [...feed.dims], data: data as string[] };
  const spec = { dtype: checkDType("run", feed.type), shape: [...feed.dims] };
  const bytes = bytesOf(data as TypedArray);
  const elements = spec.dtype === "bool" ? bytes.map((byte) => (byte ? 1 : 0)) : bytes;
  made.push(call("run", () => fromBytes(backendOf("run", model.device), spec, elements)));
  return made.at(-1);
}

/** onnxruntime-web gives only tensors. Here a sequence is an array, and a map is a `Map`. */
async function download(name: string, result: OnnxResult, given: Feed | null): Promise<unknown> {
  if (Array.isArray(result)) return Promise.all(result.map((each) => download(name, each, null)));
  if (result === undefined || result instanceof Map) return result;
  const { dtype, shape } = result;
  if (given && (given.type !== dtype || !sameShape(given.dims, shape))) {
    const wrong = `${given.type}${formatShape(given.dims)}`;
    fail(
      "SHAPE",
      `run: the output ${describe(name)} is ${dtype}${formatShape(shape)}, but its tensor in fetches is ${wrong}`,
    );
  }
  if (!(result instanceof DeviceTensor)) {
    if (given) Object.assign(given.data, result.data);
    return given ?? new Tensor("string", result.data, shape);
  }
  const target = given ?? new Tensor(dtype as Tensor.Type, new (storedArrayType(result.dtype))(result.numel()), shape);
  await readIntoAsync("run", unwrap(result), bytesOf(target.data as TypedArray));
  return target;
}

/** A loaded model, behind onnxruntime's API. */
export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** A closure, so that a framework that wraps the session in a reactive proxy cannot wrap the model too. */
  private readonly withModel: <Result>(use: (model: OnnxModel) => Result) => Result;

  private constructor(model: OnnxModel, options: SessionOptions) {
    this.inputNames = model.inputs.map(({ name }) => name);
    this.outputNames = model.outputs.map(({ name }) => name);
    this.inputMetadata = model.inputs.map((input) => metadataOf(input, options));
    this.outputMetadata = model.outputs.map((output) => metadataOf(output, options));
    this.withModel = (use) => use(model);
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
    const device = await deviceFor(options.intraOpNumThreads, options.executionProviders);
    return new InferenceSession(await loadOnnx(source, { device, externalData: externalDataOf(options) }), options);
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
    return this.withModel((model) => runModel(model, feeds, wanted));
  }

  /** Frees the model. */
  async release(): Promise<void> {
    this.withModel((model) => model.dispose());
  }

  /** Has no effect. `profile` from "lanewise" times each op. */
  startProfiling(): void {}

  /** Has no effect. */
  endProfiling(): void {}
}

type Fetch = readonly [name: string, into: Feed | null];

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

async function runModel(
  model: OnnxModel,
  feeds: InferenceSession.FeedsType,
  fetches: readonly Fetch[],
): Promise<InferenceSession.ReturnType> {
  const made: DeviceTensor[] = [];
  const uploaded = ([name, feed]: [string, unknown]): [string, OnnxFeed] => {
    try {
      return [name, upload(model, feed, made)];
    } catch (error) {
      throw locate(error, `the input ${describe(name)}`);
    }
  };
  try {
    const results = await model.run<Record<string, OnnxResult>>(
      Object.fromEntries(Object.entries(feeds).map(uploaded)),
    );
    for (const each of Object.values(results).flat()) if (each instanceof DeviceTensor) made.push(each);
    const outputs = await Promise.all(fetches.map(([name, into]) => download(name, results[name], into)));
    return Object.fromEntries(fetches.map(([name], i) => [name, outputs[i] as Tensor]));
  } finally {
    for (const tensor of made) tensor.dispose();
  }
}
