import { checkChoice, checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { releaseAll } from "../core/counted.js";
import { describe, fail } from "../core/errors.js";
import { CachedContext, checkIds, type LlmContext } from "./context.js";
import type { Decoder } from "./decoder.js";
import { type GenerateOptions, Generation, type Speaker } from "./generation.js";
import { BufferedReply, type Reply } from "./reply.js";
import type { ChatMessage, ChatTemplate } from "./template.js";
import type { TextCodec } from "./tokenizer.js";
import { valuesOf } from "./weights.js";

/** What a loaded language model is. */
export interface LlmInfo {
  /** As the model's files name it, such as "llama" or "qwen3". */
  readonly architecture: string;
  readonly parameters: number;
  readonly layers: number;
  /** How many logits there are. */
  readonly vocabularySize: number;
  /** How many tokens a context holds. */
  readonly contextLength: number;
  /** The longest context that the model was made for. */
  readonly maxContextLength: number;
  /** The formats of its matrices on the device, such as "q4_k", by how many parameters they have, the most first. */
  readonly formats: readonly string[];
  /** What the weights take on the device. */
  readonly weightBytes: number;
  /** What each context takes on the device. */
  readonly cacheBytes: number;
  /** Whether `chat` works. A base model only has `generate`. */
  readonly hasChatTemplate: boolean;
}

/** A language model. Get one from `loadLlm`. */
export interface Llm {
  readonly info: LlmInfo;
  /** The assistant's next message. What the conversation shares with the one before is not computed again. */
  chat(messages: readonly ChatMessage[], options?: GenerateOptions): Reply;
  /** How a text goes on, with no chat template. */
  generate(prompt: string, options?: GenerateOptions): Reply;
  /** The ids that `generate` would feed. With `addSpecialTokens: false`, no start token goes before them. */
  tokenize(text: string, options?: { addSpecialTokens?: boolean }): number[];
  /** The text of these tokens, special ones included. */
  detokenize(ids: ArrayLike<number | bigint>): string;
  /** A key-value cache of its own, for your own sampling or scoring. */
  createContext(): LlmContext;
  /** Frees the weights and every context. A reply that is under way rejects. */
  dispose(): void;
  [Symbol.dispose](): void;
}

export class LoadedLlm implements Llm {
  readonly #backend: Backend;
  readonly #decoder: Decoder;
  readonly #codec: TextCodec;
  readonly #template: ChatTemplate | undefined;
  readonly #contexts = new Set<LlmContext>();
  /** The cache of `chat` and `generate`, which a program that never calls them does not pay for. */
  #ownContext: CachedContext | undefined;
  /** Replies take turns at that cache. */
  #lastTurn = Promise.resolve();
  #isDisposed = false;

  constructor(
    readonly info: LlmInfo,
    parts: { backend: Backend; decoder: Decoder; codec: TextCodec; template: ChatTemplate | undefined },
  ) {
    this.#backend = parts.backend;
    this.#decoder = parts.decoder;
    this.#codec = parts.codec;
    this.#template = parts.template;
  }

  chat(messages: readonly ChatMessage[], options?: GenerateOptions): Reply {
    checkMessages(messages);
    const template = this.#template ?? fail("UNSUPPORTED", "chat: the model has no chat template; use generate");
    const codec = this.#codec;
    const quoted = messages.map(({ role, content }) => ({ role: codec.quote(role), content: codec.quote(content) }));
    const text = template.render(quoted);
    this.#refuseHuge("chat", text);
    return this.#reply("chat", codec.encodeQuoted(text), options);
  }

  generate(prompt: string, options?: GenerateOptions): Reply {
    this.#refuseHuge("generate", checkText("generate", prompt));
    return this.#reply("generate", this.tokenize(prompt), options);
  }

  tokenize(text: string, options?: { addSpecialTokens?: boolean }): number[] {
    const { addSpecialTokens = true } = checkOptions("tokenize", options, ["addSpecialTokens"]);
    checkChoice("tokenize", "addSpecialTokens", addSpecialTokens, [true, false]);
    const ids = this.#codec.encode(checkText("tokenize", text));
    return addSpecialTokens ? this.#codec.startIds.concat(ids) : ids;
  }

  detokenize(ids: ArrayLike<number | bigint>): string {
    return this.#codec.decode(checkIds("detokenize", ids, Math.max(this.info.vocabularySize, this.#codec.size)));
  }

  createContext(): LlmContext {
    return this.#createContext("createContext");
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    for (const context of this.#contexts) context.dispose();
    releaseAll(valuesOf(this.#decoder));
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #checkLive(who: string): void {
    if (this.#isDisposed) fail("DISPOSED", `${who}: the model was disposed`);
  }

  #createContext(who: string): CachedContext {
    this.#checkLive(who);
    const forget = (): void => void this.#contexts.delete(context);
    const context = new CachedContext(this.#backend, this.#decoder, this.info.contextLength, forget);
    this.#contexts.add(context);
    return context;
  }

  /** A text that cannot fit, however it is cut, is not worth the time to tokenize. */
  #refuseHuge(who: string, text: string): void {
    if (text.length > this.info.contextLength * this.#codec.longestToken)
      this.#refuse(who, `${text.length} characters`);
  }

  #refuse(who: string, size: string): never {
    const { contextLength, maxContextLength } = this.info;
    const advice = contextLength < maxContextLength ? `, or load the model with one of up to ${maxContextLength}` : "";
    return fail(
      "LIMIT",
      `${who}: the prompt has ${size}, past the contextLength of ${contextLength}; shorten it${advice}`,
    );
  }

  #reply(who: "chat" | "generate", prompt: readonly number[], options: GenerateOptions | undefined): Reply {
    this.#checkLive(who);
    const { contextLength, vocabularySize } = this.info;
    if (prompt.length === 0) fail("ARGUMENT", `${who}: the prompt has no tokens`);
    if (prompt.length > contextLength) this.#refuse(who, `${prompt.length} tokens`);
    const context = (): CachedContext => (this.#ownContext ??= this.#createContext(who));
    const speaker: Speaker = { codec: this.#codec, contextLength, context };
    return new BufferedReply(
      new Generation(who, speaker, checkIds(who, prompt, vocabularySize), who === "generate", options),
      (task) => {
        this.#lastTurn = this.#lastTurn.then(task);
      },
    );
  }
}

export function checkText(who: string, text: unknown): string {
  return typeof text === "string" ? text : fail("ARGUMENT", `${who}: expected a string, not ${describe(text)}`);
}

export function checkMessages(messages: readonly ChatMessage[]): void {
  if (!Array.isArray(messages) || messages.length === 0) {
    fail("ARGUMENT", `chat: expected a list of one or more { role, content }, not ${describe(messages)}`);
  }
  for (const [index, message] of messages.entries()) {
    for (const key of ["role", "content"]) {
      if (typeof message?.[key] === "string") continue;
      fail("ARGUMENT", `chat: the ${key} of message ${index} must be a string, not ${describe(message?.[key])}`);
    }
  }
}
