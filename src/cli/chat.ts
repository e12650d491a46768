import { createInterface } from "node:readline";
import { LanewiseError } from "../core/errors.js";
import { settingsOf } from "../llm/generation.js";
import { type ChatMessage, type GenerateOptions, type Llm, loadLlm, type Reply } from "../llm/index.js";
import { QUANTIZE_TARGETS } from "../ops/stored/writer.js";
import { type Command, type CommandLine, type Option, UsageError } from "./command.js";
import { DEVICE_OPTIONS, openDevice } from "./device.js";
import { readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatRate, note, printable, printLines } from "./terminal.js";

export const QUANTIZE_OPTION: Option = {
  value: QUANTIZE_TARGETS.join("|"),
  short: "q",
  help: "quantize a language model's float weights as they load",
};

/** Old turns go before they leave a reply less than this share of the context. */
const REPLY_SHARE = 1 / 4;

export const chat: Command = {
  summary: "Talk with a language model, from a GGUF file or a Hugging Face folder",
  operands: ["MODEL"],
  options: {
    prompt: { value: "TEXT", short: "p", help: "answer this and end (default: each line of the input is a turn)" },
    system: { value: "TEXT", short: "s", help: "the system message" },
    raw: { help: "go on from each text as it is, with no chat template and no history" },
    "max-tokens": { value: "N", short: "n", help: "the most tokens in a reply" },
    temperature: { value: "X", help: "0 always takes the likeliest token (default: 0.7)" },
    "top-k": { value: "N", help: "sample among this many tokens, or with 0 among all (default: 40)" },
    "top-p": { value: "X", help: "sample among the fewest tokens that have this probability" },
    "min-p": { value: "X", help: "sample among tokens at least this share as likely as the best" },
    "repetition-penalty": { value: "X", help: "above 1, earlier tokens are less likely" },
    seed: { value: "N", help: "make the replies repeatable" },
    stop: { value: "TEXT", help: "end a reply before this text (repeatable)" },
    stats: { help: "note the tokens and the speed after each reply" },
    quantize: QUANTIZE_OPTION,
    context: { value: "N", short: "c", help: "how many tokens the model keeps in mind (default: up to 4096)" },
    ...DEVICE_OPTIONS,
    ...SOURCE_OPTIONS,
  },
  examples: [
    "hf:HuggingFaceTB/SmolLM2-135M-Instruct --quantize q8_0",
    'model.gguf --prompt "Why is the sky blue?" --temperature 0',
  ],

  async run(line) {
    const conversation = new Conversation(line);
    const prompt = line.text("prompt");
    const options = { quantize: line.choice("quantize", QUANTIZE_TARGETS), contextLength: line.count("context") };
    const device = await openDevice(line);
    const llm = await loadLlm(line.operands[0], { ...options, ...readOptionsOf(line), device });
    if (!llm.info.hasChatTemplate && !line.has("raw")) {
      throw new UsageError("the model has no chat template; pass --raw");
    }
    if (prompt === undefined) await converse(conversation, llm);
    else await conversation.answer(llm, prompt);
    return { json: { replies: conversation.replies }, lines: [] };
  },
};

/** In a terminal, Ctrl+C stops a reply, and between replies ends the conversation. */
async function converse(conversation: Conversation, llm: Llm): Promise<void> {
  const isTerminal = process.stdin.isTTY === true;
  const input = createInterface({ input: process.stdin, output: isTerminal ? process.stderr : undefined });
  let isOpen = true;
  input.on("close", () => (isOpen = false));
  input.on("SIGINT", () => conversation.interrupt() || input.close());
  if (isTerminal) printLines(["Type a message. Ctrl+C stops a reply, and Ctrl+D ends the chat."], process.stderr);

  // A person can try a shorter message.
  const forgive = (error: unknown): void => {
    if (!isTerminal || !isTooLong(error)) throw error;
    note(error.message);
  };
  try {
    input.prompt();
    for await (const text of input) {
      if (text.trim() !== "") await conversation.answer(llm, text).catch(forgive);
      if (process.stdout.errored) break;
      if (isOpen) input.prompt();
    }
  } finally {
    input.close();
  }
  if (isTerminal) printLines([""], process.stderr);
}

