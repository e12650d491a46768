// The loop that makes one reply, a token at a time.

import { checkInteger, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { CachedContext } from "./context.js";
import type { FinishReason, ReplySource, ReplyStats } from "./reply.js";
import { createSampler, SAMPLING_OPTIONS, type SamplingOptions, type TokenSampler } from "./sampler.js";
import { TextStream } from "./text-stream.js";
import type { TextCodec } from "./tokenizer.js";

/** How a reply is made, and when it ends. */
export interface GenerateOptions extends SamplingOptions {
  /** The most tokens to generate. By default, as many as the context has room for. */
  maxTokens?: number;
  /** The reply ends before the first of these strings. */
  stop?: string | readonly string[];
  /** Stops the reply, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** The options, checked and with their defaults. */
export function settingsOf(who: string, options: GenerateOptions | undefined) {
  const checked = checkOptions(who, options, ["maxTokens", ...SAMPLING_OPTIONS, "stop", "signal"]);
  const { maxTokens = Infinity, stop = [], signal } = checked;
  if (maxTokens !== Infinity) checkInteger(who, "maxTokens", maxTokens, 0);
  const stops = [stop].flat();
  if (stops.some((text) => typeof text !== "string" || text === "")) {
    fail("ARGUMENT", `${who}: stop must be a string that is not empty, or a list of them, not ${describe(stop)}`);
  }
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    fail("ARGUMENT", `${who}: signal must be an AbortSignal, not ${describe(signal)}`);
  }
  return { maxTokens, stops, signal, sample: createSampler(who, checked) };
}

/** What the replies of one model share. */
export interface Speaker {
  readonly codec: TextCodec;
  readonly contextLength: number;
  context(who: string): CachedContext;
}

export class Generation implements ReplySource {
  finishReason: FinishReason | undefined;
  readonly stats: { -readonly [Key in keyof ReplyStats]: number };
  readonly signal: AbortSignal | undefined;
  readonly #tokens: number[];
  readonly #maxTokens: number;
  readonly #sample: TokenSampler;
  readonly #text: TextStream;

  /** With `continues`, the reply is more of the prompt's text, and not a message of its own. */
  constructor(
    private readonly who: string,
    private readonly speaker: Speaker,
    prompt: number[],
    continues: boolean,
    options: GenerateOptions | undefined,
  ) {
    const { maxTokens, stops, signal, sample } = settingsOf(who, options);
    this.signal = signal;
    this.#tokens = prompt;
    this.#maxTokens = maxTokens;
    this.#sample = sample;
    this.#text = new TextStream(speaker.codec, stops, !continues || prompt.every((id) => speaker.codec.isSpecial(id)));
    const promptTokens = prompt.length;
    this.stats = {
      promptTokens,
      reusedTokens: 0,
      generatedTokens: 0,
      promptMilliseconds: 0,
      generationMilliseconds: 0,
    };
  }

  async next(): Promise<string> {
    const { who, stats } = this;
    const { codec, contextLength } = this.speaker;
    if (stats.generatedTokens === this.#maxTokens) return this.#finish("length");
    if (this.#tokens.length === contextLength) return this.#finish("context");

    const start = performance.now();
    const isFirst = stats.generatedTokens === 0;
    const context = this.speaker.context(who);
    // This is done for every token, since another reply may have used the cache while this one was left unread.
    context.keepStartOf(this.#tokens);
    if (isFirst) stats.reusedTokens = context.length;
    const id = this.#sample(await context.extendTo(who, this.#tokens, this.signal), this.#tokens);
    stats[isFirst ? "promptMilliseconds" : "generationMilliseconds"] += performance.now() - start;
    if (codec.endIds.has(id)) return this.#finish("stop");

    this.#tokens.push(id);
    stats.generatedTokens++;
    const piece = this.#text.push(id);
    if (this.#text.isStopped) this.finishReason = "stop";
    return piece;
  }

  /** Returns the last of the text. */
  #finish(reason: FinishReason): string {
    this.finishReason = reason;
    return this.#text.held;
  }
}
