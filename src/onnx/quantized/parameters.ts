// Scales and zero points as ONNX gives them.

import { apply } from "../../core/apply.js";
import { type DType, isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { Op } from "../../core/op.js";
import { formatShape, normalizeDim, range, replaceAt, type Shape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { indexSelect } from "../../ops/indexing.js";
import { checkPerTensor, type Encoding, fullRange, type Quantized } from "../../ops/quantized/convert.js";
import { constant, toHost } from "../../ops/transfer.js";
import { reshape } from "../../ops/view.js";
import { type Evaluate, type OnnxNode, type Operator, operator } from "../operator.js";

function checkScales(who: string, scales: Iterable<number | bigint>): void {
  for (const scale of scales) {
    if (!(scale > 0 && scale < Infinity)) fail("ARGUMENT", `${who}: a scale must be positive and finite, not ${scale}`);
  }
}

/** Passes a scale on, or refuses it, without ending a planned segment. */
const checkedScaleOp: Op<readonly [Value], string> = {
  name: "checkedScale",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  host([{ data }], [output], who) {
    checkScales(who, data);
    for (let i = 0; i < data.length; i++) output.data[i] = data[i];
  },
};

/** An operator whose inputs at `places` are scales. Those that are known at load are checked then, and others as it runs. */
export function scaledOperator(
  inputs: Parameters<typeof operator>[0],
  places: readonly number[] | ((node: OnnxNode) => readonly number[]),
  prepare: (node: OnnxNode) => Evaluate,
): Operator {
  return operator(inputs, (node) => {
    const { opType } = node;
    const given = (typeof places === "function" ? places(node) : places).filter((place) => node.hasInput(place));
    const check = (scale: Value): void => checkScales(opType, toHost(opType, floatsOnly(opType, scale)).data);
    const varying = given.filter((place) => !node.inspect(place, check));
    const evaluate = prepare(node);
    return (values) => {
      const checked = [...values];
      for (const place of varying) checked[place] = apply(checkedScaleOp, [floatsOnly(opType, values[place])], opType);
      return evaluate(checked);
    };
  });
}

function floatsOnly(who: string, scale: Value): Value {
  return isFloat(scale.dtype) ? scale : fail("DTYPE", `${who}: a scale is a float, not ${scale.dtype}`);
}

/** One element as a scalar, since models also store it as a list of one. Anything else stays as it is. */
export function simplified<Parameter extends Value | undefined>(parameter: Parameter): Parameter {
  return parameter?.numel === 1 && parameter.rank > 0 ? (reshape(parameter, []) as Parameter) : parameter;
}

/** The inputs from `first` on: codes, a scale and a zero point. */
export function quantizedAt(inputs: readonly Value[], first: number): Quantized {
  const [codes, scale, zero] = inputs.slice(first, first + 3);
  if (!codes || !scale) fail("FORMAT", `ONNX: input ${codes ? first + 1 : first} is not optional`);
  return { codes, scale: simplified(scale), zero: simplified(zero) };
}

export function perTensorAt(who: string, inputs: readonly Value[], first: number): Quantized {
  const quantized = quantizedAt(inputs, first);
  checkPerTensor(who, quantized.scale, quantized.zero);
  return quantized;
}

/** The attribute by which a pass folds a clamp into a node: the least and the greatest code of its output. */
export const CODE_BOUNDS = "lanewise_code_bounds";

/** The attribute by which a pass tells GatherBlockQuantized that its table had a 4-bit type, and so is not packed. */
export const FOUR_BIT_DATA = "lanewise_four_bit_data";

/** Reads how a node's output is quantized, from a scale at `first` and a zero point. Without that, it has `dtype`. */
export function encodingOf(node: OnnxNode, first: number): (inputs: readonly Value[], dtype: DType) => Encoding {
  const { opType, attributes } = node;
  const bounds = attributes.optionalInts(CODE_BOUNDS);
  return (inputs, dtype) => {
    const [scale, zero] = inputs.slice(first, first + 2).map(simplified);
    if (!scale) fail("FORMAT", `${opType}: input ${first} is not optional`);
    checkPerTensor(opType, scale, zero);
    const whole = fullRange(zero?.dtype ?? dtype);
    const [least = whole.least, most = whole.most] = bounds ?? [];
    return { scale, zero, range: { ...whole, least, most } };
  };
}

/** Has a parameter of QuantizeLinear or DequantizeLinear broadcast against `x`: it is one, along an axis, or in blocks. */
export function spreadOf({ opType, attributes }: OnnxNode): (parameter: Value, x: Value) => Value {
  const [axis, blockSize] = [attributes.int("axis", 1), attributes.int("block_size", 0)];
  return (parameter, x) => {
    if (parameter.numel === 1 && blockSize === 0) return simplified(parameter);
    const dim = normalizeDim(opType, axis, x.rank);
    if (blockSize > 0) return overBlocks(opType, parameter, x, dim, blockSize);
    checkParameterShape(opType, parameter, [x.shape[dim]], x);
    return reshape(parameter, [x.shape[dim], ...Array<number>(x.rank - 1 - dim).fill(1)]);
  };
}

/** Repeats a parameter for each element of its blocks, which lie along `dim` of `x`. */
export function overBlocks(who: string, parameter: Value, x: Value, dim: number, blockSize: number): Value {
  const size = x.shape[dim];
  checkParameterShape(who, parameter, replaceAt(x.shape, dim, Math.ceil(size / blockSize)), x);
  const blocks = range(size).map((place) => Math.floor(place / blockSize));
  return indexSelect(parameter, dim, constant(x.backend, "int64", [size], blocks));
}

function checkParameterShape(who: string, { shape }: Value, expected: Shape, x: Value): void {
  if (sameShape(shape, expected)) return;
  const wanted = `${formatShape(expected)} for an input of ${formatShape(x.shape)}`;
  fail("SHAPE", `${who}: the scale and the zero point must be ${wanted}, not ${formatShape(shape)}`);
}
