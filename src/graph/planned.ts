// Plans for code that writes to nothing in place, such as an ONNX graph. Such code may read values on the host.

import { releaseAll } from "../core/counted.js";
import { framed } from "../core/frame.js";
import { isContiguous } from "../core/layout.js";
import { mode, type Tracer, withMode, withoutGradients } from "../core/mode.js";
import type { Node } from "../core/op.js";
import { nextSerial } from "../core/serial.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, unownedValue, type Value } from "../core/value.js";
import { clone, contiguous } from "../ops/copy.js";
import { FoldCache } from "./fold-cache.js";
import { Plan, type PlanSummary } from "./plan.js";
import { PlanCache, signatureOf } from "./plan-cache.js";
import { Recorder } from "./recorder.js";

/** Applies ops to its inputs, may pause where no frame is open, and returns values with a count for the caller. */
export type Trace = (inputs: Value[]) => Generator<void, Value[]>;

/** Text comes in many lengths, and a plan is small: its weights and its arena are shared. */
const MOST_PLANS = 64;

/** A trace that grows past this, as an unrolled loop does, runs piece by piece. */
const MOST_PENDING_NODES = 20_000;

class SegmentTracer implements Tracer {
  readonly foldsConstants = true;
  readonly recorder = new Recorder();
  /** False once the trace has depended on data, and so holds for this call alone. */
  isReusable = true;

  constructor(private readonly folds: FoldCache) {}

  record(node: Node): void {
    this.recorder.record(node);
  }

  fold(node: Omit<Node, "outputs">, compute: () => readonly Value[]): readonly Value[] {
    return this.folds.fold(node, compute);
  }

  reveal(_who: string, value: Value): void {
    this.isReusable = false;
    if (value.storage.traced) for (const _pause of this.flush());
  }

  /** Runs the nodes so far. Whatever the traced code still holds becomes real. */
  *flush(): Generator<void, void> {
    const { nodes, traced } = this.recorder;
    this.isReusable = false;
    if (nodes.length === 0) return;
    for (const storage of traced) if (storage.refs > 0) storage.traced = false;
    const plan = new Plan(nodes[0].outputs[0].backend, nodes, { inputs: [], outputs: [] });
    this.recorder.clear();
    try {
      yield* plan.run([]);
    } finally {
      plan.dispose();
    }
  }
}

interface CachedPlan {
  readonly plan: Plan;
  /** Only their dtypes and shapes are of use. */
  readonly outputs: readonly Value[];
  dispose(): void;
}

/** Each value as all of a row-major storage of its own, with a count for the caller. Others than `mayKeep` are copied. */
function separate(values: readonly Value[], mayKeep: (storage: Storage) => boolean): Value[] {
  const storages = new Set<Storage>();
  const separated = (value: Value): Value => {
    const { storage } = value;
    if (!isContiguous(value)) return contiguous(value);
    if (coversStorage(value) && mayKeep(storage) && !storages.has(storage) && storages.add(storage)) return value;
    return clone(value);
  };
  return framed(() => withoutGradients(() => values.map(separated)).map((value) => value.retain()));
}

export class PlannedFunction {
  readonly #plans = new PlanCache<CachedPlan>(MOST_PLANS);
  #folds: FoldCache | undefined;

  constructor(private readonly trace: Trace) {}

  /** The plan of the latest call that had one. */
  get plan(): PlanSummary | undefined {
    return this.#plans.latest?.plan.summary();
  }

  /** Returns new row-major values, with a count for the caller. It yields wherever other work may run. */
  *call(given: readonly Value[]): Generator<void, Value[]> {
    if (mode.tracer || mode.observer) return this.#inline(given);
    const inputs = separate(given, (storage) => !storage.constant);
    try {
      const signature = inputs.map(signatureOf).join();
      const found = this.#plans.find(signature) ?? (yield* this.#capture(signature, inputs));
      return Array.isArray(found) ? found : yield* runPlan(found, inputs);
    } finally {
      releaseAll(inputs);
    }
  }

  dispose(): void {
    this.#plans.clear();
    this.#folds?.clear();
  }

  /** Inside another capture or an export, the ops become part of that. */
  #inline(inputs: readonly Value[]): Value[] {
    const trace = this.trace([...inputs]);
    for (;;) {
      const step = withoutGradients(() => trace.next());
      if (!step.done) continue;
      try {
        return separate(step.value, () => false);
      } finally {
        releaseAll(step.value);
      }
    }
  }

  /** A plan or, where the trace depended on data and so has run, the results. */
  *#capture(signature: string, inputs: Value[]): Generator<void, CachedPlan | Value[]> {
    this.#folds ??= new FoldCache(nextSerial());
    const tracer = new SegmentTracer(this.#folds);
    let outputs: Value[] = [];
    try {
      outputs = yield* traceWith(tracer, this.trace(inputs));
      const { nodes } = tracer.recorder;
      if (!tracer.isReusable || outputs.length === 0) {
        yield* tracer.flush();
        return outputs.splice(0);
      }
      const boundary = { inputs: inputs.map(({ storage }) => storage), outputs: outputs.map(({ storage }) => storage) };
      const plan = new Plan(outputs[0].backend, nodes, boundary);
      return this.#plans.add(signature, { plan, outputs, dispose: () => plan.dispose() });
    } finally {
      releaseAll(outputs);
      tracer.recorder.clear();
    }
  }
}

/** Drives `trace` with the tracer set, but not while it is paused. */
function* traceWith(tracer: SegmentTracer, trace: Generator<void, Value[]>): Generator<void, Value[]> {
  const under = <Result>(active: Tracer, body: () => Result): Result =>
    withMode("tracer", active, () => withoutGradients(body));
  try {
    for (;;) {
      const step = under(tracer, () => trace.next());
      if (step.done) {
        // A result that is a constant is copied on each run, not folded, since the caller may write to it.
        const copier: Tracer = { foldsConstants: false, record: (node) => tracer.record(node), reveal: () => {} };
        try {
          return under(copier, () => separate(step.value, (storage) => storage.traced));
        } finally {
          releaseAll(step.value);
        }
      }
      if (tracer.recorder.nodes.length > MOST_PENDING_NODES) yield* tracer.flush();
      yield;
    }
  } finally {
    trace.return([]);
  }
}

function* runPlan({ plan, outputs }: CachedPlan, inputs: readonly Value[]): Generator<void, Value[]> {
  const results = outputs.map(({ backend, dtype, shape }) => unownedValue(backend, { dtype, shape }));
  try {
    yield* plan.run([...inputs, ...results]);
    return results.splice(0);
  } finally {
    releaseAll(results);
  }
}
