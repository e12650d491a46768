// Turns tokens into pieces of text as they come, holding back what later tokens may yet change.

import type { TextCodec } from "./tokenizer.js";

export class TextStream {
  /** Whether one of the stop strings has appeared. */
  isStopped = false;
  /** Text that may be the start of a stop string. */
  held = "";
  /** It keeps the bytes of a character that is not yet whole. */
  readonly #utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(
    private readonly codec: TextCodec,
    private readonly stops: readonly string[],
    private isAtStart: boolean,
  ) {}

  /** The text that this token makes certain, which may be none. */
  push(id: number): string {
    const { codec, stops } = this;
    if (codec.isSpecial(id)) return "";
    const text = this.held + this.#utf8.decode(codec.bytesOf(id, this.isAtStart), { stream: true });
    this.isAtStart = false;

    const stopsAt = stops.map((stop) => text.indexOf(stop)).filter((at) => at >= 0);
    if (stopsAt.length > 0) {
      [this.isStopped, this.held] = [true, ""];
      return text.slice(0, Math.min(...stopsAt));
    }
    let certain = 0;
    while (certain < text.length && !stops.some((stop) => stop.startsWith(text.slice(certain)))) certain++;
    this.held = text.slice(certain);
    return text.slice(0, certain);
  }
}
