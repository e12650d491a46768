import type { DType } from "../../core/dtype.js";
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
