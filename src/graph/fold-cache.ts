import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, type Value, viewOf } from "../core/value.js";
import { signatureOf } from "./plan-cache.js";

/** A literal may depend on a shape too, so the cache stops growing here. */
const MOST_RESULTS = 4096;

function identify(input: Value | undefined): string {
  return input ? `${input.literal ?? `#${input.storage.serial}`} ${signatureOf(input)}` : "";
}

/** JSON has no bigints, and writes the infinities and NaN alike. */
function exactNumbers(_key: string, item: unknown): unknown {
  return typeof item === "bigint" || typeof item === "number" ? `${item}` : item;
}

/** What traces work out from the weights alone, such as a batch norm's scale, kept so that a new shape need not. */
export class FoldCache {
  readonly #results = new Map<string, readonly Value[]>();
  readonly #kept = new Set<Storage>();

  /** Constants whose serial is below `start` were there before any trace: they are the weights. */
  constructor(private readonly start: number) {}

  fold({ op, inputs, attrs }: Omit<Node, "outputs">, compute: () => readonly Value[]): readonly Value[] {
    // What depends on a shape, such as a slice of a mask, would pile up here.
    const isWeight = (input: Value): boolean =>
      (input.storage.serial < this.start || this.#kept.has(input.storage)) && coversStorage(input);
    const operands = inputs.filter((input): input is Value => input !== undefined && input.literal === undefined);
    if (operands.length === 0 || !operands.every(isWeight)) return compute();

    const key = `${op.name} ${inputs.map(identify)} ${JSON.stringify(attrs, exactNumbers)}`;
    const known = this.#results.get(key);
    if (known) return known.map((result) => viewOf(result));

    const results = compute();
    const largest = Math.max(...operands.map((input) => input.numel));
    if (this.#results.size < MOST_RESULTS && results.every((result) => result.numel <= largest)) {
      this.#results.set(
        key,
        results.map((result) => result.retain()),
      );
      for (const { storage } of results) this.#kept.add(storage);
    }
    return results;
  }

  clear(): void {
    for (const results of this.#results.values()) for (const result of results) result.release();
    this.#results.clear();
    this.#kept.clear();
  }
}
