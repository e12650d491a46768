// Losses, each as a function and as a module that remembers its options.

import { checkOptions } from "../core/arguments.js";
import type { Value } from "../core/value.js";
import type {
  CrossEntropySettings,
  KlSettings,
  LogitSettings,
  MarginSettings,
  NllSettings,
  Reduced,
  Weighted,
} from "../ops/loss.js";
import * as ops from "../ops/loss.js";
import { call, type Tensor } from "../tensor.js";
import { Module } from "./module.js";
import { buffer } from "./parameter.js";

type Pair = [input: Tensor, target: Tensor];
type Triple = [input1: Tensor, input2: Tensor, target: Tensor];

/** Each loss's op, and its options besides `reduction`. */
const LOSSES = {
  crossEntropy: { op: ops.crossEntropy, options: ["weight", "ignoreIndex", "labelSmoothing"] },
  nllLoss: { op: ops.nllLoss, options: ["weight", "ignoreIndex"] },
  binaryCrossEntropy: { op: ops.binaryCrossEntropy, options: ["weight"] },
  binaryCrossEntropyWithLogits: { op: ops.binaryCrossEntropyWithLogits, options: ["weight", "posWeight"] },
  mseLoss: { op: ops.mseLoss, options: [] },
  l1Loss: { op: ops.l1Loss, options: [] },
  huberLoss: { op: ops.huberLoss, options: ["delta"] },
  smoothL1Loss: { op: ops.smoothL1Loss, options: ["beta"] },
  klDiv: { op: ops.klDiv, options: ["logTarget"] },
  marginRankingLoss: { op: ops.marginRankingLoss, options: ["margin"] },
  cosineEmbeddingLoss: { op: ops.cosineEmbeddingLoss, options: ["margin"] },
} as const;

type Name = keyof typeof LOSSES;
type Options = { weight?: Tensor; posWeight?: Tensor };

function checked(name: Name, options: object | undefined): Options {
  return checkOptions(name, options as Record<string, unknown>, ["reduction", ...LOSSES[name].options]);
}

function loss(name: Name, inputs: Pair | Triple, options: object | undefined): Tensor {
  return call<unknown[], Value>(
    name,
    LOSSES[name].op as (...args: unknown[]) => Value,
    ...inputs,
    checked(name, options),
  );
}

/** It keeps the tensors among its options as buffers, so they outlive the scope that made them. */
abstract class Loss<Inputs extends Pair | Triple = Pair> extends Module {
  weight: Tensor | undefined;
  posWeight: Tensor | undefined;
  readonly #name: Name;
  readonly #settings: object;

  /** @internal */
  constructor(name: Name, options: object | undefined) {
    super();
    const { weight, posWeight, ...settings } = checked(name, options);
    this.weight = weight && buffer(weight);
    this.posWeight = posWeight && buffer(posWeight);
    this.#name = name;
    this.#settings = settings;
    this.built(settings);
  }

