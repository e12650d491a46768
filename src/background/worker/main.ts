// The worker's end: it makes a device, loads one model, and answers calls. The build bundles this file, onnx.ts, llm.ts
// and gpu.ts as separate parts, so that a page carries only those that it can use.

import { expose, type Remote, transfer, wrap } from "comlink";
import type { Device } from "../../core/device.js";
import { attribute } from "../../core/errors.js";
import { onStart } from "../../core/spawn.js";
import { createDevice, endSpareWorkers } from "../../device.js";
import { isNode } from "../../io/node.js";
import type { Progress } from "../../io/source.js";
import { packError } from "../errors.js";
import type { BackgroundStart, CallerSide, CommonMethods, Outcome, Service, WorkerSide } from "../protocol.js";
import type * as gpu from "./gpu.js";
import type * as llm from "./llm.js";
import type * as onnx from "./onnx.js";
import { receiveSource } from "./sources.js";

/** A program has those that its caller asks for. */
interface WorkerParts {
  readonly onnx: typeof onnx;
  readonly llm: typeof llm;
  readonly gpu: typeof gpu;
}

type AnyService = Record<string, (signal: AbortSignal, ...args: never[]) => unknown>;

export function serve(parts: WorkerParts): void {
  onStart((start: BackgroundStart) => expose(new Server(parts, start), start.port));
}

class Server implements WorkerSide {
  readonly #caller: Remote<CallerSide>;
  readonly #calls = new Map<number, { controller: AbortController; outcome: Promise<Outcome> }>();
  #device: Device | undefined;
  #model: AnyService = {};

  constructor(
    private readonly parts: WorkerParts,
    private readonly start: BackgroundStart,
  ) {
    this.#caller = wrap(start.port);
  }

  begin(): Promise<boolean> {
    return new Promise((resolve) => {
      // Node says when a worker ends. An insecure page has no locks, and one with an opaque origin is refused them.
      if (isNode() || !navigator.locks) return resolve(false);
      const holdForEver = (): Promise<never> => new Promise(() => resolve(true));
      navigator.locks.request(this.start.lock, holdForEver).catch(() => resolve(false));
    });
  }

  call(id: number, method: string, args: unknown[]): Promise<Outcome> {
    const controller = new AbortController();
    const service: AnyService = method in this.#common ? this.#common : this.#model;
    const outcome = outcomeOf(async () => service[method](controller.signal, ...(args as never[])));
    this.#calls.set(id, { controller, outcome });
    return outcome.finally(() => this.#calls.delete(id));
  }

  cancel(id: number): void {
    this.#calls.get(id)?.controller.abort();
  }

  async close(): Promise<void> {
    const calls = [...this.#calls.values()];
    for (const { controller } of calls) controller.abort();
    await Promise.all(calls.map(({ outcome }) => outcome));
    this.#device?.dispose();
    // Chromium takes two seconds to end a thread that is blocked.
    endSpareWorkers();
    // At once, so that it is closed before its threads end: see `endThread`.
    if (!isNode()) self.close();
  }

  readonly #common: Service<CommonMethods<object>> = {
    load: async (signal, { who, gpu, ...request }) => {
      const starting = gpu
        ? this.parts.gpu.createGpu({ ...gpu, maxMemory: request.device.maxMemory }, this.start.moduleUrl)
        : createDevice(request.device);
      const device = await starting.catch((error) => Promise.reject(attribute(error, who)));
      this.#device = device;

      const receive = receiveSource.bind(undefined, this.#caller);
      const files = Object.entries(request.externalData ?? {});
      const externalData = Object.fromEntries(files.map(([name, file]) => [name, receive(file)]));
      const report = (progress: Progress): void => void this.#caller.report(progress);
      const onProgress = request.reportsProgress ? report : undefined;
      const { load } = who === "loadOnnx" ? this.parts.onnx : this.parts.llm;
      const options = { ...request.options, externalData, device, signal, onProgress };
      const { facts, service } = await load(receive(request.source), options);
      this.#model = service;
      return { ...facts, deviceInfo: device.info };
    },
    memory: () => (this.#device as Device).memory(),
  };
}

/** Every typed array in a result is new, so it is moved rather than copied. */
async function outcomeOf(work: () => Promise<unknown>): Promise<Outcome> {
  try {
    const result = await work();
    return transfer({ result }, buffersIn(result));
  } catch (error) {
    return { error: packError(error) };
  }
}

function buffersIn(value: unknown): ArrayBuffer[] {
  if (ArrayBuffer.isView(value)) return [value.buffer as ArrayBuffer];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(buffersIn) : [];
}
