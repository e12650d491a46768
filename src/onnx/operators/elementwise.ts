import { type DType, isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { normalizeDim } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import * as activation from "../../ops/activation.js";
import {
  add,
  clamp,
  div,
  fmod,
  maximum,
  minimum,
  mul,
  neg,
  reciprocal,
  remainder,
  sub,
  truncDivide,
} from "../../ops/arithmetic.js";
import * as compare from "../../ops/compare.js";
import { eq, gt, lt, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { fromHost } from "../../ops/transfer.js";
import * as unary from "../../ops/unary.js";
import { bitcast, reshape } from "../../ops/view.js";
import { DataType, dtypeOf } from "../format/tensor-data.js";
import { direct, type OnnxNode, type Operator, type OperatorTable, operator, Strings, VARIADIC } from "../operator.js";
import { parsed, spelled } from "../strings.js";

/** Before opset 7, `axis` says where the dimensions of B start among those of A. Without it they are the last, as now. */
function binary(op: (a: Value, b: Value) => Value): Operator {
  return operator(2, ({ attributes, opset, opType }) => {
    const [broadcasts, axis] = opset < 7 ? [attributes.flag("broadcast"), attributes.optionalInt("axis")] : [];
    if (!broadcasts || axis === undefined) return ([a, b]) => op(a, b);
    return ([a, b]) => op(a, b.numel === 1 ? reshape(b, []) : startingAt(opType, b, axis, a));
  });
}

/** `b`, shaped to broadcast against the dimensions of `a` from `axis` on. */
function startingAt(who: string, b: Value, axis: number, a: Value): Value {
  const after = a.rank - normalizeDim(who, axis, a.rank) - b.rank;
  if (after < 0) fail("SHAPE", `${who}: ${b} does not fit into ${a} from axis ${axis} on`);
  return reshape(b, [...b.shape, ...Array<number>(after).fill(1)]);
}

const prelu = operator(2, ({ opset }) => ([x, slope]) => {
  // Before opset 7, a list has a slope for each channel.
  const isByChannel = opset < 7 && slope.rank === 1 && slope.numel === x.shape[1];
  return where(lt(x, 0), mul(x, isByChannel ? startingAt("PRelu", slope, 1, x) : slope), x);
});

function variadic(combine: (a: Value, b: Value) => Value): Operator {
  return operator(VARIADIC, () => (inputs) => inputs.reduce((a, b) => combine(a, b)));
}

/** An activation with float attributes, which are listed with their defaults. */
function parametric(defaults: Record<string, number>, op: (x: Value, ...parameters: number[]) => Value): Operator {
  return operator(1, ({ attributes }) => {
    const parameters = Object.entries(defaults).map(([name, fallback]) => attributes.float(name, fallback));
    return ([x]) => op(x, ...parameters);
  });
}

export function hardSigmoid(x: Value, alpha: number, beta: number): Value {
  if (alpha === Math.fround(1 / 6) && beta === 0.5) return activation.hardsigmoid(x);
  return clamp(add(mul(x, alpha), beta), 0, 1);
}

export function softsign(x: Value): Value {
  return div(x, add(unary.abs(x), 1));
}

export function thresholdedRelu(x: Value, alpha: number): Value {
  return where(gt(x, alpha), x, 0);
}

export function swish(x: Value, alpha: number): Value {
  return alpha === 1 ? activation.silu(x) : mul(x, activation.sigmoid(mul(x, alpha)));
}

const clip = operator([1, 3], ({ opset, attributes }) => {
  const [low, high] = opset < 11 ? [attributes.optionalFloat("min"), attributes.optionalFloat("max")] : [];
  const asScalar = (bound: Value | undefined): Value | undefined => (bound?.rank ? reshape(bound, []) : bound);
  return ([x, min, max]) => {
    const bounds = [low ?? asScalar(min), high ?? asScalar(max)] as const;
    return bounds.every((bound) => bound === undefined) ? x : clamp(x, ...bounds);
  };
});

/** Both bear only on 8-bit floats. */
const FLOAT8_ATTRIBUTES = ["saturate", "round_mode"];

/** `prepare` gives the result's dtype for the second input: undefined, for strings. */
function conversion(
  inputs: number,
  prepare: (node: OnnxNode) => (like: Value | Strings) => DType | undefined,
): Operator {
  const base = operator(inputs, (node) => {
    node.attributes.ignore(...FLOAT8_ATTRIBUTES);
    const dtypeFor = prepare(node);
    return ([x, like]: (Value | Strings)[]) => {
      const dtype = dtypeFor(like);
      if (x instanceof Strings) return dtype ? fromHost(node.backend, dtype, x.shape, parsed(x)) : [x];
      return dtype ? cast(x, dtype) : [spelled(x)];
    };
  });
  return { ...base, readsStrings: true };
}

export const ELEMENTWISE: OperatorTable = {
  Abs: direct(1, unary.abs),
  Acos: direct(1, unary.acos),
  Acosh: direct(1, unary.acosh),
  Asin: direct(1, unary.asin),
  Asinh: direct(1, unary.asinh),
  Atan: direct(1, unary.atan),
  Atanh: direct(1, unary.atanh),
  Ceil: direct(1, unary.ceil),
  Cos: direct(1, unary.cos),
  Cosh: direct(1, unary.cosh),
  Erf: direct(1, unary.erf),
  Exp: direct(1, unary.exp),
  Floor: direct(1, unary.floor),
  Log: direct(1, unary.log),
  Neg: direct(1, neg),
  Reciprocal: direct(1, reciprocal),
  Round: direct(1, unary.round),
  Sign: direct(1, unary.sign),
  Sin: direct(1, unary.sin),
  Sinh: direct(1, unary.sinh),
  Sqrt: direct(1, unary.sqrt),
  Tan: direct(1, unary.tan),
  Tanh: direct(1, unary.tanh),

  Add: binary(add),
  Sub: binary(sub),
  Mul: binary(mul),
  Div: binary((a, b) => (isFloat(a.dtype) ? div(a, b) : truncDivide(a, b))),
  Pow: binary((base, exponent) => {
    if (isFloat(base.dtype)) return unary.pow(base, cast(exponent, base.dtype));
    return cast(unary.pow(isFloat(exponent.dtype) ? cast(base, "float64") : base, exponent), base.dtype);
  }),
  Mod: operator(2, ({ attributes }) => {
    const op = attributes.flag("fmod") ? fmod : remainder;
    return ([a, b]) => op(a, b);
  }),
  Max: variadic(maximum),
  Min: variadic(minimum),
  Sum: variadic(add),
  Mean: operator(
    VARIADIC,
    () => (inputs) =>
      div(
        inputs.reduce((a, b) => add(a, b)),
        inputs.length,
      ),
  ),
  Clip: clip,

  Equal: binary(eq),
  Greater: binary(gt),
  GreaterOrEqual: direct(2, compare.ge),
  Less: binary(lt),
  LessOrEqual: direct(2, compare.le),
  And: binary(compare.logicalAnd),
  Or: binary(compare.logicalOr),
  Xor: binary(compare.logicalXor),
  Not: direct(1, compare.logicalNot),
  BitwiseAnd: direct(2, compare.bitwiseAnd),
  BitwiseOr: direct(2, compare.bitwiseOr),
  BitwiseXor: direct(2, compare.bitwiseXor),
  BitwiseNot: direct(1, compare.bitwiseNot),
  BitShift: operator(2, ({ attributes }) => {
    const isLeft = attributes.choice("direction", ["LEFT", "RIGHT"]) === "LEFT";
    return ([x, places]) => (isLeft ? compare.bitwiseLeftShift : compare.bitwiseRightShift)(x, places);
  }),
  IsNaN: direct(1, compare.isnan),
  IsInf: operator(1, ({ attributes }) => {
    const [negative, positive] = [attributes.flag("detect_negative", true), attributes.flag("detect_positive", true)];
    if (negative && positive) return ([x]) => compare.eq(unary.abs(x), Infinity);
    // Nothing equals NaN.
    return ([x]) => eq(x, negative ? -Infinity : positive ? Infinity : Number.NaN);
  }),
  Where: direct(3, where),

  Relu: direct(1, activation.relu),
  Sigmoid: direct(1, activation.sigmoid),
  HardSwish: direct(1, activation.hardswish),
  Mish: direct(1, activation.mish),
  Softplus: direct(1, (x) => activation.softplus(x)),
  Softsign: direct(1, softsign),
  PRelu: prelu,
  LeakyRelu: parametric({ alpha: 0.01 }, activation.leakyRelu),
  Elu: parametric({ alpha: 1 }, activation.elu),
  Celu: parametric({ alpha: 1 }, (x, alpha) => where(gt(x, 0), x, mul(unary.expm1(div(x, alpha)), alpha))),
  Selu: parametric({ alpha: 1.6732631921768188, gamma: 1.0507010221481323 }, (x, alpha, gamma) =>
    mul(activation.elu(x, alpha), gamma),
  ),
  HardSigmoid: parametric({ alpha: 0.2, beta: 0.5 }, hardSigmoid),
  ThresholdedRelu: parametric({ alpha: 1 }, thresholdedRelu),
  Swish: parametric({ alpha: 1 }, swish),
  Shrink: parametric({ lambd: 0.5, bias: 0 }, (x, lambd, bias) =>
    cast(where(lt(x, -lambd), add(x, bias), where(gt(x, lambd), sub(x, bias), 0)), x.dtype),
  ),
  Gelu: operator(1, ({ attributes }) => {
    const approximate = attributes.choice("approximate", ["none", "tanh"]);
    return ([x]) => activation.gelu(x, { approximate });
  }),

  Identity: { kind: "items", inputs: [1, 1], prepare: () => (inputs) => inputs },
  Cast: conversion(1, ({ attributes }) => {
    const to = attributes.int("to");
    const dtype = to === DataType.string ? undefined : dtypeOf(to);
    return () => dtype;
  }),
  CastLike: conversion(2, () => (like) => (like instanceof Strings ? undefined : like.dtype)),
  BitCast: operator(1, ({ attributes }) => {
    const dtype = dtypeOf(attributes.int("to"));
    return ([x]) => bitcast(x, dtype);
  }),
};
