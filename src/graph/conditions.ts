// What must still be true, beyond the signature of the arguments, for a plan to stand for the function.

import type { Counted } from "../core/counted.js";
import { leafOf } from "../core/history.js";
import type { Guard } from "../core/mode.js";
import type { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";
import { type Capture, type SlotPlace, slotAt } from "./capture.js";
import { signatureOf } from "./plan-cache.js";

export class Conditions {
  /** Each storage that the plan writes: a placeholder's, a real one or one of its own. */
  readonly written = new Set<Storage>();
  /** The function adds to a gradient that an earlier call left. */
  readonly accumulates: boolean;
  readonly #inputs: readonly Value[];
  readonly #guards: readonly Guard[];
  readonly #start: number;
  readonly #found: { readonly place: SlotPlace; readonly content: unknown }[] = [];
  /** The tensors that the function closes over. Disposing of one, or freezing it, ends the plan. */
  #captured: readonly { readonly value: Value; readonly history: Counted | undefined }[];
  readonly #real: ReadonlySet<Storage>;
  /** The arguments whose `grad` or `requiresGrad` the function uses, by index. */
  readonly #differentiated: ReadonlySet<unknown>;

  constructor({ inputs, shadows, captured, followed, toggles, start, real, nodes }: Capture) {
    this.#inputs = inputs;
    this.#guards = Array.from(followed.values(), (makeGuard) => makeGuard());
    this.#start = start;
    for (const { place, found } of shadows.values()) if (found) this.#found.push({ place, content: found.content });
    this.#captured = [...captured].map(([value, history]) => ({ value, history: history?.to }));
    const places = [...shadows.values()].map(({ place }) => place);
    this.#differentiated = new Set([...places, ...toggles.map(({ target }) => target)]);
    this.#real = new Set([...real, ...this.#captured.map(({ value }) => value.storage)]);
    for (const { outputs } of nodes) for (const { storage } of outputs) this.written.add(storage);
    this.accumulates = [...shadows.values()].some(
      ({ found, slot: { content } }) =>
        found?.content instanceof Value && content instanceof Value && this.written.has(content.storage),
    );
  }

  /** How often the parameters that the function uses, and those among `args`, have been written. */
  writesToLeaves(args: readonly Value[]): number {
    const values = [...this.#captured.map(({ value }) => value), ...args];
    return values.reduce((writes, value) => writes + (leafOf(value) ? value.storage.version : 0), 0);
  }

  /** Forgets the views that the function made for itself. Call it once the capture has let go of them. */
  settle(): void {
    this.#captured = this.#captured.filter(({ value }) => value.refs > 0 || value.serial < this.#start);
  }

  /** No call will ever meet them again. */
  get areStale(): boolean {
    return this.#captured.some(({ value }) => value.refs === 0);
  }

  /** The values to run on, if the conditions hold for these arguments. */
  inputsFor(args: readonly Value[]): Value[] | undefined {
    if (!this.#guards.every((holds) => holds())) return undefined;
    const given = [...args];
    for (const { place, content } of this.#found) {
      const now = slotAt(place, args).content;
      if (content instanceof Value && now instanceof Value && signatureOf(now) === signatureOf(content))
        given.push(now);
      else if (!Object.is(now, content)) return undefined;
    }
    if (this.#inputs.some((input, i) => !input.storage.traced && input !== given[i])) return undefined;
    if (this.#captured.some(({ value, history }) => value.refs === 0 || value.history?.to !== history))
      return undefined;
    return this.aliasesAmong(given).length === 0 ? given : undefined;
  }

  /**
   * A placeholder shares memory with nothing. These are the storages of `given` for which that makes a difference:
   * the function reaches them in two ways, and writes to them or differentiates by them.
   */
  aliasesAmong(given: readonly Value[]): Storage[] {
    const uses = new Map<Storage, number>();
    for (const { storage } of given) uses.set(storage, (uses.get(storage) ?? 0) + 1);
    const matters = ({ storage, history }: Value, i: number): boolean => {
      const placeholder = this.#inputs[i].storage;
      if (!placeholder.traced) return false;
      const isWritten = this.written.has(placeholder);
      if (this.written.has(storage) || (isWritten && storage.constant)) return true;
      const isDifferentiated = history !== undefined || this.#differentiated.has(i);
      return (isWritten || isDifferentiated) && (this.#real.has(storage) || uses.get(storage) !== 1);
    };
    return given.filter(matters).map(({ storage }) => storage);
  }
}
