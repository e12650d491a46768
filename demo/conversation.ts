// A language model in the background, and what has been said to it.

import { type BackgroundLlm, type BackgroundLlmOptions, loadLlm } from "lanewise/background";
import type { ChatMessage, GenerateOptions, Reply } from "lanewise/llm";
import { chosenDevice } from "./device.ts";
import type { ModelFiles } from "./files.ts";

export class Conversation {
  readonly name: string;
  messages: ChatMessage[] = [];
  /** An `hf:` name, or the visitor's files. */
  readonly #source: string | ModelFiles;
  #loaded: { llm: BackgroundLlm; device: string } | undefined;

  constructor(source: string | ModelFiles) {
    this.#source = source;
    this.name = typeof source === "string" ? source : source.file.name;
  }

  /** The model, which is loaded again if the visitor has chosen another device since. */
  async model(loading: Pick<BackgroundLlmOptions, "onProgress" | "signal">): Promise<BackgroundLlm> {
    const choice = chosenDevice();
    const device = JSON.stringify(choice);
    if (this.#loaded?.device === device) return this.#loaded.llm;
    this.unload();

    // A GGUF file's maker chose its widths. A folder has floats, which decode faster in 8 bits.
    const quantize = /\.gguf$/i.test(this.name) ? undefined : "q8_0";
    const options: BackgroundLlmOptions = { ...choice, ...loading, quantize };
    const llm = await (typeof this.#source === "string"
      ? loadLlm(this.#source, options)
      : this.#source.load((file, externalData) => loadLlm(file, { ...options, externalData })));
    this.#loaded = { llm, device };
    return llm;
  }

  /** A model with no chat template can only go on with the text. */
  replyTo(llm: BackgroundLlm, content: string, options: GenerateOptions): Reply {
    if (!llm.info.hasChatTemplate) return llm.generate(content, options);
    return llm.chat([...this.messages, { role: "user", content }], options);
  }

  unload(): void {
    this.#loaded?.llm.dispose();
    this.#loaded = undefined;
  }
}
