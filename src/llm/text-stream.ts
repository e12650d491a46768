// Turns tokens into pieces of text as they come, holding back what later tokens may yet change.

import type { TextCodec } from "./tokenizer.js";

const REPLACEMENT = "\ufffd";

export class TextStream {
  /** Whether one of the stop strings has appeared. */
  isStopped = false;
  /** The last tokens that became text. How a token is spelt depends on whether any comes before it. */
  #before: number[];
  /** Tokens that end inside a character. */
  #waiting: number[] = [];
  /** Text that may be the start of a stop string. */
  #held = "";

  /** The text goes on from the token `previous`, if there is one. */
  constructor(
    private readonly codec: TextCodec,
    private readonly stops: readonly string[],
    previous?: number,
  ) {
    this.#before = previous === undefined || codec.isSpecial(previous) ? [] : [previous];
  }

  /** The text that this token makes certain, which may be none. */
  push(id: number): string {
    if (this.codec.isSpecial(id)) return "";
    this.#waiting.push(id);
    const text = this.#waitingText();
    if (text.endsWith(REPLACEMENT)) return "";
    [this.#before, this.#waiting] = [this.#waiting, []];
    return this.#release(text);
  }

  /** What was held back, but for a last character that was never finished. */
  end(): string {
    if (this.isStopped) return "";
    let text = this.#waitingText();
    if (text.endsWith(REPLACEMENT)) text = text.slice(0, -1);
    return this.#release(text) + this.#held;
  }

  #waitingText(): string {
    return this.codec.decode([...this.#before, ...this.#waiting]).slice(this.codec.decode(this.#before).length);
  }

  #release(fresh: string): string {
    const text = this.#held + fresh;
    const stopAt = Math.min(...this.stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0));
    this.isStopped = stopAt < Infinity;
    let certain = this.isStopped ? stopAt : 0;
    if (!this.isStopped) {
      while (certain < text.length && !this.stops.some((stop) => stop.startsWith(text.slice(certain)))) certain++;
    }
    this.#held = this.isStopped ? "" : text.slice(certain);
    return text.slice(0, certain);
  }
}
