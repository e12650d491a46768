// Operators that read weights in their stored width. The pass in ../stored-weights.ts makes the two private ones.

import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { Value } from "../../core/value.js";
import { mul, sub } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import {
  type BlockFormat,
  type BlockwiseParts,
  checkBlockwise,
  repackBlockwise,
} from "../../ops/quantized/blockwise.js";
import { fieldsOf } from "../../ops/stored/expansion.js";
import type { MatrixForm } from "../../ops/stored/form.js";
import { type StoredMatrix, storedLinear, storedRows } from "../../ops/stored/matrix.js";
import { bitcast, narrow, reshape } from "../../ops/view.js";
import type { Attributes } from "../attributes.js";
import { type OperatorTable, operator } from "../operator.js";
import { checkRank } from "./arguments.js";

/** What a private node knows of its weight. It is the JSON of the node's one attribute, "reading". */
export interface WeightReading extends MatrixForm {
  /** The node that it stands for, to name in errors. */
  readonly opType: string;
  /** Floats come as their bits, since a model's 16-bit floats are otherwise widened. */
  readonly dtype: Value["dtype"];
  readonly precise?: boolean;
}

/** The `accuracy_level` by which a model allows its activations to be rounded to 8 bits. */
const INT8_ACCURACY = 4;

export function isPrecise(attributes: Attributes): boolean {
  return attributes.int("accuracy_level", 0) !== INT8_ACCURACY;
}

export function nBitsOf(attributes: Attributes): BlockFormat & { readonly precise: boolean } {
  if (attributes.flag("weight_prepacked")) fail("UNSUPPORTED", "MatMulNBits: the weight is packed for another device");
  return {
    depth: attributes.int("K"),
    columns: attributes.int("N"),
    bits: attributes.int("bits", 4),
    blockSize: attributes.int("block_size"),
    precise: isPrecise(attributes),
  };
}

function multiply(who: string, x: Value, weight: StoredMatrix, bias: Value | undefined, precise?: boolean): Value {
  if (!isFloat(x.dtype)) fail("DTYPE", `${who}: the input must be floats, not ${x.dtype}`);
  if (x.shape.at(-1) !== weight.depth || (who === "Gemm" && x.rank !== 2)) {
    fail("SHAPE", `${who}: inner sizes differ: ${x} @ [${weight.depth}, ${weight.rows}]`);
  }
  return cast(storedLinear(cast(x, "float32"), weight, bias && cast(bias, "float32"), precise), x.dtype);
}

/** The weight as floats, where `groups` names the block whose scale and zero point each input feature takes. */
function regrouped([codes, scales, zeros]: BlockwiseParts, groups: Value, format: BlockFormat): StoredMatrix {
  const { columns: rows, depth, bits } = format;
  checkRank("MatMulNBits", "g_idx", groups, 1);
  const floatRows = (part: Value): Value => {
    const matrix = reshape(part, [rows, -1]);
    return cast(isFloat(part.dtype) ? matrix : fieldsOf(matrix, bits), "float32");
  };
  const byFeature = (part: Value): Value => indexSelect(floatRows(part), 1, narrow(groups, 0, 0, depth));
  const centred = sub(narrow(floatRows(codes), 1, 0, depth), zeros ? byFeature(zeros) : 2 ** (bits - 1));
  return { rows, depth, data: mul(centred, byFeature(scales)) };
}

export const STORED: OperatorTable = {
  // The pass leaves this one only where its weight is computed, belongs to a subgraph, or has `g_idx`.
  "com.microsoft.MatMulNBits": operator([3, 6], (node) => {
    const { precise, ...format } = nBitsOf(node.attributes);
    return ([x, codes, scales, zeros, groups, bias]) => {
      const parts = [codes, scales, zeros] as const;
      checkBlockwise(node.opType, parts, format);
      const weight = groups ? regrouped(parts, groups, format) : repackBlockwise(parts, format);
      return multiply(node.opType, x, weight, bias, precise);
    };
  }),
  "lanewise.StoredMatMul": operator([2, 3], ({ attributes }) => {
    const { opType, dtype, precise, ...form }: WeightReading = JSON.parse(attributes.string("reading"));
    return ([x, data, bias]) => multiply(opType, x, { ...form, data: bitcast(data, dtype) }, bias, precise);
  }),
  // The last input has the dtype of the result, and is widened if the model's 16-bit floats are.
  "lanewise.StoredGather": operator(3, ({ attributes }) => {
    const { dtype, ...form }: WeightReading = JSON.parse(attributes.string("reading"));
    return ([data, ids, like]) => cast(storedRows({ ...form, data: bitcast(data, dtype) }, ids, true), like.dtype);
  }),
};
