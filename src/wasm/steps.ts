// What a kernel binding works with. A binding only prepares steps: eager mode runs them at once, and a plan strings
// them together.

import type { Backend } from "../core/backend.js";
import { ITEM_SIZE } from "../core/dtype.js";
import { hasStrides } from "../core/layout.js";
import type { Inputs, Node, Op } from "../core/op.js";
import { numel } from "../core/shape.js";
import type { Storage } from "../core/storage.js";
import { type Spec, unownedValue, type Value } from "../core/value.js";
import { copyOp } from "../ops/copy.js";
import type { DotKind } from "./generated/kernels.js";
import { type Pointer, type Region, StepCode } from "./step-code.js";

/** What is fixed for a device's whole life. Kernels are chosen by these and by shape, never by timing or threads. */
export interface Settings {
  /** For scratch space and for sharing tiles out; results never depend on it. */
  readonly threads: number;
  readonly relaxed: boolean;
  readonly winograd: boolean;
  /** What `probeInt8Dot` found. */
  readonly int8Dot: DotKind;
  /** For tests: plans check that each kernel writes only inside its regions of the arena. */
  readonly guardArena?: boolean;
}

/** How an op runs on this device. */
export interface Binding<In extends Inputs = Inputs, Attrs = unknown> {
  readonly op: Op<In, Attrs>;
  /** By default, every input is supported. Where it says no, the op's `host` or `expand` takes over. */
  supports?(inputs: In, attrs: Attrs): boolean;
  /** Not called when every output is empty. The steps may run any number of times, on other data. */
  prepare(steps: Steps, node: Node<In, Attrs>): void;
}

export function bind<In extends Inputs, Attrs>(
  op: Op<In, Attrs>,
  binding: NoInfer<Omit<Binding<In, Attrs>, "op">>,
): Binding {
  return { op, ...binding } as Binding;
}

/** The commonest `supports`. */
export function allFloat32(inputs: Inputs): boolean {
  return inputs.every((input) => input === undefined || input.dtype === "float32");
}

/** Bytes that follow from some values alone, such as packed weights. */
export interface Preparation {
  /** Names the recipe and every parameter of it. The sources' identities and layouts are added for you. */
  readonly key: string;
  readonly sources: readonly Value[];
  readonly bytes: number;
  /** Use the `steps` given here, which may not be the binding's. */
  fill(steps: Steps, target: Pointer): void;
  /** Undoes `fill`, writing `sources[0]` in its own layout. A constant that has this is then held only once. */
  restore?(steps: Steps, prepared: Pointer, original: Pointer): void;
}

/** JavaScript that runs between two steps. It may use the heap's views, but neither allocate nor run steps. */
export interface HostCall {
  readonly word: number;
  call(memory: Uint8Array): void;
}

/** What steps need of the device that they are for. */
export interface StepTarget extends Backend {
  readonly settings: Settings;
  prepare(steps: Steps, node: Node): void;
}

export abstract class Steps extends StepCode {
  readonly hostCalls: HostCall[] = [];
  readonly #temporaries = new Map<Storage, Region>();

  constructor(protected readonly target: StepTarget) {
    super(target.settings.threads);
  }

  get settings(): Settings {
    return this.target.settings;
  }

  /** Where the first element of `value` is. */
  at(value: Value): Pointer;
  at(value: Value | undefined): Pointer | undefined;
  at(value: Value | undefined): Pointer | undefined {
    if (!value) return undefined;
    const temporary = this.#temporaries.size > 0 ? this.#temporaries.get(value.storage) : undefined;
    return { region: temporary ?? this.regionOf(value.storage), offset: value.offset * ITEM_SIZE[value.dtype] };
  }

  /** Uninitialized memory that lasts for this node's steps. */
  abstract workspace(bytes: number): Pointer;

  /** A workspace in the form of a value. For a view of it, use `new Value(storage, dtype, layout)`. */
  temporary(spec: Spec): Value {
    return this.valueAt(this.workspace(numel(spec.shape) * ITEM_SIZE[spec.dtype]), spec);
  }

  /** The memory from the start of a region on as a value, which lasts only while steps are prepared. */
  valueAt({ region }: Pointer, spec: Spec): Value {
    const value = unownedValue(this.target, spec);
    this.#temporaries.set(value.storage, region);
    return value;
  }

  /** From now on, values on `standIn` lie in `storage`. */
  alias(standIn: Storage, storage: Storage): void {
    this.#temporaries.set(standIn, this.regionOf(storage));
  }

  /** `value` itself if it has these strides, or else a temporary copy that does. */
  arranged(value: Value, strides: readonly number[]): Value {
    if (hasStrides(value, strides)) return value;
    const copy = this.temporary({ dtype: value.dtype, shape: value.shape, strides });
    this.copy(value, copy);
    return copy;
  }

  /** Broadcasts and casts as need be. */
  copy(from: Value, to: Value): void {
    this.emit(copyOp, [from], to, [to]);
  }

  /** Adds the steps of another op, which must have a kernel for these inputs. */
  emit<In extends Inputs, Attrs>(op: Op<In, Attrs>, inputs: In, attrs: Attrs, outputs: readonly Value[]): void {
    this.target.prepare(this, { op, inputs, attrs, outputs });
  }

  host(call: HostCall["call"]): void {
    this.hostCalls.push({ word: this.length, call });
  }

  /** Whether `value` outlasts the run unchanged, so that what is prepared from it is kept for later runs. */
  isStable(_value: Value): boolean {
    return false;
  }

  /** Here it is made afresh in a workspace; a plan keeps it if every source is stable. */
  prepared(preparation: Preparation): Pointer {
    const target = this.workspace(preparation.bytes);
    preparation.fill(this, target);
    return target;
  }

  /**
   * Promises that `node` reads each element of `input` before it writes the same element of its first output, and not
   * after. Call it before `at` of that output. A node that another's binding emits cannot promise this, and is ignored.
   */
  mayOverwrite(_node: Node, _input: Value): void {}

  override clear(): void {
    super.clear();
    if (this.hostCalls.length > 0) this.hostCalls.length = 0;
    if (this.#temporaries.size > 0) this.#temporaries.clear();
  }

  protected abstract regionOf(storage: Storage): Region;
}
