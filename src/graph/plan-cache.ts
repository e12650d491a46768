import type { Value } from "../core/value.js";

/** What a plan assumes about an input. The stride of a dimension of size 1 means nothing. */
export function signatureOf({ dtype, shape, strides }: Value): string {
  return `${dtype}[${shape}:${strides.map((stride, dim) => (shape[dim] === 1 ? "" : stride))}]`;
}

/** Plans by signature. When it is full, the one that was used longest ago goes. */
export class PlanCache<Entry extends { dispose(): void }> {
  /** The most recently used is last. */
  #entries: { readonly signature: string; readonly entry: Entry }[] = [];

  constructor(private readonly capacity: number) {}

  get latest(): Entry | undefined {
    return this.#entries.at(-1)?.entry;
  }

  /** Several plans may share a signature, and differ in the conditions that `holds` checks. */
  find(signature: string, holds: (entry: Entry) => boolean = () => true): Entry | undefined {
    const index = this.#entries.findLastIndex(
      (candidate) => candidate.signature === signature && holds(candidate.entry),
    );
    if (index < 0) return undefined;
    this.#entries.push(...this.#entries.splice(index, 1));
    return this.latest;
  }

  add(signature: string, entry: Entry): Entry {
    if (this.#entries.push({ signature, entry }) > this.capacity) this.#entries.shift()?.entry.dispose();
    return entry;
  }

  clear(goes: (entry: Entry) => boolean = () => true): void {
    for (const item of this.#entries.splice(0)) {
      if (goes(item.entry)) item.entry.dispose();
      else this.#entries.push(item);
    }
  }
}