  override forward(...inputs: Inputs): Tensor {
    const { weight, posWeight } = this;
    return loss(this.#name, inputs, { ...this.#settings, ...(weight && { weight }), ...(posWeight && { posWeight }) });
  }
}

/** For logits [N, C, ...], and either class indices [N, ...] or probabilities of the logits' shape. `weight` is [C]. */
export function crossEntropy(input: Tensor, target: Tensor, options?: CrossEntropySettings<Tensor>): Tensor {
  return loss("crossEntropy", [input, target], options);
}

/** {@link crossEntropy} as a module. */
export class CrossEntropyLoss extends Loss {
  constructor(options?: CrossEntropySettings<Tensor>) {
    super("crossEntropy", options);
  }
}

/** The negative log likelihood, for log probabilities [N, C, ...] and class indices [N, ...]. `weight` is [C]. */
export function nllLoss(input: Tensor, target: Tensor, options?: NllSettings<Tensor>): Tensor {
  return loss("nllLoss", [input, target], options);
}

/** {@link nllLoss} as a module. */
export class NLLLoss extends Loss {
  constructor(options?: NllSettings<Tensor>) {
    super("nllLoss", options);
  }
}

/** For probabilities, and targets from 0 to 1 of the same shape. */
export function binaryCrossEntropy(input: Tensor, target: Tensor, options?: Weighted<Tensor>): Tensor {
  return loss("binaryCrossEntropy", [input, target], options);
}

/** {@link binaryCrossEntropy} as a module. */
export class BCELoss extends Loss {
  constructor(options?: Weighted<Tensor>) {
    super("binaryCrossEntropy", options);
  }
}

/** {@link binaryCrossEntropy} of the input's sigmoid, without its loss of precision. */
export function binaryCrossEntropyWithLogits(input: Tensor, target: Tensor, options?: LogitSettings<Tensor>): Tensor {
  return loss("binaryCrossEntropyWithLogits", [input, target], options);
}

/** {@link binaryCrossEntropyWithLogits} as a module. */
export class BCEWithLogitsLoss extends Loss {
  constructor(options?: LogitSettings<Tensor>) {
    super("binaryCrossEntropyWithLogits", options);
  }
}

/** The squared error. The two shapes must be the same. */
export function mseLoss(input: Tensor, target: Tensor, options?: Reduced): Tensor {
  return loss("mseLoss", [input, target], options);
}

/** {@link mseLoss} as a module. */
export class MSELoss extends Loss {
  constructor(options?: Reduced) {
    super("mseLoss", options);
  }
}

/** The absolute error. The two shapes must be the same. */
export function l1Loss(input: Tensor, target: Tensor, options?: Reduced): Tensor {
  return loss("l1Loss", [input, target], options);
}

/** {@link l1Loss} as a module. */
export class L1Loss extends Loss {
  constructor(options?: Reduced) {
    super("l1Loss", options);
  }
}

/** Half the squared error up to `delta` (1), and a straight line past it. */
export function huberLoss(input: Tensor, target: Tensor, options?: Reduced & { delta?: number }): Tensor {
  return loss("huberLoss", [input, target], options);
}

/** {@link huberLoss} as a module. */
export class HuberLoss extends Loss {
  constructor(options?: Reduced & { delta?: number }) {
    super("huberLoss", options);
  }
}

/** {@link huberLoss} divided by its `delta`, which is named `beta` (1) here. */
export function smoothL1Loss(input: Tensor, target: Tensor, options?: Reduced & { beta?: number }): Tensor {
  return loss("smoothL1Loss", [input, target], options);
}

/** {@link smoothL1Loss} as a module. */
export class SmoothL1Loss extends Loss {
  constructor(options?: Reduced & { beta?: number }) {
    super("smoothL1Loss", options);
  }
}

/** The Kullback-Leibler divergence, for log probabilities and target probabilities. */
export function klDiv(input: Tensor, target: Tensor, options?: KlSettings): Tensor {
  return loss("klDiv", [input, target], options);
}

/** {@link klDiv} as a module. */
export class KLDivLoss extends Loss {
  constructor(options?: KlSettings) {
    super("klDiv", options);
  }
}

/** Wants `input1` above `input2` by `margin` (0) where the target is 1, and below where it is -1. */
export function marginRankingLoss(input1: Tensor, input2: Tensor, target: Tensor, options?: MarginSettings): Tensor {
  return loss("marginRankingLoss", [input1, input2, target], options);
}

/** {@link marginRankingLoss} as a module. */
export class MarginRankingLoss extends Loss<Triple> {
  constructor(options?: MarginSettings) {
    super("marginRankingLoss", options);
  }
}

/** Wants two rows parallel where the target is 1, and their cosine below `margin` (0) where it is -1. */
export function cosineEmbeddingLoss(input1: Tensor, input2: Tensor, target: Tensor, options?: MarginSettings): Tensor {
  return loss("cosineEmbeddingLoss", [input1, input2, target], options);
}

/** {@link cosineEmbeddingLoss} as a module. */
export class CosineEmbeddingLoss extends Loss<Triple> {
  constructor(options?: MarginSettings) {
    super("cosineEmbeddingLoss", options);
  }
}
