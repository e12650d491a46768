// What exporters put in onnxruntime's domain for want of a standard operator, or before there was one.

import { checkInteger } from "../../core/arguments.js";
import { range } from "../../core/shape.js";
import { mul } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import { padConstant } from "../../ops/join.js";
import { inverse } from "../../ops/linalg/solve.js";
import { linear } from "../../ops/matmul.js";
import { widened } from "../../ops/reduce.js";
import { constant } from "../../ops/transfer.js";
import { flatten, narrow, reshape, unsqueeze } from "../../ops/view.js";
import { direct, type OperatorTable, operator } from "../operator.js";
import { checkShapeOf, refuseSettings, required } from "./arguments.js";
import { INDEXING } from "./indexing.js";
import { SAMPLING } from "./sampling.js";

/** The 16 numbers of bitsandbytes' FP4, whose top bit is the sign, and of its NF4, which are quantiles of a normal. */
const FOUR_BIT_LEVELS = [
  /* @__PURE__ */ [1, -1].flatMap((sign) => [0, 1, 128, 192, 64, 96, 32, 48].map((steps) => (sign * steps) / 192)),
  [
    -1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0, 0.0795803, 0.1609302, 0.2461123,
    0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
  ],
];

/** The weight is expanded to floats. It is cut into blocks as one long row, and a byte has its first code on top. */
const matMulBnb4 = operator(3, (node) => {
  const { attributes, backend, opType: who } = node;
  const [columns, depth, blockSize] = ["N", "K", "block_size"].map((name) =>
    checkInteger(who, name, attributes.int(name), 1),
  );
  const levels = required(who, "a quant_type of 0 or 1", FOUR_BIT_LEVELS[attributes.int("quant_type")]);
  refuseSettings(node, { transB: 1 });
  attributes.ignore("training_mode");
  const pairs = range(256).flatMap((byte) => [levels[byte >> 4], levels[byte & 15]]);
  return ([x, codes, scales]) => {
    const [count, blocks] = [columns * depth, Math.ceil((columns * depth) / blockSize)];
    checkShapeOf(who, "B", flatten(codes), [Math.ceil(count / 2)]);
    checkShapeOf(who, "absmax", flatten(scales), [blocks]);
    const bytes = padConstant(cast(flatten(codes), "int32"), [0], [(blocks * blockSize) / 2 - codes.numel]);
    const unscaled = reshape(indexSelect(constant(backend, "float32", [256, 2], pairs), 0, bytes), [blocks, blockSize]);
    const weight = narrow(flatten(mul(unscaled, unsqueeze(flatten(scales), 1))), 0, 0, count);
    return cast(linear(widened(x), reshape(weight, [columns, depth])), x.dtype);
  };
});

export const EXTRAS_MICROSOFT: OperatorTable = {
  "com.microsoft.MatMulBnb4": matMulBnb4,
  "com.microsoft.Inverse": direct(1, inverse),
  "com.microsoft.GridSample": SAMPLING.GridSample,
  "com.microsoft.GatherND": INDEXING.GatherND,
  "com.microsoft.Trilu": INDEXING.Trilu,
};
