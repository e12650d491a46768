import type { Counted } from "../core/counted.js";
import type { Edge, Value } from "../core/value.js";
import { add } from "../ops/arithmetic.js";

/** The gradients that a reverse pass has gathered so far, with a count on each. */
export class Gradients {
  readonly #byOwner = new Map<Counted, (Value | undefined)[]>();

  get({ to, output }: Edge): Value | undefined {
    return this.#byOwner.get(to)?.[output];
  }

  add({ to, output }: Edge, gradient: Value): void {
    const gathered = this.#byOwner.get(to) ?? [];
    const before = gathered[output];
    gathered[output] = (before ? add(before, gradient) : gradient).retain();
    before?.release();
    this.#byOwner.set(to, gathered);
  }

  /** The recordings and leaves that have a gradient here. */
  owners(): Counted[] {
    return [...this.#byOwner.keys()];
  }

  drop(owner: Counted): void {
    for (const gradient of this.#byOwner.get(owner) ?? []) gradient?.release();
    this.#byOwner.delete(owner);
  }

  dropAll(): void {
    for (const owner of this.owners()) this.drop(owner);
  }
}
