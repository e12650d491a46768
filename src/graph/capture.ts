// Traces a function that may write in place, differentiate and change slots, without letting it change anything.

import { fail } from "../core/errors.js";
import { leafOf, ownLeaf, setRequiresGrad } from "../core/history.js";
import type { Guard, Holder } from "../core/mode.js";
import { Slot } from "../core/slot.js";
import type { Storage } from "../core/storage.js";
import { type Edge, Value } from "../core/value.js";
import { Recorder } from "./recorder.js";

/** A slot that the function reaches by itself, or the gradient of the argument at this index. */
export type SlotPlace = Holder | number;

export function slotAt(place: SlotPlace, args: readonly Value[]): Holder {
  return typeof place === "number" ? ownLeaf(args[place]).grad : place;
}

/** What stands for one slot during the trace. */
export interface Shadow {
  readonly place: SlotPlace;
  readonly slot: Slot<unknown>;
  /** What the function found there, if it looked before it wrote. A value found there is an input. */
  readonly found?: { readonly content: unknown };
  written: boolean;
}

/** A change of `requiresGrad`: of a value that the function reaches by itself, or of the argument at this index. */
export interface Toggle {
  readonly target: Value | number;
  readonly requires: boolean;
}

/** Ends a trace that must be made again with these storages as they are, and not through placeholders. */
export class Retrace extends Error {
  constructor(readonly storages: readonly Storage[]) {
    super("compile: the capture starts again");
  }
}

export class Capture extends Recorder {
  /** The arguments, then the values found in slots. */
  readonly given: Value[] = [];
  /** What the function gets for each of `given`. The capture holds a count on each. */
  readonly inputs: Value[] = [];
  readonly shadows = new Map<Holder, Shadow>();
  /** The real values that the function reached through tensors of its own, with the history that each had then. */
  readonly captured = new Map<Value, Edge | undefined>();
  readonly followed = new Map<object, () => Guard>();
  readonly #argumentSlots = new Map<Holder, number>();

  /** An input whose storage is `pinned` gets no placeholder, so the plan will serve that value alone. */
  constructor(
    readonly args: readonly Value[],
    private readonly pinned: ReadonlySet<Storage>,
  ) {
    super();
    args.forEach((argument, index) => {
      const input = this.#addInput(argument);
      if (input === argument) return;
      if (argument.history) setRequiresGrad(input, true);
      if (!argument.history || leafOf(argument)) this.#argumentSlots.set(ownLeaf(input).grad, index);
    });
  }

  reveal(who: string, value: Value): never {
    return fail(
      "TRACE",
      `${who}: the elements of ${value} are not known while compile() captures the function. ` +
        "Return the tensor and read it after the call, choose with where() instead of an if, or leave this part uncompiled",
    );
  }

  meet(value: Value): void {
    if (!value.storage.traced && !this.captured.has(value)) this.captured.set(value, value.history);
  }

  /** What the function has frozen or thawed so far. */
  get toggles(): Toggle[] {
    const toggles: Toggle[] = [];
    const note = (target: Value | number, requires: boolean, required: boolean): void => {
      if (requires !== required) toggles.push({ target, requires });
    };
    for (const [value, history] of this.captured) {
      if (value.serial < this.start && value.refs > 0) note(value, !!value.history, !!history);
    }
    this.args.forEach((argument, index) => {
      if (argument !== this.inputs[index]) note(index, !!this.inputs[index].history, !!argument.history);
    });
    return toggles;
  }

  beforeTrackedWrite(who: string, value: Value): void {
    const real = this.given[this.inputs.indexOf(value)] ?? value;
    if (real.serial > this.start || leafOf(real)) return;
    fail(
      "TRACE",
      `${who}: ${value} comes from outside the compiled function, and a replay could not give it a new history. ` +
        "Write to it under noGrad(), or write to a clone() and return that",
    );
  }

  /** A gradient may flow on through an argument into its history, which a placeholder does not have. */
  beforeBackward(): void {
    const cut = this.args.filter((argument, i) => argument !== this.inputs[i] && argument.history && !leafOf(argument));
    if (cut.length > 0) throw new Retrace(cut.map(({ storage }) => storage));
  }

  standIn<Content>(slot: Holder<Content>, access: "read" | "write"): Holder<Content> {
    const place = slot.serial < this.start ? slot : this.#argumentSlots.get(slot);
    if (place === undefined) return slot;
    let shadow = this.shadows.get(slot);
    if (!shadow) {
      const { content } = slotAt(place, this.args);
      const found =
        access === "read" ? { content: content instanceof Value ? this.#addInput(content) : content } : undefined;
      shadow = { place, slot: new Slot(found?.content), found, written: false };
      this.shadows.set(slot, shadow);
    }
    shadow.written ||= access === "write";
    return shadow.slot as Slot<Content>;
  }

  /** Undoes the toggles and lets go of everything. Returns whether someone else still holds a traced value. */
  override close(): boolean {
    for (const { target, requires } of this.toggles) if (target instanceof Value) setRequiresGrad(target, !requires);
    for (const { slot } of this.shadows.values()) slot.content = undefined;
    for (const input of this.inputs) input.release();
    const leaked = this.traced.some(({ traced, refs }) => traced && refs > 0);
    super.close();
    return leaked;
  }

  #addInput(value: Value): Value {
    const input = this.pinned.has(value.storage) ? value.retain() : this.placeholder(value.backend, value);
    this.meet(input);
    this.given.push(value);
    this.inputs.push(input);
    return input;
  }
}
