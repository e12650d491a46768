import { Counted } from "./counted.js";
import { mode } from "./mode.js";

/**
 * JavaScript state that a compiled function follows, such as a module's `training` flag or a leaf's gradient.
 * Reading it during a capture makes its content a condition of the plan, and writing it is an effect that each replay
 * repeats. A slot holds a count on a value that it contains.
 */
export class Slot<Content> {
  #content: Content;

  constructor(content: Content) {
    this.#content = content instanceof Counted ? content.retain() : content;
  }

  get(): Content {
    mode.tracer?.touch?.(this, "read");
    return this.#content;
  }

  set(content: Content): void {
    mode.tracer?.touch?.(this, "write");
    const before = this.#content;
    this.#content = content instanceof Counted ? content.retain() : content;
    if (before instanceof Counted) before.release();
  }
}
