// The optimizers, with PyTorch's options, defaults and state keys. Their arithmetic is in assembly/optimizer.ts.

import { checkNumber } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { Algorithm, CommonOptions } from "./group.js";
import { Optimizer, type Params } from "./optimizer.js";

/** The options of {@link SGD}. */
export interface SGDOptions extends CommonOptions {
  momentum: number;
  /** The share of each gradient that is left out of the momentum. */
  dampening: number;
  nesterov: boolean;
}

const SGD_ALGORITHM: Algorithm<SGDOptions> = {
  name: "SGD",
  rule: "sgd",
  defaults: { lr: 1e-3, momentum: 0, dampening: 0, weightDecay: 0, nesterov: false, maximize: false },
  check(who, { nesterov, momentum, dampening }) {
    if (nesterov && (momentum === 0 || dampening !== 0))
      fail("ARGUMENT", `${who}: nesterov needs a momentum and no dampening`);
  },
  hyperparameters: (options) => options,
  stateKeys: ({ momentum }) => (momentum === 0 ? [] : ["step", "momentum_buffer"]),
};

/** Stochastic gradient descent, with or without momentum. */
export class SGD extends Optimizer<SGDOptions> {
  constructor(params: Params<SGDOptions>, options?: Partial<SGDOptions>) {
    super(SGD_ALGORITHM, params, options);
  }
}

/** The options of {@link Adagrad}. */
export interface AdagradOptions extends CommonOptions {
  lrDecay: number;
  initialAccumulatorValue: number;
  eps: number;
}

const ADAGRAD_ALGORITHM: Algorithm<AdagradOptions> = {
  name: "Adagrad",
  rule: "adagrad",
  defaults: { lr: 1e-2, lrDecay: 0, weightDecay: 0, initialAccumulatorValue: 0, eps: 1e-10, maximize: false },
  hyperparameters: (options) => options,
  stateKeys: () => ["step", undefined, "sum"],
  initialSquares: (options) => options.initialAccumulatorValue,
};

/** Divides each gradient by the root of the sum of its squares so far. */
export class Adagrad extends Optimizer<AdagradOptions> {
  constructor(params: Params<AdagradOptions>, options?: Partial<AdagradOptions>) {
    super(ADAGRAD_ALGORITHM, params, options);
  }
}

/** The options of {@link RMSprop}. */
export interface RMSpropOptions extends CommonOptions {
  /** How much of the mean square is kept at each step. */
  alpha: number;
  eps: number;
  momentum: number;
  /** Divides by the gradient's deviation instead. */
  centered: boolean;
}

const RMSPROP_ALGORITHM: Algorithm<RMSpropOptions> = {
  name: "RMSprop",
  rule: "rmsprop",
  defaults: { lr: 1e-2, alpha: 0.99, eps: 1e-8, weightDecay: 0, momentum: 0, centered: false, maximize: false },
  check: (who, { alpha }) => checkNumber(who, "alpha", alpha, 0, 1),
  hyperparameters: (options) => ({ ...options, smoothing: options.alpha }),
  stateKeys: ({ momentum, centered }) => [
    "step",
    momentum === 0 ? undefined : "momentum_buffer",
    "square_avg",
    centered ? "grad_avg" : undefined,
  ],
};

/** Divides each gradient by the root of a moving mean of its squares. */
export class RMSprop extends Optimizer<RMSpropOptions> {
  constructor(params: Params<RMSpropOptions>, options?: Partial<RMSpropOptions>) {
    super(RMSPROP_ALGORITHM, params, options);
  }
}

/** The options of {@link Adam} and {@link AdamW}. */
export interface AdamOptions extends CommonOptions {
  /** How much of the mean gradient, and of the mean square, is kept at each step. */
  betas: readonly [number, number];
  eps: number;
  /** Divides by the greatest mean square so far. */
  amsgrad: boolean;
  /** Shrinks the weights themselves, as AdamW does, instead of adding to their gradients. */
  decoupledWeightDecay: boolean;
}

function adamAlgorithm(name: string, weightDecay: number, decoupledWeightDecay: boolean): Algorithm<AdamOptions> {
  return {
    name,
    rule: "adam",
    defaults: {
      lr: 1e-3,
      betas: [0.9, 0.999],
      eps: 1e-8,
      weightDecay,
      amsgrad: false,
      maximize: false,
      decoupledWeightDecay,
    },
    check(who, { betas }) {
      if (Math.max(...betas) >= 1) fail("ARGUMENT", `${who}: betas must be below 1, not ${describe(betas)}`);
    },
    hyperparameters: (options) => ({ ...options, momentum: options.betas[0], smoothing: options.betas[1] }),
    stateKeys: ({ amsgrad }) => ["step", "exp_avg", "exp_avg_sq", amsgrad ? "max_exp_avg_sq" : undefined],
  };
}

/** Steps by a moving mean of the gradient, divided by the root of a moving mean of its squares. */
export class Adam extends Optimizer<AdamOptions> {
  constructor(params: Params<AdamOptions>, options?: Partial<AdamOptions>) {
    super(adamAlgorithm("Adam", 0, false), params, options);
  }
}

/** Adam with decoupled weight decay, by default 0.01. */
export class AdamW extends Optimizer<AdamOptions> {
  constructor(params: Params<AdamOptions>, options?: Partial<AdamOptions>) {
    super(adamAlgorithm("AdamW", 1e-2, true), params, options);
  }
}
