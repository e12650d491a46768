import type { Backend } from "./backend.js";
import { Counted } from "./counted.js";
import { type DType, ITEM_SIZE } from "./dtype.js";
import { own } from "./frame.js";
import { contiguousStrides, isDense, type Layout } from "./layout.js";
import { nextSerial } from "./serial.js";
import { formatShape, numel, type Shape } from "./shape.js";
import { Storage } from "./storage.js";

/** What an op says of a result before it exists. Without `strides` it is row-major; with them it has no gaps. */
export interface Spec {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly strides?: readonly number[];
}

/** Where a value's gradient goes: to one output of a recorded op, or to a leaf. */
export interface Edge {
  readonly to: Counted;
  readonly output: number;
}

/** A tensor as ops see it: a typed, strided window on a storage. The user's `Tensor` is a handle on one. */
export class Value extends Counted implements Layout {
  readonly serial = nextSerial();
  readonly shape: Shape;
  readonly strides: readonly number[];
  readonly offset: number;
  /** For a view that autograd follows, the value that it is a part of. */
  base: Value | undefined = undefined;
  /** A differentiable write in place sets this on the base. Each view then calls it, once, to renew its history. */
  relink: ((view: Value) => void) | undefined = undefined;
  /** The leaf that keeps its gradient while it requires none, and that it gets back when it is thawed. */
  frozenLeaf: Counted | undefined = undefined;
  /** Whether `backward` gathers its gradient on `frozenLeaf`, though it is a result. */
  retainsGrad = false;
  #history: Edge | undefined = undefined;

  /** Takes over one count of `storage`. Ops use `allocate` and `viewOf`, which also give the value to a frame. */
  constructor(
    readonly storage: Storage,
    readonly dtype: DType,
    { shape, strides, offset }: Layout,
  ) {
    super();
    this.shape = shape;
    this.strides = strides;
    this.offset = offset;
  }

  get backend(): Backend {
    return this.storage.backend;
  }

  get rank(): number {
    return this.shape.length;
  }

  get numel(): number {
    return numel(this.shape);
  }

  /** Defined exactly when the value requires a gradient. */
  get history(): Edge | undefined {
    if (this.base !== undefined && this.base.relink !== this.relink) {
      this.relink = this.base.relink;
      this.relink?.(this);
    }
    return this.#history;
  }

  set history(edge: Edge | undefined) {
    edge?.to.retain();
    this.#history?.to.release();
    this.#history = edge;
  }

  /** The element of a one-element constant that is known on the host, such as the 2 in `x.mul(2)`. */
  get literal(): number | bigint | undefined {
    const { known } = this.storage;
    return known?.dtype === this.dtype && this.numel === 1 ? known.elements[this.offset] : undefined;
  }

  override toString(): string {
    return `${this.dtype}${formatShape(this.shape)}`;
  }

  protected free(): void {
    this.storage.release();
    this.history = undefined;
    this.base?.release();
    this.frozenLeaf?.release();
  }
}

/** A value with a storage of its own, which belongs to no frame. */
export function unownedValue(backend: Backend, { dtype, shape, strides = contiguousStrides(shape) }: Spec): Value {
  return new Value(new Storage(backend, numel(shape) * ITEM_SIZE[dtype]), dtype, { shape, strides, offset: 0 });
}

/** A new value, with undefined elements, in the innermost frame. */
export function allocate(backend: Backend, spec: Spec): Value {
  return own(unownedValue(backend, spec));
}

/** Another window on the storage of `value`, with no history, in the innermost frame. */
export function viewOf(value: Value, layout: Layout = value, dtype: DType = value.dtype): Value {
  return own(new Value(value.storage.retain(), dtype, layout));
}

/** Whether `value` is all of its storage, each element once. */
export function coversStorage(value: Value): boolean {
  return value.numel * ITEM_SIZE[value.dtype] === value.storage.bytes && isDense(value);
}
