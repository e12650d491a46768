// The caller's end of one worker. Whatever happens to the worker, every call settles.

import { expose, type Remote, transfer, wrap } from "comlink";
import { isPlainObject } from "../core/arguments.js";
import { describe, fail, LanewiseError } from "../core/errors.js";
import { type SpawnedWorker, spawnWorker } from "../core/spawn.js";
import { isNode } from "../io/node.js";
import { isTypedArray } from "../tensor/elements.js";
import { unpackError } from "./errors.js";
import type { WorkerProgram } from "./program.js";
import type { ArgumentsOf, BackgroundStart, CallerSide, Outcome, ResultOf, WorkerSide } from "./protocol.js";

/** How long a worker gets to close its files and stop its threads. One that is busy for longer is ended anyway. */
const CLOSING_MILLISECONDS = 250;

const POLICY_ADVICE = "where a Content-Security-Policy forbids blob: workers, serve lanewise/background-worker.js";

export class Connection<Methods> {
  readonly #worker: SpawnedWorker;
  readonly #port: MessagePort;
  readonly #remote: Remote<WorkerSide>;
  /** For each call under way, what settles it with `#ending`. */
  readonly #pending = new Map<number, () => void>();
  #calls = 0;
  #hasBegun = false;
  /** Why there can be no more calls. */
  #ending: { readonly code: "DISPOSED" | "DEVICE"; readonly problem: string } | undefined;
  #ended: Promise<void> | undefined;
  #isForgotten = false;

  constructor(who: string, program: WorkerProgram, url: URL | undefined, callerSide: CallerSide) {
    if (!url && program.length === 0) {
      fail("DEVICE", `${who}: the worker's program was left out of this bundle, and there is no workerUrl`);
    }
    const { port1, port2 } = new MessageChannel();
    const lock = `lanewise ${Math.random()}`;
    const onFailure = (why: string): void => void this.#end("DEVICE", this.#explain(why));
    try {
      const start: BackgroundStart = { port: port2, lock, moduleUrl: isNode() ? import.meta.url : undefined };
      this.#worker = spawnWorker({ program, url, start, transfer: [port2], onFailure });
    } catch (error) {
      port1.close();
      fail("DEVICE", `${who}: ${this.#explain(`${error}`)}`, error);
    }
    this.#port = port1;
    this.#remote = wrap(port1);
    expose(callerSide, port1);
    // In Node a port with a listener would keep the process alive.
    (port1 as { unref?(): void }).unref?.();
    this.#remote.begin().then((holdsLock) => {
      this.#hasBegun = true;
      // A page gets no event for a worker that was ended from outside, but the worker's lock comes free.
      if (holdsLock) navigator.locks.request(lock, () => onFailure("it was ended"));
    });
  }

  /** The arguments are copied before this returns. `who` is the public name of what the user called. */
  async call<Name extends keyof Methods & string>(
    who: string,
    method: Name,
    args: ArgumentsOf<Methods[Name]>,
    signal?: AbortSignal,
  ): Promise<ResultOf<Methods[Name]>> {
    this.checkLive(who);
    signal?.throwIfAborted();
    const buffers: ArrayBuffer[] = [];
    const sent = transfer(plainCopy(who, args, buffers) as unknown[], buffers);
    const id = this.#calls++;
    let interrupt = (): void => {};
    const outcome = await new Promise<Outcome | undefined>((resolve, reject) => {
      interrupt = () => resolve(undefined);
      this.#pending.set(id, interrupt);
      this.#worker.keepAlive(true);
      signal?.addEventListener("abort", interrupt);
      this.#remote.call(id, method, sent).then(resolve, reject);
    }).finally(() => {
      signal?.removeEventListener("abort", interrupt);
      this.#pending.delete(id);
      if (this.#pending.size === 0) this.#onIdle();
    });
    if (outcome && "result" in outcome) return outcome.result as ResultOf<Methods[Name]>;
    if (outcome) throw unpackError(outcome.error);
    this.checkLive(who);
    this.#remote.cancel(id);
    throw signal?.reason;
  }

  /** A call whose end nobody waits for. It can fail only if the worker has ended, and then it is needless. */
  notify<Name extends keyof Methods & string>(method: Name, args: ArgumentsOf<Methods[Name]>): void {
    this.call(method, method, args).catch(() => {});
  }

  checkLive(who: string): void {
    if (this.#ending) throw new LanewiseError(this.#ending.code, `${who}: ${this.#ending.problem}`);
  }

  /** Rejects the calls under way at once, and resolves when the worker has ended. */
  dispose(): Promise<void> {
    return this.#end("DISPOSED", "the model was disposed");
  }

  /** Nothing can make a new call, so the worker may end after those that are under way. */
  forget(): void {
    this.#isForgotten = true;
    if (this.#pending.size === 0) this.#onIdle();
  }

  #onIdle(): void {
    if (this.#isForgotten) this.dispose();
    else if (!this.#ending) this.#worker.keepAlive(false);
  }

  #explain(why: string): string {
    if (this.#hasBegun) return `the model's worker died: ${why}; load the model again`;
    return `the worker did not start: ${why}${isNode() ? "" : `; ${POLICY_ADVICE} and pass its URL as workerUrl`}`;
  }

  #end(code: "DISPOSED" | "DEVICE", problem: string): Promise<void> {
    this.#ending ??= { code, problem };
    for (const interrupt of this.#pending.values()) interrupt();
    this.#ended ??= this.#stopWorker(code === "DISPOSED" && this.#hasBegun);
    return this.#ended;
  }

  async #stopWorker(canAnswer: boolean): Promise<void> {
    this.#worker.keepAlive(true);
    if (canAnswer) {
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, CLOSING_MILLISECONDS);
        this.#remote.close().then(() => resolve(clearTimeout(timer)));
      });
    }
    this.#port.close();
    await this.#worker.terminate();
  }
}

/**
 * What `postMessage` would copy, but it also takes a framework's reactive proxies, and of a view it takes only the
 * elements. `buffers` gets those of the new typed arrays.
 */
function plainCopy(who: string, value: unknown, buffers: ArrayBuffer[]): unknown {
  if ((typeof value !== "object" && typeof value !== "function") || value === null || value instanceof Blob)
    return value;
  const copy = (inner: unknown): unknown => plainCopy(who, inner, buffers);
  if (Array.isArray(value)) return value.map(copy);
  if (value instanceof Map) return new Map([...value].map(([key, item]) => [key, copy(item)]));
  if (isPlainObject(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item)]));
  if (!isTypedArray(value)) {
    fail(
      "ARGUMENT",
      `${who}: a worker takes arrays and plain objects, such as { data, shape }, not ${describe(value)}`,
    );
  }
  // By its tag, since a Buffer's own constructor and `slice` may share memory.
  const elements = new globalThis[value[Symbol.toStringTag] as "Uint8Array"](value as Uint8Array);
  buffers.push(elements.buffer);
  return elements;
}
