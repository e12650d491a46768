// One element at a time, for the dtypes that have no vector path. The ops widen 16-bit floats before they get here.

import { readElement } from "../elementwise/convert";
import { ElementType } from "../runtime/types";

/** How two elements become one. @shared */
export enum Combiner {
  Replace,
  Add,
  Multiply,
  Max,
  Min,
}

/** @inline */
export function isFloatType(type: ElementType): bool {
  return type <= ElementType.Float64;
}

/** @inline */
export function loadReal(type: ElementType, address: usize): f64 {
  return type === ElementType.Float32 ? <f64>load<f32>(address) : load<f64>(address);
}

/** @inline */
export function storeReal(type: ElementType, address: usize, x: f64): void {
  if (type === ElementType.Float32) store<f32>(address, <f32>x);
  else store<f64>(address, x);
}

/** Wasm's `max` and `min` pass a NaN on. @inline */
export function combineReals(combiner: Combiner, a: f64, b: f64): f64 {
  if (combiner === Combiner.Add) return a + b;
  if (combiner === Combiner.Multiply) return a * b;
  return combiner === Combiner.Max ? max(a, b) : min(a, b);
}

/** @inline */
export function combineWholes(combiner: Combiner, type: ElementType, a: i64, b: i64): i64 {
  if (combiner === Combiner.Add) return a + b;
  if (combiner === Combiner.Multiply) return a * b;
  const isLess = type === ElementType.Uint64 ? <u64>a < <u64>b : a < b;
  return isLess === (combiner === Combiner.Max) ? b : a;
}

/** An unsigned number that sorts as the element does. Both zeros have one key, and every NaN has the greatest. @inline */
export function sortKey(type: ElementType, address: usize): u64 {
  if (!isFloatType(type)) return readElement<i64>(address, type) ^ (type === ElementType.Uint64 ? 0 : i64.MIN_VALUE);
  const x = loadReal(type, address) + 0;
  const bits = reinterpret<i64>(x);
  return x === x ? <u64>(bits ^ ((bits >> 63) | i64.MIN_VALUE)) : u64.MAX_VALUE;
}
