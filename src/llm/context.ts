// A key-value cache, and the plans that extend it.

import { checkInteger } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { describe, fail } from "../core/errors.js";
import { nextTask, TimeSlice } from "../core/event-loop.js";
import { bytesOf } from "../core/host-array.js";
import { range } from "../core/shape.js";
import { type Spec, unownedValue, type Value } from "../core/value.js";
import type { BoundPlan } from "../graph/plan.js";
import { planWrites } from "../graph/writing-plan.js";
import { byteCount } from "../io/stored.js";
import { copyInto } from "../ops/copy.js";
import { split } from "../ops/join.js";
import { readIntoAsync } from "../ops/transfer.js";
import { narrow } from "../ops/view.js";
import { isTypedArray } from "../tensor/elements.js";
import type { DecoderSettings } from "./architecture.js";
import { type Decoder, decode, type LayerCache } from "./decoder.js";

/** A sequence of tokens that a model has seen, with the keys and values that it computed for them. */
export interface LlmContext {
  /** How many tokens it holds. */
  readonly length: number;
  /** Adds tokens, and gives the logits for the one that follows the last of them. Await it before the next call. */
  feed(ids: ArrayLike<number | bigint>): Promise<Float32Array>;
  /** Forgets all but the first `length` tokens. */
  truncate(length: number): void;
  /** Frees the cache. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** The most tokens in one run of a plan. It bounds the working space. */
export const BATCH_TOKENS = 128;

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

/** A copy of ids that a caller gave. Those of an int64 tensor are bigints. */
export function checkIds(who: string, ids: ArrayLike<number | bigint>, vocabularySize: number): number[] {
  if (!Array.isArray(ids) && !isTypedArray(ids)) fail("ARGUMENT", `${who}: expected token ids, not ${describe(ids)}`);
  return Array.from(ids as ArrayLike<number | bigint>, (given) => {
    const id = typeof given === "bigint" ? Number(given) : given;
    if (Number.isInteger(id) && id >= 0 && id < vocabularySize) return id;
    return fail(
      "INDEX",
      `${who}: ${describe(id)} is not a token id, which is an integer from 0 to ${vocabularySize - 1}`,
    );
  });
}

/** `check` throws to end the run, and must do so once the plan has been released. */
async function runInSlices(plan: BoundPlan, slice: TimeSlice, check: () => void): Promise<void> {
  const run = plan.start([]);
  try {
    while (!plan.advance(run, slice.end)) {
      await slice.renew();
      check();
    }
  } finally {
    run.close();
  }
}

export class CachedContext implements LlmContext {
  readonly #tokens: number[] = [];
  readonly #held: Value[] = [];
  /** The plans read a batch here and leave its logits there, so a token allocates nothing on the device. */
  readonly #input: Value;
  readonly #output: Value;
  readonly #cache: readonly LayerCache[];
  /** By the size of the batch. */
  readonly #plans = new Map<number, BoundPlan>();
  readonly #logits: Float32Array;
  #isFeeding = false;
  #isDisposed = false;

  constructor(
    private readonly backend: Backend,
    private readonly decoder: Decoder,
    private readonly contextLength: number,
    private readonly onDispose: () => void,
  ) {
    const { settings } = decoder;
    const reserve = (spec: Spec): Value => {
      const value = unownedValue(backend, spec);
      this.#held.push(value);
      // The first write takes the memory. The rest stays untouched, so the system need not provide it yet.
      backend.write(value.storage, 0, new Uint8Array(4));
      return value;
    };
    try {
      const spec = cacheSpec(settings, contextLength);
      this.#cache = range(settings.layers).map(() => [reserve(spec), reserve(spec)]);
      this.#input = reserve({ dtype: "int32", shape: [2 * BATCH_TOKENS + 2] });
      this.#output = reserve({ dtype: "float32", shape: [1, settings.vocabularySize] });
    } catch (error) {
      releaseAll(this.#held);
      throw error;
    }
    this.#logits = new Float32Array(settings.vocabularySize);
  }

  get length(): number {
    return this.#tokens.length;
  }

  async feed(ids: ArrayLike<number | bigint>): Promise<Float32Array> {
    this.#checkIdle("feed");
    const checked = checkIds("feed", ids, this.decoder.settings.vocabularySize);
    if (checked.length === 0) fail("ARGUMENT", "feed: expected at least one token");
    if (this.length + checked.length > this.contextLength) {
      const tokens = `${checked.length} tokens after ${this.length}`;
      fail("LIMIT", `feed: ${tokens} are past the contextLength of ${this.contextLength}`);
    }
    return (await this.extendTo("feed", this.#tokens.concat(checked))).slice();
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

  /** Feeds the rest of `tokens`, whose start the context holds. The next call overwrites the logits. */
  async extendTo(who: string, tokens: readonly number[], signal?: AbortSignal): Promise<Float32Array> {
    const check = (): void => {
      signal?.throwIfAborted();
      this.#checkLive(who);
    };
    this.#isFeeding = true;
    try {
      while (this.length < tokens.length) {
        await nextTask();
        check();
        const slice = new TimeSlice();
        const batch = tokens.slice(this.length, this.length + BATCH_TOKENS);
        await runInSlices(this.stage(batch), slice, check);
        this.#checkLive(who);
        await readIntoAsync(who, this.#output, bytesOf(this.#logits));
        this.#tokens.push(...batch);
      }
      return this.#logits;
    } finally {
      this.#isFeeding = false;
    }
  }

  /** Puts one batch on the device, and lends the plan for it. Its tokens are not held until their logits have been read. */
  stage(ids: readonly number[]): BoundPlan {
    const size = ids.length === 1 ? 1 : Math.ceil(ids.length / BATCH_STEP) * BATCH_STEP;
    const packed = new Int32Array(2 * size + 2);
    packed.set(ids);
    for (let i = 0; i < size; i++) packed[size + i] = this.length + i;
    packed.set([this.length + size, ids.length - 1], 2 * size);
    this.backend.write(this.#input.storage, 0, bytesOf(packed));
    this.#input.storage.version++;
    const plan = this.#plans.get(size) ?? planWrites(this.backend, () => this.#step(size));
    this.#plans.set(size, plan);
    return plan;
  }

  #step(size: number): void {
    const [ids, positions, length, wanted] = split(narrow(this.#input, 0, 0, 2 * size + 2), [size, size, 1, 1], 0);
    copyInto(this.#output, decode(this.decoder, this.#cache, { ids, positions, length, wanted }));
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    releaseAll([...this.#plans.values(), ...this.#held]);
    this.onDispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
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
