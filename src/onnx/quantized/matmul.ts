import type { Value } from "../../core/value.js";
import { add, div, mul, sub } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { encodeQuotient } from "../../ops/quantized/convert.js";
import { type Factor, type Finish, quantizedMatmul } from "../../ops/quantized/product.js";
import { sum } from "../../ops/reduce.js";
import { unsqueeze } from "../../ops/view.js";

/** ONNX also allows scales and zero points for each row of `a`, and for each matrix of a batch. Those come after the kernel. */
export function generalMatmul(a: Factor, b: Factor, finish: Finish = {}): Value {
  const isUsual =
    [a.scale, a.zero].every((parameter) => !parameter?.rank) &&
    [b.scale, b.zero].every((parameter) => (parameter?.rank ?? 0) <= 1);
  if (isUsual) return quantizedMatmul(a, b, finish);

  const byRow = (parameter: Value): Value => (parameter.rank === 1 ? unsqueeze(parameter, 1) : parameter);
  const total = (codes: Value, dim: number): Value => cast(sum(codes, dim, true), "int32");
  const aZero = a.zero ? cast(byRow(a.zero), "int32") : 0;
  let sums = quantizedMatmul({ codes: a.codes }, { codes: b.codes });
  sums = sub(sums, mul(total(b.codes, -2), aZero));
  if (b.zero) {
    const bZero = cast(b.zero, "int32");
    sums = sub(sums, mul(bZero, total(a.codes, -1)));
    sums = add(sums, mul(mul(bZero, aZero), a.codes.shape[a.codes.rank - 1]));
  }
  if (!a.scale || !b.scale) return sums;

  const { bias, output } = finish;
  const biased = bias?.dtype === "int32" ? add(sums, bias) : sums;
  const floats = mul(cast(biased, "float32"), mul(cast(byRow(a.scale), "float32"), b.scale));
  const shifted = bias && biased === sums ? add(floats, bias) : floats;
  return output ? encodeQuotient(div(shifted, output.scale), output.zero, output.range) : shifted;
}
