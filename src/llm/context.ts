// A key-value cache, and the plans that extend it.

import { type Compiled, compile } from "../compile.js";
import { checkInteger } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { describe, fail } from "../core/errors.js";
import { nextTask } from "../core/event-loop.js";
import { range } from "../core/shape.js";
import { type Spec, unownedValue, type Value } from "../core/value.js";
import { byteCount } from "../io/stored.js";
import { split } from "../ops/join.js";
import { tensor } from "../tensor/create.js";
import { isTypedArray } from "../tensor/elements.js";
import { scope } from "../tensor/handle.js";
import { call, type Tensor } from "../tensor.js";
import type { DecoderSettings } from "./architecture.js";
import { type Decoder, decode, type LayerCache } from "./decoder.js";

/** A sequence of tokens that a model has seen, with the keys and values that it computed for them. */
export interface LlmContext {
  /** How many tokens it holds. */
  readonly length: number;
  /** Adds tokens, and gives the logits for the one that follows the last of them. Await it before the next call. */
  feed(ids: ArrayLike<number>): Promise<Float32Array>;
  /** Forgets all but the first `length` tokens. */
  truncate(length: number): void;
  /** Frees the cache. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** The most tokens in one run of a plan. It bounds the working space, and how long the event loop waits. */
export const BATCH_TOKENS = 64;

/** Several tokens are padded to a multiple of this, so that prompts of all lengths share a few plans. */
const BATCH_STEP = 4;

/** Padding takes positions too, until real tokens overwrite it. */
export function positionsFor(contextLength: number): number {
  return contextLength + BATCH_STEP - 1;
}

function cacheSpec({ keyHeads, headSize }: DecoderSettings, contextLength: number): Spec {
  return { dtype: "float32", shape: [1, keyHeads, positionsFor(contextLength), headSize] };
}

export function cacheBytes(settings: DecoderSettings, contextLength: number): number {
  return 2 * settings.layers * byteCount(cacheSpec(settings, contextLength));
}

/** A copy of ids that a caller gave. */
export function checkIds(who: string, ids: ArrayLike<number>, vocabularySize: number): number[] {
  if (!Array.isArray(ids) && !isTypedArray(ids)) fail("ARGUMENT", `${who}: expected token ids, not ${describe(ids)}`);
  return Array.from(ids as ArrayLike<number>, (id) => {
    if (Number.isInteger(id) && id >= 0 && id < vocabularySize) return id;
    return fail(
      "INDEX",
      `${who}: ${describe(id)} is not a token id, which is an integer from 0 to ${vocabularySize - 1}`,
    );
  });
}

export class CachedContext implements LlmContext {
  readonly #tokens: number[] = [];
  readonly #cache: Value[] = [];
  readonly #step: Compiled<[Tensor], Tensor>;
  #isFeeding = false;
  #isDisposed = false;

  constructor(
    private readonly backend: Backend,
    private readonly decoder: Decoder,
    private readonly contextLength: number,
    private readonly onDispose: () => void,
  ) {
    const reserve = (): Value => {
      const value = unownedValue(backend, cacheSpec(decoder.settings, contextLength));
      this.#cache.push(value);
      // The first write takes the memory. The rest stays untouched, so the system need not provide it yet.
      backend.write(value.storage, 0, new Uint8Array(4));
      return value;
    };
    let cache: LayerCache[];
    try {
      cache = range(decoder.settings.layers).map(() => [reserve(), reserve()]);
    } catch (error) {
      releaseAll(this.#cache);
      throw error;
    }
    // A batch arrives as one tensor, which is one upload.
    const step = (packed: Value): Value => {
      const size = packed.numel / 2 - 1;
      const [ids, positions, length, wanted] = split(packed, [size, size, 1, 1], 0);
      return decode(decoder, cache, { ids, positions, length, wanted });
    };
    this.#step = compile((packed: Tensor) => call("feed", step, packed), { maxPlans: 1 + BATCH_TOKENS / BATCH_STEP });
  }

  get length(): number {
    return this.#tokens.length;
  }

  async feed(ids: ArrayLike<number>): Promise<Float32Array> {
    return this.#feed("feed", ids);
  }

  truncate(length: number): void {
    this.#checkIdle("truncate");
    if (checkInteger("truncate", "the length", length, 0) > this.length) {
      fail("ARGUMENT", `truncate: the context holds ${this.length} tokens, which is fewer than ${length}`);
    }
    this.#tokens.length = length;
  }

  /** Forgets the tokens from the first that differs from `tokens` on. The last always goes, to get its logits again. */
  keepStartOf(tokens: readonly number[]): void {
    let shared = 0;
    while (shared < tokens.length - 1 && this.#tokens[shared] === tokens[shared]) shared++;
    this.#tokens.length = shared;
  }

  /** Feeds the rest of `tokens`, whose start the context holds. */
  extendTo(who: string, tokens: readonly number[], signal?: AbortSignal): Promise<Float32Array> {
    return this.#feed(who, tokens.slice(this.length), signal);
  }

  /** Starts one batch on the device. The tokens do not count as held until their logits have been read. */
  submit(ids: readonly number[]): Tensor {
    const size = ids.length === 1 ? 1 : Math.ceil(ids.length / BATCH_STEP) * BATCH_STEP;
    const packed = new Int32Array(2 * size + 2);
    packed.set(ids);
    for (let i = 0; i < size; i++) packed[size + i] = this.length + i;
    packed.set([this.length + size, ids.length - 1], 2 * size);
    return scope(() => this.#step(tensor(packed, { device: this.backend.device })));
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.#step.dispose();
    releaseAll(this.#cache);
    this.onDispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async #feed(who: string, given: ArrayLike<number>, signal?: AbortSignal): Promise<Float32Array> {
    this.#checkIdle(who);
    const ids = checkIds(who, given, this.decoder.settings.vocabularySize);
    if (ids.length === 0) fail("ARGUMENT", `${who}: expected at least one token`);
    if (this.length + ids.length > this.contextLength) {
      const tokens = `${ids.length} tokens after ${this.length}`;
      fail("LIMIT", `${who}: ${tokens} are past the contextLength of ${this.contextLength}`);
    }
    this.#isFeeding = true;
    try {
      for (let start = 0; ; start += BATCH_TOKENS) {
        await nextTask();
        signal?.throwIfAborted();
        this.#checkLive(who);
        const logits = await this.#run(ids.slice(start, start + BATCH_TOKENS));
        if (start + BATCH_TOKENS >= ids.length) return logits;
      }
    } finally {
      this.#isFeeding = false;
    }
  }

  async #run(ids: readonly number[]): Promise<Float32Array> {
    const logits = this.submit(ids);
    try {
      const elements = await logits.data();
      this.#tokens.push(...ids);
      return elements as Float32Array;
    } finally {
      logits.dispose();
    }
  }

  #checkLive(who: string): void {
    if (this.#isDisposed) fail("DISPOSED", `${who}: the model or its context was disposed`);
    if (this.backend.disposed) fail("DISPOSED", `${who}: the model's device was disposed`);
  }

  #checkIdle(who: string): void {
    this.#checkLive(who);
    if (this.#isFeeding) fail("ARGUMENT", `${who}: the context is still being fed; await that first`);
  }
}
