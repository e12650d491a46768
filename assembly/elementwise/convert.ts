// Reads and writes elements of any type as the type that a kernel computes in. Floats become integers as in a cast:
// the fraction is cut, and what does not fit wraps.

import { ElementType } from "../runtime/types";
import { fromBFloat16, fromFloat16, toBFloat16, toFloat16 } from "../simd/half";

/** log2 of an element's size. @inline */
export function sizeShift(type: ElementType): usize {
  // Two bits for each type, in the enum's order.
  return (0b00_11_11_10_10_01_01_00_00_01_01_11_10 >> (type << 1)) & 3;
}

export function readElement<T extends number>(address: usize, type: ElementType): T {
  // biome-ignore format: a table, one type to a line
  switch (type) {
    case ElementType.Float32: return <T>load<f32>(address);
    case ElementType.Float64: return <T>load<f64>(address);
    case ElementType.Float16: return <T>f32x4.extract_lane(fromFloat16(i32x4.splat(load<u16>(address))), 0);
    case ElementType.BFloat16: return <T>reinterpret<f32>(<u32>load<u16>(address) << 16);
    case ElementType.Int8: return <T>load<i8>(address);
    case ElementType.Int16: return <T>load<i16>(address);
    case ElementType.Uint16: return <T>load<u16>(address);
    case ElementType.Int32: return <T>load<i32>(address);
    case ElementType.Uint32: return <T>load<u32>(address);
    case ElementType.Int64: return <T>load<i64>(address);
    case ElementType.Uint64: return <T>load<u64>(address);
    default: return <T>load<u8>(address);
  }
}

export function writeElement<T extends number>(address: usize, type: ElementType, value: T): void {
  // biome-ignore format: a table, one type to a line
  switch (type) {
    case ElementType.Float32: store<f32>(address, <f32>value); break;
    case ElementType.Float64: store<f64>(address, <f64>value); break;
    case ElementType.Float16: v128.store16_lane(address, toFloat16(f32x4.splat(<f32>value)), 0); break;
    case ElementType.BFloat16: v128.store16_lane(address, toBFloat16(f32x4.splat(<f32>value)), 0); break;
    case ElementType.Int8: case ElementType.Uint8: store<u8>(address, <u8>(<i64>value)); break;
    case ElementType.Int16: case ElementType.Uint16: store<u16>(address, <u16>(<i64>value)); break;
    case ElementType.Int32: case ElementType.Uint32: store<u32>(address, <u32>(<i64>value)); break;
    case ElementType.Int64: store<i64>(address, <i64>value); break;
    case ElementType.Uint64: store<u64>(address, value < 0 ? <u64>(<i64>value) : <u64>value); break;
    default: store<u8>(address, u8(value !== 0));
  }
}

/** Four neighbouring floats of 16 or 32 bits, as float32. */
export function readVector(address: usize, type: ElementType): v128 {
  if (type === ElementType.Float32) return v128.load(address);
  return type === ElementType.Float16 ? fromFloat16(v128.load16x4_u(address)) : fromBFloat16(v128.load16x4_u(address));
}
