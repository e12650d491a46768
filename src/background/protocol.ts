// What passes between the caller and its worker.

import type { DeviceInfo, MemoryStats } from "../core/device.js";
import type { DType, Scalar } from "../core/dtype.js";
import type { TypedArray } from "../core/host-array.js";
import type { Shape } from "../core/shape.js";
import type { DeviceOptions } from "../device.js";
import type { PlanSummary } from "../graph/summary.js";
import type { Progress } from "../io/source.js";
import type { GenerateOptions } from "../llm/generation.js";
import type { LlmInfo } from "../llm/model.js";
import type { Reply } from "../llm/reply.js";
import type { ChatMessage } from "../llm/template.js";
import type { OnnxModel } from "../onnx/model.js";
import type { OnnxMap, StringTensor } from "../onnx/signature.js";
import type { Profile } from "../profile.js";
import type { PackedError } from "./errors.js";

/** A tensor in an array of its own, in row-major order. It needs no disposal. */
export interface ArrayTensor<Data extends TypedArray = TypedArray> {
  /** A Float32Array for 16-bit floats, and a Uint8Array for bool. */
  readonly data: Data;
  readonly shape: Shape;
  readonly dtype: DType;
}

/** What a model in the background gives for an output. A sequence is an array, and an empty optional is undefined. */
export type ArrayResult = ArrayTensor | StringTensor | OnnxMap | ArrayTensor[] | OnnxMap[] | undefined;

/** What a model in the background takes for an input. Strings may also come in nested arrays, and a map as an object. */
export type ArrayFeed =
  | {
      /** A plain array is converted to the input's dtype. A typed array must be the one for that dtype. */
      readonly data: TypedArray | Uint8ClampedArray | readonly Scalar[] | readonly string[];
      readonly shape: Shape;
      /** Converts `data` to this dtype, which must be the input's. */
      readonly dtype?: DType | "string";
    }
  | string
  | ReadonlyMap<string | number | bigint, string | number | bigint>
  | Readonly<Record<string, string | number | bigint>>
  | readonly ArrayFeed[]
  | null
  | undefined;

export type ArrayFeeds = Readonly<Record<string, ArrayFeed>>;

export interface BackgroundStart {
  readonly port: MessagePort;
  /** The name of a Web Lock for the worker to hold for as long as it lives. */
  readonly lock: string;
  /** In Node, the module from which optional peers are found. */
  readonly moduleUrl: string | undefined;
}

export type Outcome = { readonly result: unknown } | { readonly error: PackedError };

/** What the worker exposes. A call's `id` is the caller's choice. */
export interface WorkerSide {
  /** Resolves to whether the worker holds its lock. */
  begin(): Promise<boolean>;
  call(id: number, method: string, args: unknown[]): Promise<Outcome>;
  cancel(id: number): void;
  /** Cancels every call, waits for them, and stops the threads. */
  close(): Promise<void>;
}

/** What the caller exposes while a model loads. An `id` is that of a `SentSource`. */
export interface CallerSide {
  report(progress: Progress): void;
  readRange(id: number, start: number, end: number): Promise<ArrayBuffer>;
  /** The next piece of a response's body, or undefined at its end. */
  readBody(id: number): Promise<Uint8Array | undefined>;
}

export type SentResponse = Pick<Response, "ok" | "status" | "statusText" | "url" | "redirected" | "type" | "bodyUsed">;

/** A source on its way to the worker. What has an `id` stays with the caller, and the worker reads it from there. */
export type SentSource =
  | string
  | Blob
  | { readonly id: number; readonly size: number; readonly name: string | undefined }
  | { readonly id: number; readonly response: SentResponse; readonly headers: [string, string][] };

export interface LoadRequest {
  readonly who: "loadOnnx" | "loadLlm";
  readonly source: SentSource;
  readonly externalData: Record<string, SentSource> | undefined;
  readonly reportsProgress: boolean;
  readonly gpu: { readonly allowSoftware?: boolean } | undefined;
  readonly device: DeviceOptions;
  /** The loader's other options, which it checks itself. */
  readonly options: Record<string, unknown>;
}

/** The methods that the worker has for any model. `Facts` is what does not change while it is loaded. */
export interface CommonMethods<Facts> {
  load(request: LoadRequest): Facts & { deviceInfo: DeviceInfo };
  memory(): MemoryStats;
}

export type OnnxFacts = Pick<OnnxModel, "inputs" | "overridableInputs" | "outputs" | "metadata">;

export interface OnnxMethods {
  run(feeds: ArrayFeeds): Record<string, ArrayResult>;
  profile(feeds: ArrayFeeds): Omit<Profile<Record<string, ArrayResult>>, "toString" | "toChromeTrace"> & Texts;
  plan(): (Omit<PlanSummary, "toString" | "toDot"> & Texts) | undefined;
}

/** What an object's `toString`, and its method that writes a file for some viewer, return. */
interface Texts {
  text: string;
  file: string;
}

export interface LlmFacts {
  info: LlmInfo;
}

/** Replies and contexts go by numbers that the caller chooses. */
export interface LlmMethods {
  chat(reply: number, messages: ChatMessage[], options: GenerateOptions): void;
  generate(reply: number, prompt: string, options: GenerateOptions): void;
  /** The next piece. It is empty at the end, and only then is there a `finishReason`. */
  read(reply: number): Pick<Reply, "finishReason" | "stats"> & { piece: string };
  pause(reply: number): void;
  forget(reply: number): void;
  tokenize(text: string, options: { addSpecialTokens?: boolean } | undefined): number[];
  detokenize(ids: ArrayLike<number | bigint>): string;
  createContext(context: number): void;
  feed(context: number, ids: ArrayLike<number | bigint>): { logits: Float32Array; length: number };
  truncate(context: number, length: number): void;
  disposeContext(context: number): void;
}

export type ArgumentsOf<Method> = Method extends (...args: infer Args) => unknown ? Args : never;
export type ResultOf<Method> = Method extends (...args: never) => infer Result ? Result : never;

/** `Methods` as the worker writes them: each gets its call's signal first, and may be async. */
export type Service<Methods> = {
  [Name in keyof Methods]: (
    signal: AbortSignal,
    ...args: ArgumentsOf<Methods[Name]>
  ) => ResultOf<Methods[Name]> | Promise<ResultOf<Methods[Name]>>;
};
