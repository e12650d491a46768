import type { Source } from "../io/source.js";
import { type GenerateOptions, settingsOf } from "../llm/generation.js";
import type { LoadLlmOptions } from "../llm/load.js";
import { checkMessages, checkText, type LlmInfo } from "../llm/model.js";
import { BufferedReply, type FinishReason, type Reply, type ReplySource, type ReplyStats } from "../llm/reply.js";
import type { ChatMessage } from "../llm/template.js";
import type { Connection } from "./connection.js";
import {
  BACKGROUND_OPTIONS,
  type BackgroundOptions,
  type InBackground,
  loadInWorker,
  type WorkerLink,
} from "./load.js";
import type { WorkerProgram } from "./program.js";
import type { LlmFacts, LlmMethods } from "./protocol.js";

/** How to load a language model in the background. */
export interface BackgroundLlmOptions extends BackgroundOptions, Pick<LoadLlmOptions, "quantize" | "contextLength"> {}

/** A language model in a worker of its own. */
export interface BackgroundLlm extends InBackground {
  readonly info: LlmInfo;
  /** The assistant's next message. What only the model can refuse, such as a long prompt, rejects when it is read. */
  chat(messages: readonly ChatMessage[], options?: GenerateOptions): Reply;
  /** How a text goes on, with no chat template. */
  generate(prompt: string, options?: GenerateOptions): Reply;
  /** The ids that `generate` would feed. With `addSpecialTokens: false`, no start token goes before them. */
  tokenize(text: string, options?: { addSpecialTokens?: boolean }): Promise<number[]>;
  /** The text of these tokens, special ones included. */
  detokenize(ids: ArrayLike<number | bigint>): Promise<string>;
  /** A key-value cache of its own, for your own sampling or scoring. */
  createContext(): Promise<BackgroundContext>;
}

/** A sequence of tokens that a model in the background has seen. */
export interface BackgroundContext {
  /** How many tokens it held when the latest call ended. */
  readonly length: number;
  /** Adds tokens, and gives the logits for the one that follows the last of them. Await it before the next call. */
  feed(ids: ArrayLike<number | bigint>): Promise<Float32Array>;
  /** Forgets all but the first `length` tokens. */
  truncate(length: number): Promise<void>;
  /** Frees the cache. */
  dispose(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export async function loadLlmWith(
  program: WorkerProgram,
  source: Source,
  options: BackgroundLlmOptions | undefined,
): Promise<BackgroundLlm> {
  const { link, facts, common } = await loadInWorker<LlmFacts, LlmMethods, BackgroundLlmOptions>(
    "loadLlm",
    program,
    source,
    options,
    ["quantize", "contextLength", ...BACKGROUND_OPTIONS],
  );
  return {
    ...facts,
    ...common,
    chat(messages, options) {
      checkMessages(messages);
      const texts = messages.map(({ role, content }) => ({ role, content }));
      return startReply(link, "chat", texts, options);
    },
    generate: (prompt, options) => startReply(link, "generate", checkText("generate", prompt), options),
    tokenize: (text, options) => link.connection.call("tokenize", "tokenize", [text, options]),
    detokenize: (ids) => link.connection.call("detokenize", "detokenize", [ids]),
    createContext: () => createContext(link),
  };
}

/** Numbers the replies and the contexts. */
let lastId = 0;

/** The worker keeps a reply that has not ended for as long as someone could read on. */
const forgottenReplies = /* @__PURE__ */ new FinalizationRegistry(
  ([connection, id]: [Connection<LlmMethods>, number]) => connection.notify("forget", [id]),
);

function startReply(
  link: WorkerLink<LlmMethods>,
  who: "chat" | "generate",
  prompt: ChatMessage[] | string,
  options: GenerateOptions | undefined,
): Reply {
  const { signal } = settingsOf(who, options);
  link.connection.checkLive(who);
  const id = ++lastId;
  const started = link.connection.call(who, who, [id, prompt as never, { ...options, signal: undefined }]);
  const source = new RemoteReply(link, who, id, signal, started);
  forgottenReplies.register(source, [link.connection, id]);
  let lastTurn = Promise.resolve();
  return new BufferedReply(source, (task) => {
    lastTurn = lastTurn.then(task).then(() => link.connection.notify("pause", [id]));
  });
}

/** Between the first `read` and `pause` the worker generates ahead, so a busy page does not slow the model down. */
class RemoteReply implements ReplySource {
  finishReason: FinishReason | undefined;
  stats: ReplyStats = {
    promptTokens: 0,
    reusedTokens: 0,
    generatedTokens: 0,
    promptMilliseconds: 0,
    generationMilliseconds: 0,
  };
  readonly #refusal: Promise<{ error: unknown } | undefined>;

  constructor(
    private readonly link: WorkerLink<LlmMethods>,
    private readonly who: string,
    private readonly id: number,
    readonly signal: AbortSignal | undefined,
    started: Promise<void>,
  ) {
    // A reply that is never read must leave no unhandled rejection.
    this.#refusal = started.then(
      () => undefined,
      (error) => ({ error }),
    );
  }

  async next(): Promise<string> {
    const refusal = await this.#refusal;
    if (refusal) throw refusal.error;
    const { piece, finishReason, stats } = await this.link.connection.call(this.who, "read", [this.id], this.signal);
    this.finishReason = finishReason;
    this.stats = stats;
    return piece;
  }
}

async function createContext(link: WorkerLink<LlmMethods>): Promise<BackgroundContext> {
  const id = ++lastId;
  await link.connection.call("createContext", "createContext", [id]);
  let length = 0;
  // A model that has ended has freed its contexts.
  const dispose = (): Promise<void> => link.connection.call("dispose", "disposeContext", [id]).catch(() => {});
  return {
    get length() {
      return length;
    },
    async feed(ids) {
      const fed = await link.connection.call("feed", "feed", [id, ids]);
      length = fed.length;
      return fed.logits;
    },
    async truncate(wanted) {
      await link.connection.call("truncate", "truncate", [id, wanted]);
      length = wanted;
    },
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}
