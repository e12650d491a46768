// A plan for a function that writes to nothing in place and needs no gradient, such as a part of an ONNX graph.

import type { Backend } from "../core/backend.js";
import { Counted, releaseAll } from "../core/counted.js";
import { framed } from "../core/frame.js";
import { hasStrides, sameLayout } from "../core/layout.js";
import { withMode, withoutGradients } from "../core/mode.js";
import { sameShape } from "../core/shape.js";
import type { Storage } from "../core/storage.js";
import { unownedValue, Value } from "../core/value.js";
import { isKnown } from "../ops/transfer.js";
import { type BoundPlan, Plan } from "./plan.js";
import { signatureOf } from "./plan-cache.js";
import { Recorder } from "./recorder.js";

/** Ends a trace that wants elements which are not known. `operand` counts the inputs and then the weights, or is -1. */
export class HostRead extends Error {
  constructor(readonly operand: number) {
    super("a trace read a value on the host");
  }
}

class PureRecorder extends Recorder {
  operands: readonly Value[] = [];

  reveal(_who: string, { storage }: Value): void {
    if (storage.traced) throw new HostRead(this.operands.findIndex((operand) => operand.storage === storage));
  }
}

/** What a plan assumes about an input: its layout and, where they are known on the host, its elements. */
export function keyOf(input: Value): string {
  if (!isKnown(input)) return signatureOf(input);
  const elements = Array.from(input.storage.known?.elements ?? [], (x) => (Object.is(x, -0) ? "-0" : x));
  return `${signatureOf(input)} ${input.storage.known?.dtype} ${input.offset} ${elements}`;
}

/** Whether the two have the same `keyOf`. A call that repeats the last one builds no key. */
function isAlike(traced: Value, given: Value): boolean {
  if (traced.dtype !== given.dtype || !sameShape(traced.shape, given.shape)) return false;
  if (!isKnown(traced)) return !isKnown(given) && hasStrides(given, traced.strides);
  if (!sameLayout(traced, given)) return false;
  const [ours, theirs] = [traced.storage.known, given.storage.known];
  if (!ours || ours.dtype !== theirs?.dtype || ours.elements.length !== theirs.elements.length) return false;
  for (let i = 0; i < ours.elements.length; i++) if (!Object.is(ours.elements[i], theirs.elements[i])) return false;
  return true;
}

/** Measured: the nodes, values and steps of a plan take about this much JavaScript heap for each node. */
const HEAP_BYTES_PER_NODE = 2560;

export class PurePlan extends Counted {
  readonly plan: Plan;
  /** Roughly what it holds, in the JavaScript heap and on the device. */
  readonly bytes: number;
  /** Placeholders, and known inputs as they are. */
  readonly #inputs: readonly Value[];
  readonly #results: readonly Value[];
  /** The real values among those two, with a count on each. */
  readonly #held: readonly Value[];

  /** Traces `body` in a frame, on stand-ins for `inputs` and `weights`. An input that is known stands for itself. */
  constructor(
    backend: Backend,
    inputs: readonly Value[],
    weights: readonly Value[],
    body: (operands: readonly Value[]) => readonly Value[],
  ) {
    super();
    const recorder = new PureRecorder();
    this.#inputs = inputs.map((input) => (isKnown(input) ? input : recorder.placeholder(backend, input)));
    const standIns = weights.map((weight) => recorder.weight(weight));
    recorder.operands = [...this.#inputs, ...standIns];
    const given = new Set(recorder.operands.map(({ storage }) => storage));
    const isOutput = (storage: Storage): boolean => storage.traced && !given.has(storage);
    try {
      [this.#results, this.plan, this.#held] = framed(() => {
        const results = withMode("tracer", recorder, () => withoutGradients(() => body(recorder.operands)));
        const boundary = {
          inputs: this.#inputs.map(({ storage }) => storage).filter(({ traced }) => traced),
          outputs: [...new Set(results.map(({ storage }) => storage).filter(isOutput))],
          weights: standIns.map(({ storage }) => storage),
        };
        const plan = new Plan(backend, recorder.nodes, boundary);
        const real = [...this.#inputs, ...results].filter(({ storage }) => !storage.traced);
        return [results, plan, real.map((value) => value.retain())] as const;
      });
    } finally {
      recorder.close();
    }
    const storages = new Set([...this.plan.constants, ...this.#held.map(({ storage }) => storage)]);
    const nodeCount = this.plan.nodes.length + this.plan.hoisted.length;
    this.bytes = (nodeCount + 2) * HEAP_BYTES_PER_NODE;
    for (const { serial, bytes } of storages) if (serial > recorder.start) this.bytes += bytes;
  }

  accepts(inputs: readonly Value[]): boolean {
    for (let i = 0; i < inputs.length; i++) if (!isAlike(this.#inputs[i], inputs[i])) return false;
    return true;
  }

  /** What one run reads and writes: some of `inputs`, and new outputs. The caller gets a count on each. */
  parametersFor(inputs: readonly Value[]): Value[] {
    const parameters: Value[] = [];
    for (let i = 0; i < inputs.length; i++) if (this.#inputs[i].storage.traced) parameters.push(inputs[i].retain());
    for (const { backend, bytes } of this.plan.boundary.outputs) {
      parameters.push(unownedValue(backend, { dtype: "uint8", shape: [bytes] }));
    }
    return parameters;
  }

  /** The function's result at `index` for the run on `parameters`, with a count for the caller. */
  result(index: number, bound: BoundPlan, parameters: readonly Value[]): Value {
    const traced = this.#results[index];
    const buffer = traced.storage.traced ? this.plan.buffers.get(traced.storage) : undefined;
    if (!buffer) return traced.retain();
    const { dtype, shape, strides, offset } = traced;
    if (buffer.role === "weight") return new Value(bound.weights[buffer.number].retain(), dtype, traced);
    const start = parameters[this.plan.parameterIndexOf(buffer)];
    return new Value(start.storage.retain(), dtype, { shape, strides, offset: start.offset + offset });
  }

  protected free(): void {
    this.plan.release();
    releaseAll(this.#held);
  }
}