function isTooLong(error: unknown): error is LanewiseError {
  return error instanceof LanewiseError && error.code === "LIMIT";
}

class Conversation {
  readonly replies: (Pick<Reply, "finishReason" | "stats"> & { text: string })[] = [];
  readonly #system: ChatMessage[];
  readonly #options: GenerateOptions;
  #history: ChatMessage[] = [];
  #answering: AbortController | undefined;

  constructor(private readonly line: CommandLine) {
    const content = line.text("system");
    if (content !== undefined && line.has("raw")) throw new UsageError("--system and --raw are both given");
    this.#system = content === undefined ? [] : [{ role: "system", content }];
    this.#options = {
      maxTokens: line.count("max-tokens"),
      temperature: line.number("temperature"),
      topK: line.number("top-k"),
      topP: line.number("top-p"),
      minP: line.number("min-p"),
      repetitionPenalty: line.number("repetition-penalty"),
      seed: line.number("seed"),
      stop: line.all("stop"),
    };
    // Before a download, and not after it.
    try {
      settingsOf("chat", this.#options);
    } catch (error) {
      throw new UsageError((error as Error).message);
    }
    // A reader such as `head` may close the pipe.
    process.stdout.on("error", () => this.interrupt());
  }

  /** Returns whether there was a reply to stop. */
  interrupt(): boolean {
    this.#answering?.abort();
    return this.#answering !== undefined;
  }

  async answer(llm: Llm, content: string): Promise<void> {
    const { line } = this;
    const show = (text: string): void => void (line.has("json") || process.stdout.write(text));
    const controller = new AbortController();
    const options = { ...this.#options, signal: controller.signal };
    const reply = line.has("raw")
      ? llm.generate(content, options)
      : this.#chat(llm, { role: "user", content }, options);
    let text = "";
    this.#answering = controller;
    try {
      for await (const piece of reply) {
        text += piece;
        show(piece.replace(/[^\n\t]+/g, printable));
      }
    } catch (error) {
      if (!controller.signal.aborted) throw error;
    } finally {
      this.#answering = undefined;
      show("\n");
    }
    this.#history.push({ role: "assistant", content: text });

    const { finishReason, stats } = reply;
    this.replies.push({ text, finishReason, stats });
    if (finishReason === "context") note(`the reply filled the context of ${llm.info.contextLength} tokens`);
    if (!line.has("stats")) return;
    const { promptTokens, reusedTokens, generatedTokens } = stats;
    const prompt = formatRate(promptTokens - reusedTokens, stats.promptMilliseconds);
    const decoding = formatRate(generatedTokens - 1, stats.generationMilliseconds);
    note(
      `prompt: ${promptTokens} tokens, ${reusedTokens} reused, ${prompt}; reply: ${generatedTokens} tokens, ${decoding}`,
    );
  }

  /**
   * Forgets the older half of the turns for as long as the prompt leaves too little room for a reply. Half, since the
   * rest must run again.
   */
  #chat(llm: Llm, message: ChatMessage, options: GenerateOptions): Reply {
    const { contextLength } = llm.info;
    const room = Math.min(options.maxTokens ?? Infinity, REPLY_SHARE * contextLength);
    for (let kept = this.#history; ; kept = kept.slice(2 * Math.ceil(kept.length / 4))) {
      try {
        const reply = llm.chat([...this.#system, ...kept, message], options);
        if (kept.length > 0 && reply.stats.promptTokens + room > contextLength) continue;
        if (kept !== this.#history) note("the context is full, so the oldest turns are forgotten");
        this.#history = [...kept, message];
        return reply;
      } catch (error) {
        if (!isTooLong(error) || kept.length === 0) throw error;
      }
    }
  }
}
