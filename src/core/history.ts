// What autograd remembers of the forward pass. src/autograd walks it.

import { Counted } from "./counted.js";
import { isFloat } from "./dtype.js";
import { fail } from "./errors.js";
import { type Node, OUTPUT, outputAt } from "./op.js";
import { nextSerial } from "./serial.js";
import { Slot } from "./slot.js";
import type { Storage } from "./storage.js";
import type { Edge, Value } from "./value.js";

/** Where the gradient of a value with no inputs, such as a parameter, gathers. */
export class Leaf extends Counted {
  readonly grad: Slot<Value | undefined>;

  /** `like` gives the gradient its dtype, shape and strides. The leaf holds no count on it. */
  constructor(readonly like: Value) {
    super();
    this.grad = new Slot<Value | undefined>(undefined, like.serial);
  }

  get isFrozen(): boolean {
    return this.like.frozenLeaf === this && !this.like.retainsGrad;
  }

  protected free(): void {
    this.grad.content = undefined;
  }
}

/** A storage that a gradient will read, and the version that it must still have. */
interface Saved {
  readonly storage: Storage;
  readonly version: number;
}

/** What the gradient of one input reads, in the terms of `Op.saves`. */
function readFor({ op: { saves }, inputs, outputs }: Node, input: number): Iterable<number> {
  if (saves === "inputs") return inputs.keys();
  return saves === "all" ? [...inputs.keys(), ...outputs.map((_, i) => outputAt(i))] : (saves?.[input] ?? []);
}

/** One recorded op. It holds counts on the saved storages and on its inputs' histories, never on values. */
export class Recording extends Counted {
  /** Later recordings depend only on earlier ones, so this orders the backward pass. */
  readonly serial = nextSerial();
  /** By input index, then the outputs. Undefined once the backward pass has released them. */
  saved: (Saved | undefined)[] | undefined = [];
  /** The results whose gradients `backward` keeps, unless they have since been freed or overwritten. */
  retainers: Set<Value> | undefined;

  constructor(
    readonly node: Node,
    readonly edges: readonly (Edge | undefined)[],
  ) {
    super();
    const { inputs, outputs } = node;
    const saved: (Saved | undefined)[] = [];
    const save = (place: number, value: Value | undefined): void => {
      if (value) saved[place] ??= { storage: value.storage.retain(), version: value.storage.version };
    };
    edges.forEach((edge, input) => {
      if (!edge) return;
      edge.to.retain();
      for (const index of readFor(node, input)) {
        if (index >= 0) save(index, inputs[index]);
        else save(inputs.length + OUTPUT - index, outputs[OUTPUT - index]);
      }
    });
    this.saved = saved;
  }

  /** An op that saved nothing can be differentiated again. */
  releaseSaved(): void {
    if (!this.saved?.length) return;
    for (const saved of this.saved) saved?.storage.release();
    this.saved = undefined;
  }

  protected free(): void {
    this.releaseSaved();
    for (const edge of this.edges) edge?.to.release();
  }
}

function addRetainer(recording: Recording, value: Value): void {
  recording.retainers ??= new Set();
  recording.retainers.add(value);
}

/** Has `backward` give a result its gradient, as it does a leaf. */
export function retainGrad(value: Value): void {
  const to = value.history?.to ?? fail("AUTOGRAD", "retainGrad: the tensor does not require a gradient");
  if (!(to instanceof Recording)) return;
  value.retainsGrad = true;
  addRetainer(to, value);
}

/** Makes `node` the history of its float outputs. */
export function record(node: Node): void {
  const recording = new Recording(
    node,
    node.inputs.map((input) => input?.history),
  );
  node.outputs.forEach((value, output) => {
    if (isFloat(value.dtype)) value.history = { to: recording, output };
    if (value.retainsGrad) addRetainer(recording, value);
  });
  recording.release();
}

export function leafOf(value: Value): Leaf | undefined {
  const to = value.history?.to;
  return to instanceof Leaf ? to : undefined;
}

/** The leaf that holds the gradient of `value`, whether or not that requires one now. */
export function ownLeaf(value: Value): Leaf {
  const leaf = leafOf(value);
  if (leaf) return leaf;
  value.frozenLeaf ??= new Leaf(value);
  return value.frozenLeaf as Leaf;
}

/** A value keeps one leaf through freezing and thawing, and with it its gradient and the plans that use it. */
export function setRequiresGrad(value: Value, requires: boolean): void {
  if (requires === (value.history !== undefined)) return;
  if (!requires && !leafOf(value))
    fail("AUTOGRAD", "requiresGrad: only a leaf can stop requiring a gradient; use detach()");
  if (requires && !isFloat(value.dtype)) fail("DTYPE", `requiresGrad: only floats have gradients, not ${value.dtype}`);
  const leaf = ownLeaf(value);
  if (requires) {
    value.base?.release();
    value.base = undefined;
    value.history = { to: leaf, output: 0 };
    value.frozenLeaf = undefined;
    leaf.release();
  } else {
    value.frozenLeaf = leaf.retain();
    value.history = undefined;
  }
}
