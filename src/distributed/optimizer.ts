import { checkChoice, checkInteger, checkNumber, checkOptions, isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { ownLeaf } from "../core/history.js";
import { Slot } from "../core/slot.js";
import type { Spec, Value } from "../core/value.js";
import { checkEntry, overwriteAll, refuseCapture } from "../nn/state.js";
import { add, remainder } from "../ops/arithmetic.js";
import { assign } from "../ops/assign.js";
import { eq, where } from "../ops/compare.js";
import { full } from "../ops/copy.js";
import { Optimizer, type OptimizerState } from "../optim/optimizer.js";
import { keep } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { inBuckets, pack, unpack } from "./buckets.js";
import type { Occasion } from "./collectives.js";
import { checkGroup, type ProcessGroup, unrecorded } from "./group.js";
import { averageLargest } from "./sparse.js";
import { comparePlans, failOutOfStep } from "./world.js";

export interface DistributedOptions {
  /** Neighbouring gradients share a message up to this many bytes. 1 MiB, by default; with 0 each has its own. */
  bucketBytes?: number;
  /** Sends 16-bit floats. Sums are still taken in float32. */
  wireDtype?: "float16" | "bfloat16";
  /** Sends only this share of each bucket, the largest in magnitude, and adds the rest to the next step's gradients. */
  topK?: number;
  /** Above 1, each rank steps on its own gradients, and the weights are averaged once in so many steps. */
  localSteps?: number;
}

/** The wrapped optimizer's state, with the wrapper's own beside it. */
export interface DistributedState extends OptimizerState {
  /** `steps` under `localSteps`, and `remainder.N` for each parameter under `topK`. */
  distributed?: Record<string, Tensor>;
}

/** A tensor that belongs to the parameter at `index`. */
interface Entry {
  readonly index: number;
  readonly value: Value;
}

const WHO = "DistributedOptimizer";
const DEFAULT_BUCKET_BYTES = 2 ** 20;

/** Makes any optimizer data-parallel: the ranks start from rank 0's weights, and step on their average gradient. */
export class DistributedOptimizer<Wrapped extends Optimizer = Optimizer> {
  /** The optimizer that it wraps, which is the one to give to a schedule. */
  readonly optimizer: Wrapped;
  readonly #group: ProcessGroup;
  readonly #options: DistributedOptions;
  readonly #parameters: readonly Tensor[];
  readonly #state: Record<string, Tensor> = {};
  readonly #isSynchronized = new Slot(false);

  constructor(optimizer: Wrapped, group: ProcessGroup, options?: DistributedOptions) {
    refuseCapture(WHO);
    if (!(optimizer instanceof Optimizer))
      fail("ARGUMENT", `${WHO}: expected an optimizer, not ${describe(optimizer)}`);
    this.optimizer = optimizer;
    this.#group = checkGroup(WHO, group);
    this.#options = checkSettings(options);
    this.#parameters = parametersOf(optimizer);
    this.#compareModels();
    group.broadcast(this.#parameters);

    const { topK, localSteps } = this.#options;
    const weights = this.#weights();
    const zeros = ({ backend }: Value, spec: Spec): Tensor =>
      keep(call("DistributedOptimizer", () => full(backend, spec, 0)));
    if (localSteps !== 1) this.#state.steps = zeros(weights[0].value, { dtype: "int64", shape: [] });
    for (const { index, value } of topK === undefined ? [] : weights) {
      this.#state[`remainder.${index}`] = zeros(value, { dtype: value.dtype, shape: value.shape });
    }
  }

  /** The wrapped optimizer's learning rate. */
  get lr(): number {
    return this.optimizer.lr;
  }

  set lr(lr: number) {
    this.optimizer.lr = lr;
  }

  /** Frees every parameter's gradient, and sets it to null. */
  zeroGrad(): void {
    this.optimizer.zeroGrad();
    this.#isSynchronized.set(false);
  }

  /** Averages the gradients now, and not in `step`, so that they can be clipped first. */
  synchronize(): void {
    if (parametersOf(this.optimizer).length !== this.#parameters.length) {
      fail("ARGUMENT", `${WHO}: the optimizer has gained parameters; wrap it again`);
    }
    this.#isSynchronized.set(true);
    if (this.#options.localSteps !== 1) return;
    const gradients = this.#weights().flatMap(({ index, value: weight }) => {
      const value = ownLeaf(weight).grad.get();
      return value ? [{ index, value }] : [];
    });
    if (this.#options.topK === undefined) this.#average("gradients", gradients);
    else this.#averageLargest(gradients, this.#options.topK);
  }

  /** Averages the gradients over the ranks, and updates the parameters. */
  step(): void {
    if (!this.#isSynchronized.get()) this.synchronize();
    this.#isSynchronized.set(false);
    this.optimizer.step();
    const { localSteps = 1 } = this.#options;
    if (localSteps === 1) return;
    // The count is a tensor, so that one compiled step serves for both kinds of step.
    unrecorded(() => {
      const steps = unwrap(this.#state.steps, WHO);
      assign(steps, remainder(add(steps, 1), localSteps));
      this.#average("weights", this.#weights(), eq(steps, 0));
    });
  }

  /**
   * Averages what the ranks hold apart: the weights under `localSteps`, and the remainders under `topK`. Call it before
   * you evaluate or export a model that trains with `localSteps`. `saveCheckpoint` calls it.
   */
  consolidate(): void {
    if (this.#options.localSteps !== 1) this.#average("weights", this.#weights());
    if (this.#options.topK !== undefined) this.#average("remainders", this.#remaindersOf(this.#weights()));
  }

  /** This rank's state. The tensors are lent. */
  stateDict(): DistributedState {
    return { ...this.optimizer.stateDict(), distributed: { ...this.#state } };
  }

  /** Copies a state in, which may be that of a plain optimizer, or of a wrapper with other options. */
  loadStateDict(saved: DistributedState): void {
    const who = `${WHO}.loadStateDict`;
    const own = isPlainObject(saved?.distributed) ? saved.distributed : {};
    const pairs = Object.entries(this.#state).map(([key, tensor]) => {
      const source = own[key] === undefined ? 0 : checkEntry(who, key, own[key], tensor.shape);
      return [unwrap(tensor, who), source] as const;
    });
    this.optimizer.loadStateDict(saved);
    overwriteAll(pairs);
  }

  /** Frees its state and that of the optimizer that it wraps. */
  dispose(): void {
    for (const tensor of Object.values(this.#state)) tensor.dispose();
    this.optimizer.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #weights(): Entry[] {
    return this.#parameters.map((parameter, index) => ({ index, value: unwrap(parameter, WHO) }));
  }

  #remaindersOf(entries: readonly Entry[]): Entry[] {
    return entries.map(({ index }) => ({ index, value: unwrap(this.#state[`remainder.${index}`], WHO) }));
  }

  /** One rank has nothing to send, and so loses nothing to compression. */
  #forEachBucket(what: string, entries: readonly Entry[], send: (bucket: Entry[], doing: string) => void): void {
    if (this.#group.size === 1) return;
    for (const bucket of inBuckets(entries, this.#options.bucketBytes ?? DEFAULT_BUCKET_BYTES)) {
      const doing = `averaging the ${what} of parameters ${bucket.map(({ index }) => index).join(", ")}`;
      unrecorded(() => send(bucket, doing));
    }
  }

  #average(what: string, entries: readonly Entry[], when?: Occasion["when"]): void {
    this.#forEachBucket(what, entries, (bucket, doing) => {
      const row = pack(valuesOf(bucket));
      const average = this.#group.channel.allReduce(row, "avg", { doing, when }, this.#options.wireDtype);
      overwrite(bucket, when ? where(when, average, row) : average);
    });
  }

  #averageLargest(gradients: readonly Entry[], share: number): void {
    this.#forEachBucket("largest gradients", gradients, (bucket, doing) => {
      const remainders = this.#remaindersOf(bucket);
      const row = add(pack(valuesOf(bucket)), pack(valuesOf(remainders)));
      const wire = this.#options.wireDtype ?? row.dtype;
      const [average, heldBack] = averageLargest(this.#group.channel, row, share, { doing }, wire);
      overwrite(bucket, average);
      overwrite(remainders, heldBack);
    });
  }

  #compareModels(): void {
    const lines = [
      `making a ${WHO}`,
      `${this.optimizer.constructor.name} with ${JSON.stringify(this.#options)}`,
      ...this.#weights().map(({ index, value }) => `${value} as parameter ${index}`),
    ];
    const plans = comparePlans(this.#group.channel.world, lines.join("\n"));
    if (!plans) return;
    const rank = plans.findIndex((plan) => plan !== plans[0]);
    const [first, other] = [plans[0], plans[rank]].map((plan) => [...plan.split("\n"), "no further parameter"]);
    const line = first.findIndex((text, i) => text !== other[i]);
    if (line === 0) failOutOfStep(plans);
    const difference = `rank 0 has ${first[line]}, but rank ${rank} has ${other[line]}`;
    fail("SHAPE", `${WHO}: ${difference}; build the same model and optimizer on every rank`);
  }
}

function parametersOf(optimizer: Optimizer): Tensor[] {
  return optimizer.paramGroups.flatMap(({ params }) => params);
}

function valuesOf(entries: readonly Entry[]): Value[] {
  return entries.map(({ value }) => value);
}

function overwrite(bucket: readonly Entry[], row: Value): void {
  for (const [i, part] of unpack(row, valuesOf(bucket)).entries()) assign(bucket[i].value, part);
}

function checkSettings(options: DistributedOptions | undefined): DistributedOptions {
  const known = ["bucketBytes", "wireDtype", "topK", "localSteps"] as const;
  const { bucketBytes, wireDtype, topK, localSteps = 1 } = checkOptions(WHO, options, known);
  if (bucketBytes !== undefined) checkInteger(WHO, "bucketBytes", bucketBytes, 0);
  if (wireDtype !== undefined) checkChoice(WHO, "wireDtype", wireDtype, ["float16", "bfloat16"]);
  if (topK !== undefined && checkNumber(WHO, "topK", topK, 0, 1) === 0)
    fail("ARGUMENT", `${WHO}: topK must be above 0`);
  if (checkInteger(WHO, "localSteps", localSteps, 1) > 1 && topK !== undefined) {
    fail("ARGUMENT", `${WHO}: topK thins gradients, and with localSteps none are sent; choose one of them`);
  }
  return { bucketBytes, wireDtype, topK, localSteps };
}
