// A session's run: from onnxruntime's tensors to those of a model, on the calling thread or in a worker, and back.

import type { BackgroundModel } from "../background/onnx-model.js";
import type { ArrayFeed, ArrayResult } from "../background/protocol.js";
import { backendOf } from "../core/device.js";
import { checkDType, ITEM_SIZE } from "../core/dtype.js";
import { describe, fail, locate } from "../core/errors.js";
import { bytesOf, fromStored, storedArrayType, type TypedArray, toStored } from "../core/host-array.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Spec } from "../core/value.js";
import type { OnnxModel } from "../onnx/model.js";
import type { OnnxFeed, OnnxResult } from "../onnx/signature.js";
import { cast } from "../ops/copy.js";
import { fromBytes, readIntoAsync, toBytesAsync } from "../ops/transfer.js";
import { call, Tensor as DeviceTensor, unwrap } from "../tensor.js";
import { Tensor } from "./tensor.js";

export type FedTensor = Pick<Tensor, "type" | "dims" | "data">;
export type Fetch = readonly [name: string, into: FedTensor | null];

type Feeds = Readonly<Record<string, FedTensor>>;

/** Gives the model's own form of a tensor, from the bytes that store it. */
type Uploader = (spec: Spec, bytes: Uint8Array) => unknown;

/** By its looks, since a library may make its tensors with its own copy of onnxruntime-common. */
export function isTensor(candidate: unknown): candidate is FedTensor {
  return typeof (candidate as FedTensor)?.type === "string" && Array.isArray((candidate as FedTensor).dims);
}

export async function runHere(
  model: OnnxModel,
  feeds: Feeds,
  fetches: readonly Fetch[],
): Promise<Record<string, Tensor>> {
  const made: DeviceTensor[] = [];
  const toDevice: Uploader = ({ dtype, shape }, bytes) => {
    // Any byte but 0 is true, and the cast makes it 1.
    const spec: Spec = { dtype: dtype === "bool" ? "uint8" : dtype, shape };
    made.push(call("run", () => cast(fromBytes(backendOf("run", model.device), spec, bytes), dtype)));
    return made.at(-1);
  };
  try {
    const results = await model.run<Record<string, OnnxResult>>(uploadAll<OnnxFeed>(feeds, toDevice));
    for (const each of Object.values(results).flat()) if (each instanceof DeviceTensor) made.push(each);
    return await downloadAll(results, fetches);
  } finally {
    for (const tensor of made) tensor.dispose();
  }
}

export async function runInWorker(
  model: BackgroundModel,
  feeds: Feeds,
  fetches: readonly Fetch[],
): Promise<Record<string, Tensor>> {
  const toArray: Uploader = ({ dtype, shape }, { buffer, byteOffset, length }) => {
    const stored = new (storedArrayType(dtype))(buffer, byteOffset, length / ITEM_SIZE[dtype]);
    return { dtype, shape, data: fromStored(dtype, stored) };
  };
  return downloadAll(await model.run<Record<string, ArrayResult>>(uploadAll<ArrayFeed>(feeds, toArray)), fetches);
}

function uploadAll<Feed>(feeds: Feeds, uploader: Uploader): Record<string, Feed> {
  const uploaded = ([name, feed]: [string, unknown]): [string, Feed] => {
    try {
      return [name, upload(feed, uploader) as Feed];
    } catch (error) {
      throw locate(error, `the input ${describe(name)}`);
    }
  };
  return Object.fromEntries(Object.entries(feeds).map(uploaded));
}

function upload(feed: unknown, uploader: Uploader): unknown {
  if (Array.isArray(feed)) return feed.map((each) => upload(each, uploader));
  if (feed instanceof Map) return feed;
  if (!isTensor(feed)) fail("ARGUMENT", `run: expected a Tensor of lanewise/ort, not ${describe(feed)}`);
  // A clone of one of onnxruntime's own tensors has lost its getter.
  const data = feed.data ?? Reflect.get(feed, "cpuData") ?? fail("DISPOSED", "run: the tensor has no data");
  if (feed.type === "string") return { shape: [...feed.dims], data: data as string[] };
  const spec = { dtype: checkDType("run", feed.type), shape: [...feed.dims] };
  return uploader(spec, bytesOf(data as TypedArray));
}

async function downloadAll(
  results: Record<string, OnnxResult | ArrayResult>,
  fetches: readonly Fetch[],
): Promise<Record<string, Tensor>> {
  const outputs = await Promise.all(fetches.map(([name, into]) => download(name, results[name], into)));
  return Object.fromEntries(fetches.map(([name], i) => [name, outputs[i] as Tensor]));
}

/** onnxruntime-web gives only tensors. Here a sequence is an array, and a map is a `Map`. */
async function download(name: string, result: OnnxResult | ArrayResult, given: FedTensor | null): Promise<unknown> {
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
  if (result.dtype === "string") {
    if (given) Object.assign(given.data, result.data);
    return given ?? new Tensor("string", result.data, shape);
  }
  if (given && result instanceof DeviceTensor) {
    await readIntoAsync("run", unwrap(result), bytesOf(given.data as TypedArray));
    return given;
  }
  const stored =
    result instanceof DeviceTensor
      ? new (storedArrayType(result.dtype))((await toBytesAsync("run", unwrap(result))).buffer, 0, result.numel())
      : toStored(result.dtype, result.data);
  if (given) bytesOf(given.data as TypedArray).set(bytesOf(stored));
  return given ?? new Tensor(dtype as Tensor.Type, stored, shape);
}
