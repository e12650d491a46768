// The normalizations that can keep running moments.

import { checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { batchNorm as normalize, instanceNorm as normalizeEach } from "../ops/channel-norm.js";
import { zerosLike } from "../tensor/create.js";
import { scope } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { batched, type Optional } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

/**
 * Normalizes each channel of [N, C, ...] by the running moments. With `training` it uses the batch's own instead, and
 * moves the running ones towards them by `momentum` (0.1), in place.
 */
export function batchNorm(
  input: Tensor,
  runningMean: Optional,
  runningVar: Optional,
  options?: { weight?: Optional; bias?: Optional; training?: boolean; momentum?: number; eps?: number },
): Tensor {
  const known = ["weight", "bias", "training", "momentum", "eps"] as const;
  const { weight, bias, ...settings } = checkOptions("batchNorm", options, known);
  checkFlag("batchNorm", "training", settings.training ?? false);
  const [mean, variance, scale, shift] = [runningMean, runningVar, weight, bias].map((part) => part ?? undefined);
  return call("batchNorm", normalize, input, mean, variance, scale, shift, settings);
}

interface BatchNormOptions extends Placement {
  eps?: number;
  /** The share of each batch in the running moments, by default 0.1. With null, all batches so far count alike. */
  momentum?: number | null;
  /** Whether it has a weight and a bias, as by default. */
  affine?: boolean;
  /** Whether it keeps running moments for evaluation, as by default. */
  trackRunningStats?: boolean;
}

abstract class RunningNorm extends Module {
  weight: Tensor | null;
  bias: Tensor | null;
  runningMean: Tensor | null;
  runningVar: Tensor | null;
  numBatchesTracked: Tensor | null;
  readonly eps: number;
  readonly momentum: number | null;

  /** @internal `usual` is the default of `affine` and `trackRunningStats`. */
  constructor(
    who: string,
    readonly numFeatures: number,
    options: BatchNormOptions | undefined,
    usual: boolean,
  ) {
    super();
    const given = checkOptions(who, options, ["eps", "momentum", "affine", "trackRunningStats", ...PLACEMENT]);
    const { eps = 1e-5, momentum = 0.1, affine = usual, trackRunningStats: tracks = usual } = given;
    const shape = [checkInteger(who, "numFeatures", numFeatures, 1)];
    this.eps = checkNumber(who, "eps", eps, 0);
    this.momentum = momentum === null ? null : checkNumber(who, "momentum", momentum, 0, 1);
    checkFlag(who, "affine", affine);
    checkFlag(who, "trackRunningStats", tracks);
    const make = new Maker(who, given);
    this.weight = affine ? make.filled(shape, 1) : null;
    this.bias = affine ? make.filled(shape, 0) : null;
    this.runningMean = tracks ? make.buffer(shape, 0) : null;
    this.runningVar = tracks ? make.buffer(shape, 1) : null;
    this.numBatchesTracked = tracks ? make.buffer([], 0, "int64") : null;
    this.built(numFeatures, options);
  }
}

abstract class BatchNorm extends RunningNorm {
  readonly #dims: number;

  /** @internal */
  constructor(dims: number, numFeatures: number, options: BatchNormOptions | undefined) {
    super(`BatchNorm${dims}d`, numFeatures, options, true);
    this.#dims = dims;
  }

  override forward(input: Tensor): Tensor {
    this.#checkInput(input);
    const { weight, bias, runningMean, runningVar, numBatchesTracked: count, eps, momentum } = this;
    const options = { weight, bias, eps, training: this.training || !count };
    if (!this.training || !count || !runningMean || !runningVar) {
      return batchNorm(input, runningMean, runningVar, options);
    }
    return scope(() => {
      // The share of a cumulative mean depends on the count, which stays on the device so that a plan follows it.
      const moments = [runningMean, runningVar].map((moment) => (momentum === null ? zerosLike(moment) : moment));
      const output = batchNorm(input, moments[0], moments[1], { ...options, momentum: momentum ?? 1 });
      count.add_(1);
      if (momentum !== null) return output;
      for (const [i, running] of [runningMean, runningVar].entries()) running.add_(moments[i].sub(running).div(count));
      return output;
    });
  }

  #checkInput(input: Tensor): void {
    const who = `BatchNorm${this.#dims}d`;
    const { shape, rank } = unwrap(input, who);
    if ((rank === this.#dims + 2 || (rank === 2 && this.#dims === 1)) && shape[1] === this.numFeatures) return;
    const places = ["] or [N, C, L", ", H, W", ", D, H, W"][this.#dims - 1];
    fail("SHAPE", `${who}: the input must be [N, C${places}] with C = ${this.numFeatures}, not ${formatShape(shape)}`);
  }
}

/** Batch normalization of [N, C] or [N, C, L]. */
export class BatchNorm1d extends BatchNorm {
  constructor(numFeatures: number, options?: BatchNormOptions) {
    super(1, numFeatures, options);
  }
}

/** Batch normalization of [N, C, H, W]. */
export class BatchNorm2d extends BatchNorm {
  constructor(numFeatures: number, options?: BatchNormOptions) {
    super(2, numFeatures, options);
  }
}

/** Batch normalization of [N, C, D, H, W]. */
export class BatchNorm3d extends BatchNorm {
  constructor(numFeatures: number, options?: BatchNormOptions) {
    super(3, numFeatures, options);
  }
}

/**
 * Normalizes each channel of each item of [N, C, ...] by its own moments, and moves any running ones towards their mean,
 * in place. With `useInputStats: false` it normalizes by the running ones.
 */
export function instanceNorm(
  input: Tensor,
  options?: {
    runningMean?: Optional;
    runningVar?: Optional;
    weight?: Optional;
    bias?: Optional;
    useInputStats?: boolean;
    momentum?: number;
    eps?: number;
  },
): Tensor {
  const who = "instanceNorm";
  const tensors = ["runningMean", "runningVar", "weight", "bias"] as const;
  const given = checkOptions(who, options, [...tensors, "useInputStats", "momentum", "eps"]);
  const training = checkFlag(who, "useInputStats", given.useInputStats ?? true);
  const [mean, variance, scale, shift] = tensors.map((name) => given[name] ?? undefined);
  return call(who, normalizeEach, input, mean, variance, scale, shift, {
    training,
    momentum: given.momentum,
    eps: given.eps,
  });
}

interface InstanceNormOptions extends Placement {
  eps?: number;
  /** The share of each batch in the running moments, by default 0.1. */
  momentum?: number;
  /** Gives it a weight and a bias. */
  affine?: boolean;
  /** Keeps running moments, and normalizes by them in evaluation. */
  trackRunningStats?: boolean;
}

abstract class InstanceNorm extends RunningNorm {
  readonly #dims: number;

  /** @internal */
  constructor(dims: number, numFeatures: number, options: InstanceNormOptions | undefined) {
    if (options?.momentum !== undefined) checkNumber(`InstanceNorm${dims}d`, "momentum", options.momentum);
    super(`InstanceNorm${dims}d`, numFeatures, options, false);
    this.#dims = dims;
  }

  override forward(input: Tensor): Tensor {
    const who = `InstanceNorm${this.#dims}d`;
    const { runningMean, runningVar, weight, bias, eps } = this;
    const settings = { training: this.training || !runningMean, momentum: this.momentum as number, eps };
    const run = (x: Value, [mean, variance, scale, shift]: (Value | undefined)[]): Value =>
      batched(who, this.#dims, x, (batch) => {
        if (batch.shape[1] === this.numFeatures) return normalizeEach(batch, mean, variance, scale, shift, settings);
        return fail("SHAPE", `${who}: the input must have ${this.numFeatures} channels, not ${formatShape(x.shape)}`);
      });
    return call(
      who,
      run,
      input,
      [runningMean, runningVar, weight, bias].map((part) => part ?? undefined),
    );
  }
}

/** Instance normalization of [N, C, L] or [C, L]. */
export class InstanceNorm1d extends InstanceNorm {
  constructor(numFeatures: number, options?: InstanceNormOptions) {
    super(1, numFeatures, options);
  }
}

/** Instance normalization of [N, C, H, W] or [C, H, W]. */
export class InstanceNorm2d extends InstanceNorm {
  constructor(numFeatures: number, options?: InstanceNormOptions) {
    super(2, numFeatures, options);
  }
}

/** Instance normalization of [N, C, D, H, W] or [C, D, H, W]. */
export class InstanceNorm3d extends InstanceNorm {
  constructor(numFeatures: number, options?: InstanceNormOptions) {
    super(3, numFeatures, options);
  }
}
