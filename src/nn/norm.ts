// The normalizations that keep no running moments. Batch and instance normalization are in batch-norm.ts.

import { checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { checkShape, type Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { div, maximum } from "../ops/arithmetic.js";
import * as byChannel from "../ops/channel-norm.js";
import { localResponseNorm as acrossChannels } from "../ops/local-response.js";
import * as byRow from "../ops/norm.js";
import { checkFloat } from "../ops/reduce.js";
import { norm } from "../ops/statistics.js";
import { call, type Tensor } from "../tensor.js";
import type { Optional } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";
import { Stateless } from "./stateless.js";

interface NormOptions {
  weight?: Optional;
  bias?: Optional;
  eps?: number;
}

function shapeOf(who: string, normalizedShape: number | Shape): Shape {
  return checkShape(who, typeof normalizedShape === "number" ? [normalizedShape] : normalizedShape);
}

/** Gives the last dimensions, which have `normalizedShape`, a mean of 0 and a variance of 1. Then it scales and shifts. */
export function layerNorm(input: Tensor, normalizedShape: number | Shape, options?: NormOptions): Tensor {
  const { weight, bias, eps } = checkOptions("layerNorm", options, ["weight", "bias", "eps"]);
  return call("layerNorm", byRow.layerNorm, input, normalizedShape, weight ?? undefined, bias ?? undefined, eps);
}

/** {@link layerNorm} with a weight and a bias of its own. */
export class LayerNorm extends Module {
  weight: Tensor | null;
  bias: Tensor | null;
  readonly normalizedShape: Shape;
  readonly eps: number;

  constructor(
    normalizedShape: number | Shape,
    options?: Placement & { eps?: number; elementwiseAffine?: boolean; bias?: boolean },
  ) {
    super();
    const who = "LayerNorm";
    const given = checkOptions(who, options, ["eps", "elementwiseAffine", "bias", ...PLACEMENT]);
    const affine = checkFlag(who, "elementwiseAffine", given.elementwiseAffine ?? true);
    const bias = checkFlag(who, "bias", given.bias ?? true);
    this.normalizedShape = shapeOf(who, normalizedShape);
    this.eps = checkNumber(who, "eps", given.eps ?? 1e-5, 0);
    const make = new Maker(who, given);
    this.weight = affine ? make.filled(this.normalizedShape, 1) : null;
    this.bias = affine && bias ? make.filled(this.normalizedShape, 0) : null;
    this.built(normalizedShape, options);
  }

  override forward(input: Tensor): Tensor {
    return layerNorm(input, this.normalizedShape, { weight: this.weight, bias: this.bias, eps: this.eps });
  }
}

/** Divides the last dimensions, which have `normalizedShape`, by their root mean square. Then it scales. */
export function rmsNorm(input: Tensor, normalizedShape: number | Shape, options?: Omit<NormOptions, "bias">): Tensor {
  const { weight, eps } = checkOptions("rmsNorm", options, ["weight", "eps"]);
  return call("rmsNorm", byRow.rmsNorm, input, normalizedShape, weight ?? undefined, eps);
}

/** {@link rmsNorm} with a weight of its own. */
export class RMSNorm extends Module {
  weight: Tensor | null;
  readonly normalizedShape: Shape;
  readonly eps: number | undefined;

  constructor(normalizedShape: number | Shape, options?: Placement & { eps?: number; elementwiseAffine?: boolean }) {
    super();
    const who = "RMSNorm";
    const given = checkOptions(who, options, ["eps", "elementwiseAffine", ...PLACEMENT]);
    const affine = checkFlag(who, "elementwiseAffine", given.elementwiseAffine ?? true);
    this.normalizedShape = shapeOf(who, normalizedShape);
    this.eps = given.eps === undefined ? undefined : checkNumber(who, "eps", given.eps, 0);
    this.weight = affine ? new Maker(who, given).filled(this.normalizedShape, 1) : null;
    this.built(normalizedShape, options);
  }

  override forward(input: Tensor): Tensor {
    return rmsNorm(input, this.normalizedShape, { weight: this.weight, eps: this.eps });
  }
}

/** Normalizes each of `numGroups` runs of channels in [N, C, ...]. With C groups, this is instance normalization. */
export function groupNorm(input: Tensor, numGroups: number, options?: NormOptions): Tensor {
  const { weight, bias, eps } = checkOptions("groupNorm", options, ["weight", "bias", "eps"]);
  return call("groupNorm", byChannel.groupNorm, input, numGroups, weight ?? undefined, bias ?? undefined, eps);
}

/** {@link groupNorm} with a weight and a bias of its own. */
export class GroupNorm extends Module {
  weight: Tensor | null;
  bias: Tensor | null;
  readonly eps: number;

  constructor(
    readonly numGroups: number,
    readonly numChannels: number,
    options?: Placement & { eps?: number; affine?: boolean },
  ) {
    super();
    const who = "GroupNorm";
    const given = checkOptions(who, options, ["eps", "affine", ...PLACEMENT]);
    if (checkInteger(who, "numChannels", numChannels, 1) % checkInteger(who, "numGroups", numGroups, 1) !== 0) {
      fail("ARGUMENT", `${who}: ${numChannels} channels do not make ${numGroups} equal groups`);
    }
    const affine = checkFlag(who, "affine", given.affine ?? true);
    this.eps = checkNumber(who, "eps", given.eps ?? 1e-5, 0);
    const make = new Maker(who, given);
    this.weight = affine ? make.filled([numChannels], 1) : null;
    this.bias = affine ? make.filled([numChannels], 0) : null;
    this.built(numGroups, numChannels, options);
  }

  override forward(input: Tensor): Tensor {
    return groupNorm(input, this.numGroups, { weight: this.weight, bias: this.bias, eps: this.eps });
  }
}

interface LocalResponseOptions {
  alpha?: number;
  beta?: number;
  k?: number;
}

function localResponse(size: number, options: LocalResponseOptions | undefined): (x: Value) => Value {
  const who = "localResponseNorm";
  const { alpha = 1e-4, beta = 0.75, k = 1 } = checkOptions(who, options, ["alpha", "beta", "k"]);
  const before = Math.floor(checkInteger(who, "size", size, 1) / 2);
  for (const [name, value] of Object.entries({ alpha, beta, k })) checkNumber(who, name, value);
  return (x) => acrossChannels(x, { size, before, alpha, beta, k });
}

/** Divides [N, C, ...] by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` neighbouring channels. */
export function localResponseNorm(input: Tensor, size: number, options?: LocalResponseOptions): Tensor {
  return call("localResponseNorm", localResponse(size, options), input);
}

/** {@link localResponseNorm} as a layer. */
export class LocalResponseNorm extends Stateless {
  constructor(size: number, options?: LocalResponseOptions) {
    super(localResponse(size, options), [size, options]);
  }
}

/** Divides by the `p`-norm (2) along `dim` (1), or by `eps` (1e-12) if that is more. */
export function normalize(input: Tensor, options?: { p?: number; dim?: number; eps?: number }): Tensor {
  const who = "normalize";
  const { p = 2, dim = 1, eps = 1e-12 } = checkOptions(who, options, ["p", "dim", "eps"]);
  checkNumber(who, "eps", eps, 0);
  return call(who, (x: Value) => div(x, maximum(norm(checkFloat(who, x), p, dim, true), eps)), input);
}
