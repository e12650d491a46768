import { Counted } from "./counted.js";
import { mode } from "./mode.js";
import { nextSerial } from "./serial.js";

/**
 * JavaScript state that a compiled function follows, such as a module's `training` flag or a leaf's gradient.
 * Reading it during a capture makes its content a condition of the plan, and writing it is an effect that each replay
 * repeats. A slot holds a count on a value that it contains.
 */
export class Slot<Content> {
  #content: Content;

  /** A slot that is made on demand takes the `serial` of its owner. */
  constructor(
    content: Content,
    readonly serial = nextSerial(),
  ) {
    this.#content = content instanceof Counted ? content.retain() : content;
  }

  get(): Content {
    return (mode.tracer?.standIn?.(this, "read") ?? this).content;
  }

  set(content: Content): void {
    (mode.tracer?.standIn?.(this, "write") ?? this).content = content;
  }

  /** The content, unseen by any capture. */
  get content(): Content {
    return this.#content;
  }

  set content(content: Content) {
    const before = this.#content;
    this.#content = content instanceof Counted ? content.retain() : content;
    if (before instanceof Counted) before.release();
  }
}
