/** A boolean argument. Unlike `bool` it takes a whole word, as every field of an argument block does. */
export type Flag = i32;

/** How elements are stored. @shared */
export enum ElementType {
  Float32,
  Float64,
  Float16,
  BFloat16,
  Int8,
  Uint8,
  Int16,
  Uint16,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Bool,
}

/** Word `index` of a table that the binding wrote with `steps.table`. @inline */
export function wordAt(table: usize, index: i32): i32 {
  return load<i32>(table + ((<usize>index) << 2));
}

/** The quotient, rounded up. @inline */
export function ceilDiv(dividend: i32, divisor: i32): i32 {
  return (dividend + divisor - 1) / divisor;
}
