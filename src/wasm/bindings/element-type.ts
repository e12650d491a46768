import { type DType, ITEM_SIZE, isFloat, isHalf } from "../../core/dtype.js";
import { ElementType } from "../generated/kernels.js";

export const ELEMENT_TYPE: Readonly<Record<DType, ElementType>> = {
  float32: ElementType.Float32,
  float64: ElementType.Float64,
  float16: ElementType.Float16,
  bfloat16: ElementType.BFloat16,
  int8: ElementType.Int8,
  uint8: ElementType.Uint8,
  int16: ElementType.Int16,
  uint16: ElementType.Uint16,
  int32: ElementType.Int32,
  uint32: ElementType.Uint32,
  int64: ElementType.Int64,
  uint64: ElementType.Uint64,
  bool: ElementType.Bool,
};

/** The narrowest type of lane that holds each value of `dtype`. */
export function lanesOf(dtype: DType): DType {
  if (isFloat(dtype)) return isHalf(dtype) ? "float32" : dtype;
  if (dtype === "uint8" || dtype === "bool") return "uint8";
  return dtype === "uint32" ? "int64" : ITEM_SIZE[dtype] < 4 ? "int32" : dtype;
}
