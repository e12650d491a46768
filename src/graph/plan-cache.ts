import type { Value } from "../core/value.js";

/** What a plan assumes about an input. The stride of a dimension of size 1 means nothing. */
export function signatureOf({ dtype, shape, strides }: Value): string {
  return `${dtype}[${shape}:${strides.map((stride, dim) => (shape[dim] === 1 ? "" : stride))}]`;
}

/** Plans by signature. While it is too full, the one that was used longest ago goes. The latest always stays. */
export class PlanCache<Entry extends { release(): void }> {
  /** With its signature. The most recently used is last. */
  readonly #entries = new Map<Entry, string>();
  readonly #bySignature = new Map<string, Set<Entry>>();
  latest: Entry | undefined;

  constructor(private readonly isTooFull: (count: number) => boolean) {}

  /** Several plans may share a signature, and differ in the guards that `holds` checks. */
  find(signature: string, holds: (entry: Entry) => boolean = () => true): Entry | undefined {
    for (const entry of this.#bySignature.get(signature) ?? []) if (holds(entry)) return this.touch(entry);
    return undefined;
  }

  /** Takes over one count of `entry`. */
  add(signature: string, entry: Entry): Entry {
    this.#entries.set(entry, signature);
    this.#bySignature.set(signature, (this.#bySignature.get(signature) ?? new Set<Entry>()).add(entry));
    this.latest = entry;
    for (const oldest of this.#entries.keys()) {
      if (oldest === entry || !this.isTooFull(this.#entries.size)) break;
      this.#remove(oldest);
    }
    return entry;
  }

  /** Makes it the last to go, if it has not gone yet. */
  touch(entry: Entry): Entry {
    const signature = this.#entries.get(entry);
    if (signature === undefined || entry === this.latest) return entry;
    this.#entries.delete(entry);
    this.#entries.set(entry, signature);
    this.latest = entry;
    return entry;
  }

  clear(goes: (entry: Entry) => boolean = () => true): void {
    for (const entry of this.#entries.keys()) if (goes(entry)) this.#remove(entry);
  }

  #remove(entry: Entry): void {
    const signature = this.#entries.get(entry) as string;
    const alike = this.#bySignature.get(signature);
    if (alike?.delete(entry) && alike.size === 0) this.#bySignature.delete(signature);
    this.#entries.delete(entry);
    if (entry === this.latest) this.latest = undefined;
    entry.release();
  }
}
