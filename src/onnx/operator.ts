// What an ONNX operator is here: a function over src/ops, made once for each node. Operators have no kernels and no
// shape rules of their own, and the differences between opsets end in them.

import type { Backend } from "../core/backend.js";
import { Counted } from "../core/counted.js";
import type { DType } from "../core/dtype.js";
import { nextSerial } from "../core/serial.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import type { Attributes } from "./attributes.js";
import type { TensorProto } from "./format/proto.js";
import type { GraphProgram } from "./program.js";
import type { OnnxMap } from "./signature.js";

/** ONNX's list of tensors. It holds a count on each. */
export class Sequence extends Counted {
  readonly serial = nextSerial();

  constructor(readonly items: readonly Value[]) {
    super();
    for (const item of items) item.retain();
  }

  protected free(): void {
    for (const item of this.items) item.release();
  }
}

/** What JavaScript holds, and no device. It is never changed, and the garbage collector frees it. */
abstract class HostItem extends Counted {
  readonly serial = nextSerial();

  protected free(): void {}
}

/** A tensor of strings, in row-major order. */
export class Strings extends HostItem {
  constructor(
    readonly shape: Shape,
    readonly elements: readonly string[],
  ) {
    super();
  }
}

/** A map, or a sequence of them. */
export class Maps extends HostItem {
  constructor(
    /** That of the values. */
    readonly dtype: DType | "string",
    readonly content: OnnxMap | OnnxMap[],
  ) {
    super();
  }
}

/** What flows along an edge of a graph. `undefined` is an input that is left out, or an empty optional. */
export type Item = Value | Sequence | Strings | Maps | undefined;

/** Work that may pause, so that `run` can yield to the event loop or wait for a promise. No frame may be open then. */
export type Pausing<Result> = Generator<Promise<unknown> | undefined, Result, void>;

/** Runs graphs as plans, for one run of a model. */
export interface Planner {
  /** Runs the instructions from `first` to some later one, whose index it returns. */
  runSegment(program: GraphProgram, first: number, slots: Item[]): Pausing<number>;
}

/** What a node passes on to the graphs inside it. */
export interface Surroundings {
  /** What those read from the graphs around them. */
  readonly captured: readonly Item[];
  readonly planner: Planner | undefined;
}

/** A node with graphs inside. It borrows its inputs, and the caller must release the results. */
export type Flow = (inputs: Item[], around: Surroundings) => Pausing<Item[]>;

/** A graph inside a node. */
export interface Subgraph {
  readonly inputCount: number;
  /** Whether it uses an input at all. */
  reads(input: number): boolean;
  /** The declared dtype and shape of each output, where there is one. Unknown sizes are 0. */
  readonly emptyOutputs: readonly (Pick<Value, "dtype" | "shape"> | undefined)[];
  /** Borrows its inputs. The caller must release the results. */
  run(inputs: readonly Item[], around: Surroundings): Pausing<Item[]>;
}

/** What an operator knows of its node when the model loads. */
export interface OnnxNode {
  readonly opType: string;
  /** The version of the operator set of its domain. */
  readonly opset: number;
  readonly attributes: Attributes;
  readonly backend: Backend;
  readonly inputCount: number;
  readonly outputCount: number;
  hasInput(index: number): boolean;
  /** For messages. It is "" for an input that is left out. */
  inputName(index: number): string;
  /** Whether the node names this output. An optional one that it does not may be left undefined. */
  hasOutput(index: number): boolean;
  /**
   * An input that is known at load. It is only lent, unless passed to `hold`. The node then shares plans only with
   * nodes that have the same constant there.
   */
  constant(index: number): Value | undefined;
  /** The same, for an operator that keeps its own form of a weight: its function then gets undefined for that input. */
  take(index: number): Value | undefined;
  /** Shows `check` an input that is known at load, only to refuse it. False if it is not known. */
  inspect(index: number, check: (constant: Value) => void): boolean;
  /** Makes a value that was computed at load a constant that lives as long as the model. */
  hold(value: Value): Value;
  /** The elements of a tensor attribute. They are only lent, unless passed to `hold`. */
  load(tensor: TensorProto): Value;
  subgraph(attribute: string): Subgraph;
}

/** Runs in a frame. Inputs past the `least` that its operator needs may be undefined, as may unnamed outputs. */
export type Evaluate = (inputs: Value[]) => Value | readonly Item[];

interface OperatorBase {
  /** How many inputs it must have, and may have. */
  readonly inputs: readonly [least: number, most: number];
  /** Its results differ from run to run, so they are never computed at load. */
  readonly random?: boolean;
  /** An operator on tensors that gets strings as they are, and not their codes. */
  readonly readsStrings?: boolean;
}

export type Operator = OperatorBase &
  (
    | { readonly kind: "tensors"; prepare(node: OnnxNode): Evaluate }
    | { readonly kind: "items"; prepare(node: OnnxNode): (inputs: Item[]) => readonly Item[] }
    | { readonly kind: "flow"; prepare(node: OnnxNode): Flow }
  );

/** Operators by name. One outside the standard domain has that as a prefix: "com.microsoft.Attention". */
export type OperatorTable = Readonly<Record<string, Operator>>;

/** An exact number of inputs, or the least and the most. */
type Arity = number | readonly [least: number, most: number];

export const VARIADIC: Arity = [1, Infinity];

/** An operator on tensors. `prepare` runs in a frame, once, at load, and must read every attribute that it allows. */
export function operator(inputs: Arity, prepare: (node: OnnxNode) => Evaluate): Operator {
  return { kind: "tensors", inputs: typeof inputs === "number" ? [inputs, inputs] : inputs, prepare };
}

/** An operator with no attributes, whose inputs are the arguments of `op`. */
export function direct(inputs: number, op: (...inputs: Value[]) => Value): Operator {
  return operator(inputs, () => (values) => op(...values));
}
