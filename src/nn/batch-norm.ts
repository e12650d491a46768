import { checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import { batchNorm as normalize } from "../ops/channel-norm.js";
import { zerosLike } from "../tensor/create.js";
import { scope } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import type { Optional } from "./arguments.js";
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

abstract class BatchNorm extends Module {
  weight: Tensor | null;
  bias: Tensor | null;
  runningMean: Tensor | null;
  runningVar: Tensor | null;
  numBatchesTracked: Tensor | null;
  readonly eps: number;
  readonly momentum: number | null;
  readonly #dims: number;

  /** @internal */
  constructor(
    dims: number,
    readonly numFeatures: number,
    options: BatchNormOptions | undefined,
  ) {
    super();
    const who = `BatchNorm${dims}d`;
    const given = checkOptions(who, options, ["eps", "momentum", "affine", "trackRunningStats", ...PLACEMENT]);
    const { eps = 1e-5, momentum = 0.1, affine = true, trackRunningStats: tracks = true } = given;
    const shape = [checkInteger(who, "numFeatures", numFeatures, 1)];
    this.#dims = dims;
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
