import { checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { Counted, releaseAll } from "../core/counted.js";
import type { Device } from "../core/device.js";
import { describe, fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { isContiguous } from "../core/layout.js";
import { mode, withoutGradients } from "../core/mode.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, Value } from "../core/value.js";
import { type PlanCall, type PlanSummary, summarize } from "../graph/summary.js";
import { clone, contiguous } from "../ops/copy.js";
import { type Tensor, wrap } from "../tensor.js";
import type { Item, Pausing, Planner } from "./operator.js";
import { finishInSlices, finishNow } from "./pacing.js";
import { ModelPlans } from "./planner.js";
import { type GraphProgram, runProgram } from "./program.js";
import type { Segment } from "./segment.js";
import { checkFeeds, type ValueInfo } from "./signature.js";

export interface RunOptions {
  /** Stops the run, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** A model as it was loaded: its signature, its program and that program's constants. */
export class LoadedModel extends Counted {
  readonly plans: ModelPlans;
  /** What the latest run ran. */
  summary: (() => PlanSummary) | undefined;

  constructor(
    readonly backend: Backend,
    readonly inputs: readonly ValueInfo[],
    readonly outputs: readonly ValueInfo[],
    readonly metadata: Readonly<Record<string, string>>,
    private readonly program: GraphProgram,
    private readonly constants: readonly Item[],
  ) {
    super();
    this.plans = new ModelPlans(backend, program);
  }

  /** Applies the model's ops. The caller must release the results. */
  *interpret(inputs: readonly Value[], planner?: Planner): Pausing<Value[]> {
    const results = yield* runProgram(this.program, inputs, planner);
    const other = results.findIndex((result) => !(result instanceof Value));
    if (other < 0) return results as Value[];
    releaseAll(results);
    return fail("UNSUPPORTED", `ONNX: the output ${describe(this.outputs[other].name)} is not a tensor`);
  }

  /** Runs the model's plans. Inside a capture or an export, its ops become part of that instead. */
  *run(inputs: readonly Value[]): Pausing<Value[]> {
    if (mode.tracer) return yield* this.interpret(inputs);
    const calls = new Map<Segment, PlanCall>();
    const results = yield* this.interpret(inputs, this.plans.planner(calls));
    const storagesOf = (values: readonly Value[]): Storage[] => values.map(({ storage }) => storage);
    this.summary = () => summarize([...calls.values()], storagesOf(inputs), storagesOf(results));
    return results;
  }

  /** Gives the caller tensors for `results`, and releases those. */
  named(results: readonly Value[]): Record<string, Tensor> {
    try {
      const tensors = framed(() => withoutGradients(() => results.map((result) => wrap(unshared(result)))));
      return Object.fromEntries(this.outputs.map(({ name }, i) => [name, tensors[i]]));
    } finally {
      releaseAll(results);
    }
  }

  protected free(): void {
    this.plans.dispose();
    releaseAll(this.constants);
  }
}

/** A run that ends only once its device has said that no kernel faulted. */
function* settled(model: LoadedModel, inputs: readonly Value[]): Pausing<Value[]> {
  const results = yield* model.run(inputs);
  try {
    const settling = model.backend.settle(results);
    if (settling) yield settling;
    return results.map((result) => result.retain());
  } finally {
    releaseAll(results);
  }
}

/** `result` as all of a row-major storage that nothing else holds, since the caller may write to it. */
function unshared(result: Value): Value {
  const { storage } = result;
  if (!isContiguous(result)) return contiguous(result);
  const isAlone = result.refs === 1 && storage.refs === 1 && !storage.constant && !result.history;
  return isAlone && coversStorage(result) ? result : clone(result);
}

/** An ONNX model, ready to run. Get one from `loadOnnx`. */
export class OnnxModel {
  readonly inputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The file's `metadata_props`, where exporters put such things as class names. */
  readonly metadata: Readonly<Record<string, string>>;
  readonly device: Device;
  #loaded: LoadedModel | undefined;

  /** @internal */
  constructor(loaded: LoadedModel) {
    this.inputs = loaded.inputs;
    this.outputs = loaded.outputs;
    this.metadata = loaded.metadata;
    this.device = loaded.backend.device;
    this.#loaded = loaded;
  }

  /** What the latest run ran: the branches that it took, and each loop's body once. Undefined before the first. */
  get plan(): PlanSummary | undefined {
    return this.#loaded?.summary?.();
  }

  /** Runs the model on one tensor for each input, and returns a new tensor for each output, by name. */
  runSync(feeds: Readonly<Record<string, Tensor>>): Record<string, Tensor> {
    const loaded = this.#live("runSync");
    const inputs = checkFeeds("runSync", this.inputs, loaded.backend, feeds);
    return loaded.named(withoutGradients(() => finishNow("runSync", loaded.run(inputs))));
  }

  /** The same as `runSync`, but it gives the event loop a turn every few milliseconds. */
  async run(feeds: Readonly<Record<string, Tensor>>, options?: RunOptions): Promise<Record<string, Tensor>> {
    const { signal } = checkOptions("run", options, ["signal"]);
    if (signal !== undefined && !(signal instanceof AbortSignal)) {
      fail("ARGUMENT", `run: signal must be an AbortSignal, not ${describe(signal)}`);
    }
    const loaded = this.#live("run");
    const inputs = checkFeeds("run", this.inputs, loaded.backend, feeds);
    // The caller is free to dispose of the feeds, or of the model, while the run waits.
    const held = [loaded, ...inputs].map((each) => each.retain());
    const versions = inputs.map(({ storage }) => storage.version);
    try {
      const results = await finishInSlices(settled(loaded, inputs), () => {
        signal?.throwIfAborted();
        this.#live("run");
        if (inputs.some(({ storage }, i) => storage.version !== versions[i])) {
          fail("ARGUMENT", "run: a feed was overwritten during the run; await the run first, or feed it a clone()");
        }
      });
      return loaded.named(results);
    } finally {
      for (const each of held) each.release();
    }
  }

  /** Frees the weights and the plans. A run that is under way rejects. */
  dispose(): void {
    this.#loaded?.release();
    this.#loaded = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #live(who: string): LoadedModel {
    if (this.#loaded?.backend.disposed) fail("DISPOSED", `${who}: the model's device was disposed`);
    return this.#loaded ?? fail("DISPOSED", `${who}: the model was disposed`);
  }
}
