import type { LanewiseError } from "./errors.js";
import type { HostTensor } from "./host-array.js";
import type { Layout } from "./layout.js";
import type { Spec, Value } from "./value.js";

/** An op's tensor arguments. An optional one that is absent is `undefined`. */
export type Inputs = readonly (Value | undefined)[];

/** In `Op.saves`, the first output. */
export const OUTPUT = -1;

/** In `Op.saves`, any output. */
export function outputAt(index: number): number {
  return OUTPUT - index;
}

/** What a gradient rule gets. Only what `Op.saves` names can be read; the other values give just shape and dtype. */
export interface Backward<In extends Inputs, Attrs> {
  /** The gradient of the first output; zeros if only other outputs have one. */
  readonly grad: Value;
  readonly grads: readonly (Value | undefined)[];
  readonly inputs: In;
  readonly output: Value;
  readonly outputs: readonly Value[];
  readonly attrs: Attrs;
  /** Which inputs want a gradient. */
  readonly needs: readonly boolean[];
}

/**
 * One input's gradient, or a function that computes it and is called only if it is wanted. It may have the broadcast
 * shape and any float dtype: the engine sums and casts it.
 */
export type Gradient = Value | (() => Value) | undefined;

type OnHost<In extends Inputs> = {
  readonly [I in keyof In]: undefined extends In[I] ? HostTensor | undefined : HostTensor;
};

/**
 * The one definition of an op, which serves eager calls, autograd, plans and ONNX alike.
 * It runs by the first of these that applies: `view`, the device (by a kernel or by `host`, as it decides), `expand`.
 */
export interface Op<In extends Inputs = Inputs, Attrs = unknown> {
  readonly name: string;

  /** Checks the arguments and describes the results. It reads no element. */
  infer(inputs: In, attrs: Attrs): Spec | readonly Spec[];

  /** For a view: each result's window on the storage of the first input. */
  view?(input: Value, attrs: Attrs): Layout | readonly Layout[];

  /** The same results from simpler ops: the fallback where there is no kernel, and the gradient where there is no rule. */
  expand?(inputs: In, attrs: Attrs): Value | readonly Value[];

  /** For a rare op: JavaScript that fills `outputs`, which start as zeros, from row-major inputs. */
  host?(inputs: OnHost<In>, outputs: readonly HostTensor[], attrs: Attrs): void;

  /** `host` gets views of the device's stored elements, for the call only, and not copies. Outputs are not zeroed. */
  readonly borrowsMemory?: boolean;

  /** For each input, what its gradient reads and no more: indices of inputs, `OUTPUT` or `outputAt`. */
  readonly saves?: readonly (readonly number[])[] | "inputs" | "all";

  /** Without it, and without `expand`, the results do not require gradients. */
  gradient?(backward: Backward<In, Attrs>): readonly Gradient[];

  /** Each result element depends only on the elements at the same place in the broadcast inputs. */
  readonly elementwise?: boolean;

  /** It factorizes or solves each matrix of a batch, by the routine that has its name. See ops/linalg/routine.ts. */
  readonly matrixRoutine?: boolean;

  /** Floating-point operations, for profiles. By default one for each result element. */
  flops?(inputs: In, outputs: readonly Value[], attrs: Attrs): number;

  /** Words the two numbers of a kernel's `reportFault`. By default they are an index out of range and the size. */
  fault?(value: number, limit: number): LanewiseError;
}

/** One use of an op. An output that existed before, and may be an input too, is written in place. */
export interface Node<In extends Inputs = Inputs, Attrs = unknown> {
  readonly op: Op<In, Attrs>;
  readonly inputs: In;
  readonly attrs: Attrs;
  readonly outputs: readonly Value[];
  /** Where it came from, as in `node "/fc/Gemm"`, for errors and profiles. */
  readonly place?: string;
}

/** A node before it has results. */
export type Use = Omit<Node, "outputs">;

/** Whether `node` uses `op`, narrowing its types if so. */
export function isNodeOf<In extends Inputs, Attrs>(node: Node | undefined, op: Op<In, Attrs>): node is Node<In, Attrs> {
  return node?.op === op;
}
