// What matrix products and convolutions share for the dtypes that have no kernel.

import { checkValue } from "../core/apply.js";
import { type DType, isBigInteger, isFloat, isHalf } from "../core/dtype.js";
import type { TypedArray } from "../core/host-array.js";
import type { Value } from "../core/value.js";
import { add } from "./arithmetic.js";
import { cast } from "./copy.js";
import { checkFactorTypes, checkPerChannel, type ProductInputs } from "./epilogue.js";
import { reshape } from "./view.js";

/**
 * `product` of two factors plus a bias along `channelDim`, in any dtype. Float32 adds the bias in the epilogue, 16-bit
 * floats go through float32, and the others add it afterwards.
 */
export function biasedProduct(
  who: string,
  [a, b, bias]: readonly [Value, Value, Value | undefined],
  channelDim: number,
  product: (inputs: ProductInputs) => Value,
): Value {
  checkFactorTypes(who, a, b);
  if (bias !== undefined) checkFactorTypes(who, a, checkValue(who, bias));
  if (a.dtype === "float32") return product([a, b, undefined, bias]);
  if (isHalf(a.dtype)) {
    return cast(product([cast(a, "float32"), cast(b, "float32"), undefined, bias && cast(bias, "float32")]), a.dtype);
  }
  const result = product([a, b]);
  if (!bias) return result;
  const [channels, ...inner] = result.shape.slice(channelDim);
  checkPerChannel(who, "bias", bias, channels);
  return add(result, reshape(bias, [channels, ...inner.map(() => 1)]));
}

/** `sums[at] += a[i] * b[j]` */
export type MultiplyAdd = (at: number, i: number, j: number) => void;

/** Integers are exact, and wrap. */
export function hostMultiplyAdd(dtype: DType, sums: TypedArray, a: TypedArray, b: TypedArray): MultiplyAdd {
  // Bigints multiply and add with the same operators as numbers.
  const [total, left, right] = [sums, a, b] as Float64Array[];
  if (isFloat(dtype) || isBigInteger(dtype)) {
    return (at, i, j) => {
      total[at] += left[i] * right[j];
    };
  }
  return (at, i, j) => {
    total[at] += Math.imul(left[i], right[j]);
  };
}
