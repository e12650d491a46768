// Operators that make a tensor from attributes, from sizes or at random.

import type { DType } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { checkShape, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { div, sub } from "../../ops/arithmetic.js";
import { eq, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { arange, positions } from "../../ops/create.js";
import { bernoulli, multinomial, rand, randn, randomMask } from "../../ops/random.js";
import { softmax } from "../../ops/softmax.js";
import { constant, scalar } from "../../ops/transfer.js";
import { expand, reshape } from "../../ops/view.js";
import type { Attributes } from "../attributes.js";
import { DataType, dtypeOf, holdsStrings } from "../format/tensor-data.js";
import { type Evaluate, type OnnxNode, type Operator, type OperatorTable, operator, Strings } from "../operator.js";
import { storedStrings } from "../strings.js";
import { densified } from "../weights.js";
import { checkRank, integersOf, numberOf } from "./arguments.js";

function contentOfConstant({ attributes, backend, load }: OnnxNode): Value {
  const list = (dtype: DType, elements: readonly (number | bigint)[]): Value =>
    constant(backend, dtype, [elements.length], elements);
  if (attributes.has("value")) return load(attributes.tensor("value"));
  if (attributes.has("sparse_value")) return densified(attributes.sparseTensor("sparse_value"), load);
  if (attributes.has("value_float")) return scalar(backend, "float32", attributes.float("value_float"));
  if (attributes.has("value_floats")) return list("float32", attributes.floats("value_floats"));
  if (attributes.has("value_int")) return scalar(backend, "int64", attributes.bigints("value_int", "INT")[0]);
  if (attributes.has("value_ints")) return list("int64", attributes.bigints("value_ints", "INTS"));
  return fail("UNSUPPORTED", "Constant: has no value");
}

function stringsOfConstant(attributes: Attributes): Strings | undefined {
  if (attributes.has("value_string")) return new Strings([], [attributes.string("value_string")]);
  if (attributes.has("value_strings")) {
    const elements = attributes.strings("value_strings");
    return new Strings([elements.length], elements);
  }
  const tensor = attributes.has("value") && attributes.tensor("value");
  return tensor && holdsStrings(tensor) ? storedStrings(tensor) : undefined;
}

function optionalDType(attributes: Attributes): DType | undefined {
  return attributes.has("dtype") ? dtypeOf(attributes.int("dtype")) : undefined;
}

/** All draws come from the device's generator, which `manualSeed` seeds. */
function random(inputs: number, prepare: (node: OnnxNode) => Evaluate): Operator {
  const base = operator(inputs, (node) => {
    node.attributes.ignore("seed");
    return prepare(node);
  });
  return { ...base, random: true };
}

/** Its shape is an attribute, or else that of its one input. */
function distribution(draw: typeof rand, parameters: readonly [string, string], inputs: 0 | 1): Operator {
  return random(inputs, ({ attributes, backend, opType }) => {
    const [first, second] = [attributes.float(parameters[0], 0), attributes.float(parameters[1], 1)];
    const dtype = optionalDType(attributes);
    const shape: Shape = inputs === 0 ? checkShape(opType, attributes.ints("shape")) : [];
    return ([like]) => draw(backend, dtype ?? like?.dtype ?? "float32", like?.shape ?? shape, first, second);
  });
}

const dropout = operator([1, 3], ({ attributes, backend, hasOutput, opset }) => {
  attributes.ignore("ratio", "seed");
  const wantsMask = hasOutput(1);
  // Opsets 7 to 11 have no way to ask for training.
  const usual = opset < 7 && !attributes.flag("is_test") ? attributes.float("ratio", 0.5) : 0;
  return ([x, ratio, training]) => {
    const isTraining = training && numberOf("Dropout", "training_mode", training) !== 0;
    const dropped = isTraining ? (ratio ? numberOf("Dropout", "ratio", ratio) : 0.5) : usual;
    if (dropped === 0) {
      return [x, wantsMask ? expand(scalar(backend, opset < 10 ? x.dtype : "bool", 1), x.shape) : undefined];
    }
    const mask = randomMask(backend, "bool", x.shape, 1 - dropped);
    return [where(mask, div(x, 1 - dropped), 0), opset < 10 ? cast(mask, x.dtype) : mask];
  };
});

export const CREATION: OperatorTable = {
  Constant: operator(0, (node) => {
    const strings = stringsOfConstant(node.attributes);
    if (strings) return () => [strings];
    // A tensor attribute outlives the folding of this node anyway, and holding it would keep it after its last use.
    const content = node.attributes.has("value") ? contentOfConstant(node) : node.hold(contentOfConstant(node));
    return () => content;
  }),
  ConstantOfShape: operator(1, ({ attributes, backend, hold, load }) => {
    const given = attributes.has("value") ? load(attributes.tensor("value")) : scalar(backend, "float32", 0);
    const element = hold(reshape(given, []));
    return ([sizes]) => expand(element, checkShape("ConstantOfShape", integersOf("ConstantOfShape", "shape", sizes)));
  }),
  Range: operator(3, ({ attributes, backend }) => {
    attributes.ignore("stash_type");
    return ([start, limit, delta]) => {
      const [from, to] = [numberOf("Range", "start", start), numberOf("Range", "limit", limit)];
      return arange(backend, start.dtype, from, to, numberOf("Range", "delta", delta));
    };
  }),
  EyeLike: operator(1, ({ attributes, backend }) => {
    const [dtype, diagonal] = [optionalDType(attributes), attributes.int("k", 0)];
    return ([like]) => {
      checkRank("EyeLike", "the input", like, 2);
      const offsets = sub(positions(backend, like.shape[1]), positions(backend, like.shape[0], 2));
      return cast(eq(cast(offsets, "int64"), diagonal), dtype ?? like.dtype);
    };
  }),

  RandomUniform: distribution(rand, ["low", "high"], 0),
  RandomUniformLike: distribution(rand, ["low", "high"], 1),
  RandomNormal: distribution(randn, ["mean", "scale"], 0),
  RandomNormalLike: distribution(randn, ["mean", "scale"], 1),
  Bernoulli: random(1, ({ attributes }) => {
    const dtype = optionalDType(attributes);
    return ([p]) => cast(bernoulli(p), dtype ?? p.dtype);
  }),
  Multinomial: random(1, ({ attributes }) => {
    const [dtype, count] = [dtypeOf(attributes.int("dtype", DataType.int32)), attributes.int("sample_size", 1)];
    return ([logits]) => cast(multinomial(softmax(logits, -1), count, true), dtype);
  }),
  Dropout: { ...dropout, random: true },
};
