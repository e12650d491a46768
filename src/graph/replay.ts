// One capture of a function, ready to be run on other inputs with all of its effects.

import { fail } from "../core/errors.js";
import { own } from "../core/frame.js";
import { setRequiresGrad } from "../core/history.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { allocate, Value, viewOf } from "../core/value.js";
import { type Capture, type SlotPlace, slotAt, type Toggle } from "./capture.js";
import type { Conditions } from "./conditions.js";
import { HistoryPattern } from "./history-pattern.js";
import { BoundPlan, Plan } from "./plan.js";
import { type PlanSummary, summarize } from "./summary.js";

/** Where a traced storage is in one run: a value that begins at its first byte. */
type Bindings = ReadonlyMap<Storage, Value>;

/** The same window as `traced`, on this run's memory, in the current frame. */
function actualOf(traced: Value, bindings: Bindings): Value {
  const start = bindings.get(traced.storage);
  if (!start) return viewOf(traced);
  return viewOf(
    start,
    { shape: traced.shape, strides: traced.strides, offset: start.offset + traced.offset },
    traced.dtype,
  );
}

function checkOneDevice(nodes: readonly Node[]): void {
  const { backend } = nodes[0].outputs[0];
  if (nodes.some(({ outputs }) => outputs[0].backend !== backend)) {
    fail("DEVICE", "compile: the function works on several devices; compile the part for each by itself");
  }
}

export class Replay {
  /** Undefined for a function that only makes views. */
  readonly #plan: BoundPlan | undefined;
  /** For each input, its placeholder's storage, or undefined if the input is pinned. */
  readonly #placeholders: readonly (Storage | undefined)[];
  /** The traced storages that outlast a run. */
  readonly #outputs: readonly Storage[];
  /** The real storages that a run touches, with a count on each. */
  readonly #real: readonly Storage[];
  /** Those of them that it writes, which in a large model are few. */
  readonly #realWritten: readonly Storage[];
  readonly #effects: readonly { readonly place: SlotPlace; readonly content: unknown }[];
  readonly #toggles: readonly Toggle[];
  readonly #inputs: readonly Value[];
  /** The results and gradients that the function made, and what they are views of. Each run makes them anew. */
  readonly #made: readonly Value[];
  readonly #history: HistoryPattern;

  /** Call it before the capture is closed. */
  constructor(
    { inputs, shadows, toggles, start, real: touched, nodes }: Capture,
    readonly conditions: Conditions,
    private readonly results: readonly Value[],
    rewrites: boolean,
  ) {
    this.#placeholders = inputs.map(({ storage }) => (storage.traced ? storage : undefined));
    this.#effects = [...shadows.values()].flatMap(({ place, slot, written }) =>
      written ? { place, content: slot.content } : [],
    );
    this.#toggles = toggles;
    this.#inputs = inputs;
    const left = [...results, ...this.#effects.map(({ content }) => content)].filter((item) => item instanceof Value);
    const reached = new Set(left.flatMap((value) => (value.base ? [value, value.base] : value)));
    this.#made = [...reached].filter((value) => value.serial > start && !inputs.includes(value));
    this.#history = new HistoryPattern(this.#made, inputs, start);

    const visible = new Set([...left.map(({ storage }) => storage), ...this.#history.saved]);
    const placeholders = this.#placeholders.filter((storage) => storage !== undefined);
    for (const storage of placeholders) visible.delete(storage);
    this.#outputs = [...visible].filter(({ traced }) => traced);

    if (nodes.length > 0) {
      checkOneDevice(nodes);
      const { backend } = nodes[0].outputs[0];
      const plan = new Plan(backend, nodes, { inputs: placeholders, outputs: this.#outputs, weights: [] }, rewrites);
      try {
        this.#plan = new BoundPlan(plan);
      } finally {
        plan.release();
      }
    }
    const real = new Set([...visible, ...touched].filter(({ traced }) => !traced));
    this.#real = [...real].map((storage) => storage.retain());
    this.#realWritten = this.#real.filter((storage) => conditions.written.has(storage));
  }

  /** Returns the results, in the current frame. `given` comes from `conditions.inputsFor(args)`. */
  run(args: readonly Value[], given: readonly Value[]): Value[] {
    const bindings = new Map<Storage, Value>();
    this.#placeholders.forEach((storage, i) => {
      own(given[i].retain());
      if (storage) bindings.set(storage, given[i]);
    });
    // The last call's gradients make room for this one's.
    for (const { place } of this.#effects) {
      const slot = slotAt(place, args);
      if (slot.content instanceof Value && !given.includes(slot.content)) slot.content = undefined;
    }
    for (const storage of this.#outputs) {
      bindings.set(storage, allocate(storage.backend, { dtype: "uint8", shape: [storage.bytes] }));
    }

    try {
      this.#plan?.run([...bindings.values()]);
    } finally {
      const { written } = this.conditions;
      for (const storage of this.#realWritten) storage.version++;
      for (const [storage, value] of bindings) if (written.has(storage)) value.storage.version++;
    }

    for (const { target, requires } of this.#toggles) {
      setRequiresGrad(target instanceof Value ? target : args[target], requires);
    }
    const counterpart = this.#remake(given, (traced) => actualOf(traced, bindings));
    for (const { place, content } of this.#effects) {
      slotAt(place, args).content = content instanceof Value ? counterpart(content) : content;
    }
    return this.results.map(counterpart);
  }

  /** Makes this run's values, with the histories and bases that eager ones have. Returns how to find each. */
  #remake(given: readonly Value[], actual: (traced: Value) => Value): (traced: Value) => Value {
    const made = new Map(this.#made.map((traced) => [traced, actual(traced)]));
    this.#history.apply([...made.values()], given, actual);
    const counterpart = (traced: Value): Value => made.get(traced) ?? given[this.#inputs.indexOf(traced)] ?? traced;
    for (const [traced, view] of made) {
      if (!traced.base) continue;
      const whole = counterpart(traced.base);
      view.base = (whole.base ?? whole).retain();
      view.relink = view.base.relink;
    }
    return counterpart;
  }

  get summary(): PlanSummary | undefined {
    if (!this.#plan) return undefined;
    const { inputs, outputs } = this.#plan.plan.boundary;
    return summarize([{ ran: this.#plan, parameters: [...inputs, ...outputs] }], inputs, outputs);
  }

  dispose(): void {
    this.#plan?.release();
    for (const storage of this.#real) storage.release();
  }
}
