// A model's own way to write a conversation down, which its files hold as a Jinja template.

import { Template } from "@huggingface/jinja";
import { fail } from "../core/errors.js";

/** One turn of a conversation. */
export interface ChatMessage {
  /** "system", "user" or "assistant", or another that the model's template knows. */
  readonly role: string;
  readonly content: string;
}

export class ChatTemplate {
  #parsed: Template | undefined;

  constructor(
    private readonly source: string,
    /** Such as `bos_token`. */
    private readonly namedTokens: Readonly<Record<string, string | undefined>>,
  ) {}

  /** The conversation, up to where the model's reply begins. */
  render(messages: readonly ChatMessage[]): string {
    try {
      // Only now, so that a model whose template cannot be parsed still generates.
      this.#parsed ??= new Template(this.source);
    } catch (error) {
      fail("UNSUPPORTED", `chat: the model's chat template cannot be parsed: ${(error as Error).message}`, error);
    }
    try {
      return this.#parsed.render({ ...this.namedTokens, messages, add_generation_prompt: true });
    } catch (error) {
      return fail(
        "ARGUMENT",
        `chat: the model's chat template refuses the messages: ${(error as Error).message}`,
        error,
      );
    }
  }
}
