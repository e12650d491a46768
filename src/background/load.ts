// Starts a worker and loads one model in it.

import { checkChoice, checkOptions, isPlainObject } from "../core/arguments.js";
import type { DeviceInfo, MemoryStats } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import { nextTask } from "../core/event-loop.js";
import type { DeviceOptions } from "../device.js";
import { parseUrl } from "../io/location.js";
import { isNode } from "../io/node.js";
import { checkReadOptions, headersOf, READ_OPTIONS, type ReadOptions, type Source } from "../io/source.js";
import { Connection } from "./connection.js";
import type { WorkerProgram } from "./program.js";
import type { CallerSide, CommonMethods, LoadRequest } from "./protocol.js";
import { LentSources } from "./sources.js";

/** How to load any model in the background. */
export interface BackgroundOptions
  extends ReadOptions,
    Pick<DeviceOptions, "threads" | "maxMemory" | "winograd" | "kernels"> {
  /** What the worker computes on, by default "wasm". Of the device's options, only `maxMemory` applies to "webgpu". */
  device?: "wasm" | "webgpu";
  /** Whether "webgpu" accepts an adapter that computes on the CPU. By default, no. */
  allowSoftware?: boolean;
  /** The model's other files, by the names that it gives them. By default they are found beside it. */
  externalData?: Readonly<Record<string, Source>>;
  /** Where `lanewise/background-worker.js` is served, for pages that forbid blob: workers. Node ignores it. */
  workerUrl?: string | URL;
}

/** What any model in the background has. */
export interface InBackground {
  /** What the worker's device runs on: its threads, its kernels, and a GPU's adapter. */
  readonly deviceInfo: DeviceInfo;
  /** The memory of the worker's device, which holds this model alone. */
  memory(): Promise<MemoryStats>;
  /** Rejects the calls that are under way, and resolves when the worker has ended. */
  dispose(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export const BACKGROUND_OPTIONS = [
  "device",
  "threads",
  "maxMemory",
  "winograd",
  "kernels",
  "allowSoftware",
  "externalData",
  "workerUrl",
  ...READ_OPTIONS,
] as const;

/** Ends the worker of a model that nobody can reach, since it would hold its memory for ever. */
const forgottenLinks = /* @__PURE__ */ new FinalizationRegistry((connection: { forget(): void }) =>
  connection.forget(),
);

/** The way to a model's worker. Whatever can still make a call holds this object, and not just its `connection`. */
export interface WorkerLink<Methods> {
  readonly connection: Connection<Methods>;
}

export async function loadInWorker<Facts, Methods, Options extends BackgroundOptions>(
  who: LoadRequest["who"],
  program: WorkerProgram,
  source: Source,
  given: Options | undefined,
  known: readonly (keyof Options & string)[],
): Promise<{ link: WorkerLink<Methods>; facts: Facts; common: InBackground }> {
  const checked: BackgroundOptions = checkOptions(who, given, known);
  const { onProgress, signal, headers, externalData, workerUrl, ...rest } = checked;
  const { device = "wasm", allowSoftware, threads, maxMemory, winograd, kernels, ...options } = rest;
  checkChoice(who, "device", device, ["wasm", "webgpu"]);
  checkReadOptions(who, { onProgress, signal, siblings: externalData });
  if (workerUrl !== undefined && typeof workerUrl !== "string" && !(workerUrl instanceof URL)) {
    fail("ARGUMENT", `${who}: workerUrl must be a string or a URL, not ${describe(workerUrl)}`);
  }

  const url = workerUrl === undefined || isNode() ? undefined : parseUrl(who, workerUrl);
  const sources = new LentSources(who);
  const request: LoadRequest = {
    who,
    source: sources.send(source),
    externalData:
      externalData &&
      Object.fromEntries(Object.entries(externalData).map(([name, file]) => [name, sources.send(file)])),
    reportsProgress: onProgress !== undefined,
    gpu: device === "webgpu" ? { allowSoftware } : undefined,
    device: { threads, maxMemory, winograd, kernels, workerUrl: url?.href },
    options: { ...options, headers: headers && Object.fromEntries(headersOf(who, headers)) },
  };

  // Starting a worker takes about as long as evaluating this entry, which a page may just have done.
  await nextTask();
  signal?.throwIfAborted();

  // An `onProgress` that throws ends the load, as it does on the calling thread.
  const loading = new AbortController();
  const abort = (): void => loading.abort(signal?.reason);
  const report: CallerSide["report"] = (progress) => {
    try {
      if (!loading.signal.aborted) onProgress?.(progress);
    } catch (error) {
      loading.abort(error);
    }
  };
  const { readRange, readBody } = sources;
  const connection = new Connection<CommonMethods<Facts>>(who, program, url, { report, readRange, readBody });
  signal?.addEventListener("abort", abort);
  try {
    const facts = deeplyFrozen(await connection.call(who, "load", [request], loading.signal));
    const link = { connection };
    forgottenLinks.register(link, connection);
    return {
      link: link as WorkerLink<unknown> as WorkerLink<Methods>,
      facts,
      common: commonOf(link, facts.deviceInfo),
    };
  } catch (error) {
    loading.abort();
    await connection.dispose();
    throw error;
  } finally {
    signal?.removeEventListener("abort", abort);
    sources.close();
  }
}

/** Closures rather than a class, so that a framework may wrap the model in a reactive proxy. */
function commonOf(link: WorkerLink<CommonMethods<unknown>>, deviceInfo: DeviceInfo): InBackground {
  const dispose = (): Promise<void> => link.connection.dispose();
  return {
    deviceInfo,
    memory: () => link.connection.call("memory", "memory", []),
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}

function deeplyFrozen<Data>(data: Data): Data {
  if (Array.isArray(data) || isPlainObject(data)) Object.values(data).forEach(deeplyFrozen);
  return Object.freeze(data);
}
