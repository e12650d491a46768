// A parameter group. Its hyperparameters are properties that write through to the device, where the update reads them.

import { checkNumber } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { describe, fail } from "../core/errors.js";
import { bytesOf } from "../core/host-array.js";
import { untraced } from "../core/mode.js";
import { Slot } from "../core/slot.js";
import type { Value } from "../core/value.js";
import { checkFlag, refuseCapture } from "../nn/state.js";
import { fromHost } from "../ops/transfer.js";
import { HYPERPARAMETERS, type Hyperparameters, type OptimizerRule } from "../ops/update.js";
import { keep } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";

/** The options that every optimizer has. */
export interface CommonOptions {
  /** The learning rate. */
  lr: number;
  weightDecay: number;
  /** Climbs the gradient instead. */
  maximize: boolean;
}

/** Some parameters and their options. An option that is assigned takes effect at the next step, compiled or not. */
export type ParamGroup<Options> = Options & { readonly params: readonly Tensor[] };

/** PyTorch's key for each part of an `UpdateState` that is in use. */
export type StateKeys = readonly [step?: string, momentum?: string, squares?: string, extra?: string];

/** What tells one optimizer from another. */
export interface Algorithm<Options> {
  readonly name: string;
  readonly rule: OptimizerRule;
  readonly defaults: Readonly<Options>;
  /** What is to be checked beyond each option's type, and that no number is negative. */
  check?(who: string, options: Options): void;
  hyperparameters(options: Options): Hyperparameters;
  stateKeys(options: Options): StateKeys;
  /** Where the sum of squares starts, if not at zero. */
  initialSquares?(options: Options): number;
}

function checkLike(who: string, name: string, value: unknown, model: unknown): unknown {
  if (typeof model === "number") return checkNumber(who, name, checkNumber(who, name, value, 0), 0, Number.MAX_VALUE);
  if (!Array.isArray(model)) return checkFlag(who, name, value);
  if (!Array.isArray(value) || value.length !== model.length) {
    fail("ARGUMENT", `${who}: ${name} must be ${model.length} numbers, not ${describe(value)}`);
  }
  // Frozen, since a change to one element would go unseen.
  return Object.freeze(model.map((part, i) => checkLike(who, `${name}[${i}]`, value[i], part)));
}

/** `base` with `changes`, checked. */
export function withChanges<Options extends object>(
  who: string,
  algorithm: Algorithm<Options>,
  base: Options,
  changes: Partial<Options>,
): Options {
  const entries = Object.entries(base).map(([name, value]) => {
    const change = changes[name as keyof Options];
    return [name, checkLike(who, name, change === undefined ? value : change, value)];
  });
  const options = Object.fromEntries(entries) as Options;
  algorithm.check?.(who, options);
  return options;
}

export class Group<Options extends CommonOptions> {
  /** What the user sees. */
  readonly view: ParamGroup<Options>;
  readonly #algorithm: Algorithm<Options>;
  readonly #onDevice = new Map<Backend, Tensor>();
  /** Changes when the update needs other state, as when momentum is turned on, so that this gets another plan. */
  readonly #stateInUse = new Slot("");
  #options: Options;

  constructor(algorithm: Algorithm<Options>, params: readonly Tensor[], options: Options) {
    this.#algorithm = algorithm;
    this.#options = options;
    this.options = options;
    const view = {};
    for (const name of Object.keys(options) as (keyof Options & string)[]) {
      const set = (value: unknown): void => {
        refuseCapture(`${algorithm.name}, assigning ${name}`);
        this.options = withChanges(algorithm.name, algorithm, this.#options, {
          [name]: value ?? null,
        } as Partial<Options>);
      };
      Object.defineProperty(view, name, { enumerable: true, get: () => this.#options[name], set });
    }
    Object.defineProperty(view, "params", { enumerable: true, value: Object.freeze([...params]) });
    Object.defineProperty(view, Symbol.for("nodejs.util.inspect.custom"), { value: () => ({ ...view }) });
    this.view = view as ParamGroup<Options>;
  }

  get options(): Options {
    return this.#options;
  }

  set options(options: Options) {
    this.#options = options;
    this.#stateInUse.set(this.#algorithm.stateKeys(options).join());
    for (const [backend, tensor] of this.#onDevice) {
      if (backend.disposed) continue;
      const { storage } = unwrap(tensor);
      backend.write(storage, 0, bytesOf(this.#vector()));
      storage.version++;
    }
  }

  stateKeys(): StateKeys {
    this.#stateInUse.get();
    return this.#algorithm.stateKeys(this.#options);
  }

  hyperparametersOn(backend: Backend): Value {
    let tensor = this.#onDevice.get(backend);
    if (!tensor) {
      tensor = keep(
        untraced(() => call("step", () => fromHost(backend, "float64", [HYPERPARAMETERS.length], this.#vector()))),
      );
      this.#onDevice.set(backend, tensor);
    }
    return unwrap(tensor);
  }

  dispose(): void {
    for (const tensor of this.#onDevice.values()) tensor.dispose();
    this.#onDevice.clear();
  }

  #vector(): Float64Array {
    const given = this.#algorithm.hyperparameters(this.#options);
    return Float64Array.from(HYPERPARAMETERS, (name) => Number(given[name] ?? 0));
  }
}
