import { checkChoice } from "./arguments.js";

/** The type of a tensor's elements. 16-bit floats are stored in 16 bits and computed in float32. */
export type DType =
  | "float32"
  | "float64"
  | "float16"
  | "bfloat16"
  | "int8"
  | "uint8"
  | "int16"
  | "uint16"
  | "int32"
  | "uint32"
  | "int64"
  | "uint64"
  | "bool";

/** One element, as JavaScript holds it. */
export type Scalar = number | bigint | boolean;

export const ITEM_SIZE: Readonly<Record<DType, number>> = {
  float32: 4,
  float64: 8,
  float16: 2,
  bfloat16: 2,
  int8: 1,
  uint8: 1,
  int16: 2,
  uint16: 2,
  int32: 4,
  uint32: 4,
  int64: 8,
  uint64: 8,
  bool: 1,
};

export const DTYPES = /* @__PURE__ */ Object.keys(ITEM_SIZE) as readonly DType[];

export function checkDType(who: string, dtype: unknown): DType {
  return checkChoice(who, "dtype", dtype, DTYPES);
}

export function isFloat(dtype: DType): boolean {
  return dtype === "float32" || dtype === "float64" || isHalf(dtype);
}

export function isHalf(dtype: DType): dtype is "float16" | "bfloat16" {
  return dtype === "float16" || dtype === "bfloat16";
}

export function isInteger(dtype: DType): boolean {
  return dtype !== "bool" && !isFloat(dtype);
}

function isUnsigned(dtype: DType): boolean {
  return dtype.startsWith("u");
}

/** The dtypes that JavaScript holds as bigints. */
export function isBigInteger(dtype: DType): dtype is "int64" | "uint64" {
  return dtype === "int64" || dtype === "uint64";
}

/** The least and the greatest value of an integer dtype. */
export function integerRange(dtype: DType): readonly [bigint, bigint] {
  const count = 1n << BigInt(8 * ITEM_SIZE[dtype]);
  return isUnsigned(dtype) ? [0n, count - 1n] : [-count / 2n, count / 2n - 1n];
}

/** bool, then integers, then floats: mixed arithmetic takes the higher kind. */
export function kindOf(dtype: DType): number {
  return isFloat(dtype) ? 2 : dtype === "bool" ? 0 : 1;
}

/** PyTorch's promotion. Where it has no rule, for wide unsigned types, this takes the next signed type, up to int64. */
export function promoteTypes(a: DType, b: DType): DType {
  if (a === b) return a;
  if (kindOf(a) !== kindOf(b)) return kindOf(a) > kindOf(b) ? a : b;
  if (isHalf(a) && isHalf(b)) return "float32";
  const wider = ITEM_SIZE[a] > ITEM_SIZE[b] ? a : b;
  if (isUnsigned(a) === isUnsigned(b)) return wider;
  const [unsigned, signed] = isUnsigned(a) ? [a, b] : [b, a];
  if (ITEM_SIZE[signed] > ITEM_SIZE[unsigned]) return signed;
  return unsigned === "uint8" ? "int16" : unsigned === "uint16" ? "int32" : "int64";
}
