// A language model whose replies and contexts go by numbers.

import { fail } from "../../core/errors.js";
import type { Source } from "../../io/source.js";
import type { LlmContext } from "../../llm/context.js";
import { type LoadLlmOptions, loadLlm } from "../../llm/load.js";
import type { Reply } from "../../llm/reply.js";
import type { LlmFacts, LlmMethods, Service } from "../protocol.js";

export async function load(
  source: Source,
  options: LoadLlmOptions,
): Promise<{ facts: LlmFacts; service: Service<LlmMethods> }> {
  const llm = await loadLlm(source, options);
  const replies = new Map<number, ReplyReader>();
  const contexts = new Map<number, LlmContext>();
  const contextOf = (who: string, id: number): LlmContext =>
    contexts.get(id) ?? fail("DISPOSED", `${who}: the model or its context was disposed`);

  const service: Service<LlmMethods> = {
    chat(_, id, messages, options) {
      replies.set(id, new ReplyReader((signal) => llm.chat(messages, { ...options, signal })));
    },
    generate(_, id, prompt, options) {
      replies.set(id, new ReplyReader((signal) => llm.generate(prompt, { ...options, signal })));
    },
    async read(signal, id) {
      const read = await (replies.get(id) as ReplyReader).read(signal);
      if (read.finishReason) replies.delete(id);
      return read;
    },
    pause: (_, id) => replies.get(id)?.pause(),
    forget: (_, id) => void replies.delete(id),
    tokenize: (_, text, options) => llm.tokenize(text, options),
    detokenize: (_, ids) => llm.detokenize(ids),
    createContext: (_, id) => void contexts.set(id, llm.createContext()),
    async feed(_, id, ids) {
      const context = contextOf("feed", id);
      return { logits: await context.feed(ids), length: context.length };
    },
    truncate: (_, id, length) => contextOf("truncate", id).truncate(length),
    disposeContext(_, id) {
      contexts.get(id)?.dispose();
      contexts.delete(id);
    },
  };
  return { facts: { info: llm.info }, service };
}

/** Gives a reply's pieces one by one. The model generates from the first `read` until `pause`. */
class ReplyReader {
  readonly #controller = new AbortController();
  readonly #reply: Reply;
  #pieces: AsyncIterator<string> | undefined;
  #given = 0;

  constructor(start: (signal: AbortSignal) => Reply) {
    this.#reply = start(this.#controller.signal);
  }

  async read(signal: AbortSignal): Promise<ReturnType<LlmMethods["read"]>> {
    signal.addEventListener("abort", () => this.#controller.abort());
    // Each iteration of a reply begins with its first piece.
    const skipped = this.#pieces ? 0 : this.#given;
    const pieces = this.#pieces ?? this.#reply[Symbol.asyncIterator]();
    this.#pieces = pieces;
    for (let i = 0; i < skipped; i++) await pieces.next();
    const { done, value } = await pieces.next();
    this.#given++;
    const { finishReason, stats } = this.#reply;
    return done ? { piece: "", finishReason, stats } : { piece: value, finishReason: undefined, stats };
  }

  async pause(): Promise<void> {
    const pieces = this.#pieces;
    this.#pieces = undefined;
    await pieces?.return?.();
  }
}
