// Activations, each as a function and as a layer.

import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import * as ops from "../ops/activation.js";
import { mul } from "../ops/arithmetic.js";
import { gt, where } from "../ops/compare.js";
import { chunk } from "../ops/join.js";
import { checkFloat } from "../ops/reduce.js";
import { logSoftmax, softmax } from "../ops/softmax.js";
import { tanh } from "../ops/unary.js";
import { existingDim, reshape } from "../ops/view.js";
import { type DimAnd, named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import type { Leading } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { type Operation, Stateless } from "./stateless.js";

type GeluArgs = [options?: { approximate?: "none" | "tanh" }];
type LeakyReluArgs = Leading<"negativeSlope", number>;
type EluArgs = Leading<"alpha", number>;
type SoftplusArgs = Leading<"beta", number, { threshold?: number }>;
type HardtanhArgs = [minVal?: number, maxVal?: number] | [options: { minVal?: number; maxVal?: number }];

const SELU_ALPHA = 1.6732632423543772;
const SELU_SCALE = 1.0507009873554805;

const relu6Of: Operation = (x) => ops.hardtanh(x, 0, 6);
const seluOf: Operation = (x) => mul(ops.elu(x, SELU_ALPHA), SELU_SCALE);

function geluWith([options]: GeluArgs): Operation {
  const { approximate = "none" } = checkOptions("gelu", options, ["approximate"]);
  checkChoice("gelu", "approximate", approximate, ["none", "tanh"]);
  return (x) => ops.gelu(x, { approximate });
}

function leakyReluWith(args: LeakyReluArgs): Operation {
  const { negativeSlope } = named("leakyRelu", args, ["negativeSlope"]);
  return (x) => ops.leakyRelu(x, negativeSlope);
}

function eluWith(args: EluArgs): Operation {
  const { alpha } = named("elu", args, ["alpha"]);
  return (x) => ops.elu(x, alpha);
}

function softplusWith(args: SoftplusArgs): Operation {
  const { beta, threshold } = named("softplus", args, ["beta", "threshold"]);
  return (x) => ops.softplus(x, beta, threshold);
}

function hardtanhWith(args: HardtanhArgs): Operation {
  const { minVal = -1, maxVal = 1 } = named("hardtanh", args, ["minVal", "maxVal"]);
  checkNumber("hardtanh", "maxVal", maxVal, checkNumber("hardtanh", "minVal", minVal));
  return (x) => ops.hardtanh(x, minVal, maxVal);
}

function gluWith(args: DimAnd<object>): Operation {
  const { dim = -1 } = named("glu", args, ["dim"]);
  return (x) => {
    if (checkFloat("glu", x).shape[existingDim("glu", x, dim)] % 2 !== 0) {
      fail("SHAPE", `glu: dim ${dim} of ${formatShape(x.shape)} does not split in half`);
    }
    const [values, gates] = chunk(x, 2, dim);
    return mul(values, ops.sigmoid(gates));
  };
}

function along(who: string, op: (x: Value, dim: number) => Value, args: DimAnd<object>): Operation {
  const dim = checkInteger(who, "dim", named(who, args, ["dim"]).dim);
  return (x) => op(x, dim);
}

/** `max(x, 0)` */
export class ReLU extends Stateless {
  constructor() {
    super(ops.relu);
  }
}

/** `1 / (1 + exp(-x))` */
export class Sigmoid extends Stateless {
  constructor() {
    super(ops.sigmoid);
  }
}

/** The hyperbolic tangent. */
export class Tanh extends Stateless {
  constructor() {
    super(tanh);
  }
}

/** Shares of 1 along `dim`, in proportion to `exp(x)`. */
export class Softmax extends Stateless {
  constructor(...args: DimAnd<object>) {
    super(along("Softmax", softmax, args), args);
  }
}

/** The logarithm of {@link Softmax}, without its overflow. */
export class LogSoftmax extends Stateless {
  constructor(...args: DimAnd<object>) {
    super(along("LogSoftmax", logSoftmax, args), args);
  }
}

/** `clamp(x, 0, 6)` */
export function relu6(input: Tensor): Tensor {
  return call("relu6", relu6Of, input);
}

/** {@link relu6} as a layer. */
export class ReLU6 extends Stateless {
  constructor() {
    super(relu6Of);
  }
}

/** `x` above zero, and `negativeSlope` (0.01) times `x` below. */
export function leakyRelu(input: Tensor, ...args: LeakyReluArgs): Tensor {
  return call("leakyRelu", leakyReluWith(args), input);
}

/** {@link leakyRelu} as a layer. */
export class LeakyReLU extends Stateless {
  constructor(...args: LeakyReluArgs) {
    super(leakyReluWith(args), args);
  }
}

/** `x` above zero, and `alpha` (1) times `exp(x) - 1` below. */
export function elu(input: Tensor, ...args: EluArgs): Tensor {
  return call("elu", eluWith(args), input);
}

/** {@link elu} as a layer. */
export class ELU extends Stateless {
  constructor(...args: EluArgs) {
    super(eluWith(args), args);
  }
}

/** {@link elu}, scaled so that it keeps a mean of 0 and a variance of 1. */
export function selu(input: Tensor): Tensor {
  return call("selu", seluOf, input);
}

/** {@link selu} as a layer. */
export class SELU extends Stateless {
  constructor() {
    super(seluOf);
  }
}

/** `x` times the normal distribution function of `x`, exactly or by its tanh form. */
export function gelu(input: Tensor, ...args: GeluArgs): Tensor {
  return call("gelu", geluWith(args), input);
}

/** {@link gelu} as a layer. */
export class GELU extends Stateless {
  constructor(...args: GeluArgs) {
    super(geluWith(args), args);
  }
}

/** `x * sigmoid(x)` */
export function silu(input: Tensor): Tensor {
  return call("silu", ops.silu, input);
}

/** {@link silu} as a layer. */
export class SiLU extends Stateless {
  constructor() {
    super(ops.silu);
  }
}

/** `x * tanh(softplus(x))` */
export function mish(input: Tensor): Tensor {
  return call("mish", ops.mish, input);
}

/** {@link mish} as a layer. */
export class Mish extends Stateless {
  constructor() {
    super(ops.mish);
  }
}

/** `log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x` is above `threshold` (20). */
export function softplus(input: Tensor, ...args: SoftplusArgs): Tensor {
  return call("softplus", softplusWith(args), input);
}

/** {@link softplus} as a layer. */
export class Softplus extends Stateless {
  constructor(...args: SoftplusArgs) {
    super(softplusWith(args), args);
  }
}

/** `log(sigmoid(x))`, without its underflow. */
export function logsigmoid(input: Tensor): Tensor {
  return call("logsigmoid", ops.logSigmoid, input);
}

/** {@link logsigmoid} as a layer. */
export class LogSigmoid extends Stateless {
  constructor() {
    super(ops.logSigmoid);
  }
}

/** `x`, held between `minVal` (-1) and `maxVal` (1). */
export function hardtanh(input: Tensor, ...args: HardtanhArgs): Tensor {
  return call("hardtanh", hardtanhWith(args), input);
}

/** {@link hardtanh} as a layer. */
export class Hardtanh extends Stateless {
  constructor(...args: HardtanhArgs) {
    super(hardtanhWith(args), args);
  }
}

/** `clamp(x / 6 + 1 / 2, 0, 1)` */
export function hardsigmoid(input: Tensor): Tensor {
  return call("hardsigmoid", ops.hardsigmoid, input);
}

/** {@link hardsigmoid} as a layer. */
export class Hardsigmoid extends Stateless {
  constructor() {
    super(ops.hardsigmoid);
  }
}

/** `x * hardsigmoid(x)` */
export function hardswish(input: Tensor): Tensor {
  return call("hardswish", ops.hardswish, input);
}

/** {@link hardswish} as a layer. */
export class Hardswish extends Stateless {
  constructor() {
    super(ops.hardswish);
  }
}

/** The first half along `dim` (-1), times the sigmoid of the second. */
export function glu(input: Tensor, ...args: DimAnd<object>): Tensor {
  return call("glu", gluWith(args), input);
}

/** {@link glu} as a layer. */
export class GLU extends Stateless {
  constructor(...args: DimAnd<object>) {
    super(gluWith(args), args);
  }
}

/** {@link leakyRelu} with slopes from a tensor: one for all, or one for each channel of [N, C, ...]. */
export function prelu(input: Tensor, weight: Tensor): Tensor {
  const rectify = (x: Value, slopes: Value): Value => {
    const channels = checkFloat("prelu", x).shape[1] ?? 1;
    if (checkFloat("prelu", slopes).rank > 1 || (slopes.numel !== 1 && slopes.numel !== channels)) {
      fail("SHAPE", `prelu: ${formatShape(x.shape)} takes 1 or ${channels} slopes, not ${formatShape(slopes.shape)}`);
    }
    const shape = x.shape.slice(1).map((_, dim) => (dim === 0 ? slopes.numel : 1));
    return where(gt(x, 0), x, mul(x, reshape(slopes, shape)));
  };
  return call("prelu", rectify, input, weight);
}

/** {@link prelu} with `numParameters` (1) slopes of its own, which start at `init` (0.25). */
export class PReLU extends Module {
  weight: Tensor;

  constructor(...args: Leading<"numParameters", number, Placement & { init?: number }>) {
    super();
    const who = "PReLU";
    const {
      numParameters = 1,
      init = 0.25,
      ...placement
    } = named(who, args, ["numParameters"], ["init", ...PLACEMENT]);
    const shape = [checkInteger(who, "numParameters", numParameters, 1)];
    this.weight = new Maker(who, placement).filled(shape, checkNumber(who, "init", init));
    this.built(...args);
  }

  override forward(input: Tensor): Tensor {
    return prelu(input, this.weight);
  }
}
