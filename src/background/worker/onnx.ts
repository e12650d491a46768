// An ONNX model behind plain arrays.

import { isPlainObject } from "../../core/arguments.js";
import type { Device } from "../../core/device.js";
import type { DType } from "../../core/dtype.js";
import { attribute, describe, fail, locate } from "../../core/errors.js";
import { hostArrayType } from "../../core/host-array.js";
import type { Shape } from "../../core/shape.js";
import type { Source } from "../../io/source.js";
import { type LoadOnnxOptions, loadOnnx } from "../../onnx/load.js";
import type { OnnxModel } from "../../onnx/model.js";
import type { OnnxFeed, OnnxResult } from "../../onnx/signature.js";
import { profile } from "../../profile.js";
import { tensor } from "../../tensor/create.js";
import { isTypedArray, type TensorData } from "../../tensor/elements.js";
import { Tensor } from "../../tensor.js";
import type { ArrayFeeds, ArrayResult, OnnxFacts, OnnxMethods, Service } from "../protocol.js";

type Feeds = Record<string, OnnxFeed>;
type Results = Record<string, OnnxResult>;

export async function load(
  source: Source,
  options: Omit<LoadOnnxOptions, "trainable">,
): Promise<{ facts: OnnxFacts; service: Service<OnnxMethods> }> {
  const model = await loadOnnx(source, options);
  // Runs that took slices in turn would all end late, and hold their memory at once.
  let lastTurn: Promise<unknown> = Promise.resolve();
  const inTurn = <Result>(signal: AbortSignal, work: () => Result | Promise<Result>): Promise<Result> => {
    const turn = lastTurn.then(() => {
      signal.throwIfAborted();
      return work();
    });
    lastTurn = turn.catch(() => {});
    return turn;
  };

  const service: Service<OnnxMethods> = {
    run: (signal, arrays) =>
      inTurn(signal, () => onArrays("run", model, arrays, (feeds) => model.run<Results>(feeds, { signal }))),
    profile: (signal, arrays) => inTurn(signal, () => profileOf(model, arrays)),
    plan: (signal) =>
      inTurn(signal, () => {
        const { plan } = model;
        if (!plan) return undefined;
        return {
          ops: plan.ops,
          arenaBytes: plan.arenaBytes,
          liveBytes: plan.liveBytes,
          text: `${plan}`,
          file: plan.toDot(),
        };
      }),
  };
  const { inputs, overridableInputs, outputs, metadata } = model;
  return { facts: { inputs, overridableInputs, outputs, metadata }, service };
}

async function profileOf(model: OnnxModel, arrays: ArrayFeeds): Promise<ReturnType<OnnxMethods["profile"]>> {
  let measured!: ReturnType<typeof profile<Results>>;
  const result = await onArrays("profile", model, arrays, (feeds) => {
    measured = profile(() => model.runSync<Results>(feeds));
    return measured.result;
  });
  const { milliseconds, ops, nodes } = measured;
  return { result, milliseconds, ops, nodes, text: `${measured}`, file: measured.toChromeTrace() };
}

/** Calls `run` with tensors for the arrays, and gives arrays for its tensors. */
async function onArrays(
  who: string,
  model: OnnxModel,
  arrays: ArrayFeeds,
  run: (feeds: Feeds) => Results | Promise<Results>,
): Promise<Record<string, ArrayResult>> {
  const made: Tensor[] = [];
  const upload = ([name, feed]: [string, unknown]): [string, unknown] => {
    const input = [...model.inputs, ...model.overridableInputs].find((each) => each.name === name);
    // A sequence or an optional has the dtype of its tensors innermost. Strings and maps go in as they are.
    const dtype = input?.dtype ?? input?.type?.match(/<(?!string)(\w+)>/)?.[1];
    try {
      return [name, dtype ? toTensors(feed, dtype as DType, model.device, made) : feed];
    } catch (error) {
      throw locate(attribute(error, who), `the input ${describe(name)}`);
    }
  };
  try {
    // The model says what is wrong with feeds that are no object, or that do not match its inputs.
    const feeds = isPlainObject(arrays) ? Object.fromEntries(Object.entries(arrays).map(upload)) : arrays;
    const results = Object.entries(await run(feeds as Feeds));
    for (const [, result] of results) for (const each of [result].flat()) if (each instanceof Tensor) made.push(each);
    return Object.fromEntries(await Promise.all(results.map(async ([name, result]) => [name, await toArrays(result)])));
  } finally {
    for (const each of made) each.dispose();
  }
}

function toTensors(feed: unknown, wanted: DType, device: Device, made: Tensor[]): unknown {
  if (feed === undefined || feed === null) return feed;
  if (Array.isArray(feed) && feed.every(isPlainObject))
    return feed.map((each) => toTensors(each, wanted, device, made));
  if (!isPlainObject(feed) || feed.data === undefined || feed.shape === undefined) {
    const found = isPlainObject(feed) ? `{ ${Object.keys(feed).join(", ")} }` : describe(feed);
    fail("ARGUMENT", `expected { data, shape }, not ${found}`);
  }
  const { data, shape, dtype } = feed as { data: TensorData; shape: Shape; dtype?: DType };
  // Another typed array keeps its own dtype, for the model to refuse: it may well hold something else than is wanted.
  const fits = !isTypedArray(data) || data instanceof hostArrayType(wanted);
  made.push(tensor(data, { shape, device, dtype: dtype ?? (fits ? wanted : undefined) }));
  return made.at(-1);
}

async function toArrays(result: OnnxResult): Promise<unknown> {
  if (Array.isArray(result)) return Promise.all(result.map(toArrays));
  return result instanceof Tensor ? { data: await result.data(), shape: result.shape, dtype: result.dtype } : result;
}
