import { checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { Counted, releaseAll } from "../core/counted.js";
import type { Device } from "../core/device.js";
import { attribute, describe, fail } from "../core/errors.js";
import { closeFrame, framed, openFrame } from "../core/frame.js";
import { isContiguous } from "../core/layout.js";
import { mode, withoutGradients } from "../core/mode.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, Value } from "../core/value.js";
import { type PlanCall, type PlanSummary, summarize } from "../graph/summary.js";
import { clone, contiguous } from "../ops/copy.js";
import { type Tensor, wrap } from "../tensor.js";
import { checkFeeds, valuesOf } from "./feeds.js";
import { type Item, type Pausing, type Planner, Sequence, Strings } from "./operator.js";
import type { Overrides } from "./overrides.js";
import { finishInSlices, finishNow } from "./pacing.js";
import { ModelPlans } from "./planner.js";
import { type GraphProgram, runProgram } from "./program.js";
import type { Segment } from "./segment.js";
import type { OnnxFeed, OnnxResult, ValueInfo } from "./signature.js";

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
  interpret(inputs: readonly Item[], planner?: Planner): Pausing<Item[]> {
    return runProgram(this.program, inputs, planner);
  }

  /** Runs the model's plans. Inside a capture or an export, its ops become part of that instead. */
  *run(inputs: readonly Item[]): Pausing<Item[]> {
    if (mode.tracer) return yield* this.interpret(inputs);
    const calls = new Map<Segment, PlanCall>();
    const results = yield* this.interpret(inputs, this.plans.planner(calls));
    const storagesOf = (items: readonly Item[]): Storage[] => items.flatMap(valuesOf).map(({ storage }) => storage);
    this.summary = () => summarize([...calls.values()], storagesOf(inputs), storagesOf(results));
    return results;
  }

  /** The items of `feeds`, in order. The caller must release them. */
  fed(who: string, feeds: unknown): Item[] {
    const mark = openFrame();
    try {
      return checkFeeds(who, this.inputs, this.backend, feeds).map((item) => item?.retain());
    } finally {
      closeFrame(mark);
    }
  }

  /** Gives the caller `results` by name, and releases those. */
  named(results: readonly Item[]): Record<string, OnnxResult> {
    try {
      const given = framed(() => withoutGradients(() => results.map(resultOf)));
      return Object.fromEntries(this.outputs.map(({ name }, i) => [name, given[i]]));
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
function* settled(model: LoadedModel, inputs: readonly Item[]): Pausing<Item[]> {
  const results = yield* model.run(inputs);
  try {
    const settling = model.backend.settle(results.flatMap(valuesOf));
    if (settling) yield settling;
    return results.map((result) => result?.retain());
  } finally {
    releaseAll(results);
  }
}

function resultOf(item: Item): OnnxResult {
  if (item instanceof Value) return wrap(unshared(item));
  // A sequence may be a constant or a feed, whose count on its tensors looks like the only one.
  if (item instanceof Sequence) return item.items.map((value) => wrap(contiguous(clone(value))));
  if (item instanceof Strings) return { dtype: "string", shape: [...item.shape], data: [...item.elements] };
  return item?.content;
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
  /** The inputs that have a default in the file. They may be fed too, and are not among `inputs`. */
  readonly overridableInputs: readonly ValueInfo[];
  readonly outputs: readonly ValueInfo[];
  /** The file's `metadata_props`, where exporters put such things as class names. */
  readonly metadata: Readonly<Record<string, string>>;
  readonly device: Device;
  #loaded: LoadedModel | undefined;
  #overrides: Overrides | undefined;
  /** What ran last: `#loaded`, or the form of it that takes some overrides. */
  #latest: LoadedModel | undefined;

  /** @internal */
  constructor(loaded: LoadedModel, overrides?: Overrides) {
    this.inputs = loaded.inputs;
    this.overridableInputs = overrides?.inputs ?? Object.freeze([]);
    this.outputs = loaded.outputs;
    this.metadata = loaded.metadata;
    this.device = loaded.backend.device;
    this.#loaded = loaded;
    this.#overrides = overrides;
  }

  /** What the latest run ran: the branches that it took, and each loop's body once. Undefined before the first. */
  get plan(): PlanSummary | undefined {
    return this.#latest?.summary?.();
  }

  /** Runs a model that may take or give strings, sequences, maps or optionals. `Results` says what it gives. */
  runSync<Results extends { [Name in keyof Results]: OnnxResult } = Record<string, Tensor>>(
    feeds: Readonly<Record<string, OnnxFeed>>,
  ): NoInfer<Results>;
  /** Runs the model on one tensor for each input, and returns a new tensor for each output, by name. */
  runSync(feeds: Readonly<Record<string, Tensor>>): Record<string, Tensor>;
  runSync(feeds: unknown): Record<string, OnnxResult> {
    const loaded = this.#modelFor("runSync", feeds);
    const inputs = loaded.fed("runSync", feeds);
    try {
      return loaded.named(withoutGradients(() => finishNow("runSync", loaded.run(inputs))));
    } catch (error) {
      throw attribute(error, "runSync");
    } finally {
      releaseAll(inputs);
    }
  }

  /** Runs a model that may take or give strings, sequences, maps or optionals. `Results` says what it gives. */
  run<Results extends { [Name in keyof Results]: OnnxResult } = Record<string, Tensor>>(
    feeds: Readonly<Record<string, OnnxFeed>>,
    options?: RunOptions,
  ): Promise<NoInfer<Results>>;
  /** The same as `runSync`, but it gives the event loop a turn every few milliseconds. */
  run(feeds: Readonly<Record<string, Tensor>>, options?: RunOptions): Promise<Record<string, Tensor>>;
  async run(feeds: unknown, options?: RunOptions): Promise<Record<string, OnnxResult>> {
    const { signal } = checkOptions("run", options, ["signal"]);
    if (signal !== undefined && !(signal instanceof AbortSignal)) {
      fail("ARGUMENT", `run: signal must be an AbortSignal, not ${describe(signal)}`);
    }
    const loaded = this.#modelFor("run", feeds);
    const inputs = loaded.fed("run", feeds);
    // The caller is free to dispose of the feeds, or of the model, while the run waits.
    const held = [loaded.retain(), ...inputs];
    const tensors = inputs.flatMap(valuesOf);
    const versions = tensors.map(({ storage }) => storage.version);
    try {
      const results = await finishInSlices(settled(loaded, inputs), () => {
        signal?.throwIfAborted();
        this.#live("run");
        if (tensors.some(({ storage }, i) => storage.version !== versions[i])) {
          fail("ARGUMENT", "run: a feed was overwritten during the run; await the run first, or feed it a clone()");
        }
      });
      return loaded.named(results);
    } catch (error) {
      throw attribute(error, "run");
    } finally {
      releaseAll(held);
    }
  }

  /** Frees the weights and the plans. A run that is under way rejects. */
  dispose(): void {
    this.#loaded?.release();
    this.#overrides?.release();
    this.#loaded = this.#overrides = this.#latest = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #modelFor(who: string, feeds: unknown): LoadedModel {
    const loaded = this.#live(who);
    this.#latest = this.#overrides?.modelFor(feeds) ?? loaded;
    return this.#latest;
  }

  #live(who: string): LoadedModel {
    if (this.#loaded?.backend.disposed) fail("DISPOSED", `${who}: the model's device was disposed`);
    return this.#loaded ?? fail("DISPOSED", `${who}: the model was disposed`);
  }
}
