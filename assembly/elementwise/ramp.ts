// Evenly spaced numbers, computed in float64, or in int32 where that holds them, and then cast.

import { ElementType } from "../runtime/types";
import { Operand, REGISTER_BYTES, storeBlock } from "./block";
import { BLOCK_ELEMENTS } from "./kernel";

@unmanaged
export class RampArgs {
  /** An `Operand`, of one row. */
  output: usize;
  count: i32;
  /** Three float64s. Element `i` is `origin + (i - originAt) * step`. */
  originStepAndPlace: usize;
}

/** @inline */
function isInt32(x: f64): bool {
  return <f64>(<i32>x) === x;
}

/** A tile is a block. Needs a register of scratch, and the spare ones. @kernel */
export function ramp(args: RampArgs, tile: i32, scratch: usize): void {
  const output = changetype<Operand>(args.output);
  const first = tile * BLOCK_ELEMENTS;
  const count = min(BLOCK_ELEMENTS, args.count - first);
  const origin = load<f64>(args.originStepAndPlace);
  const step = load<f64>(args.originStepAndPlace, 8);
  const place = <f64>first - load<f64>(args.originStepAndPlace, 16);
  const start = origin + place * step;
  const isWhole = isInt32(origin) && isInt32(step) && isInt32(start) && isInt32(start + step * count);
  if (isWhole) {
    const steps = i32x4.splat(<i32>step);
    const stride = i32x4.shl(steps, 2);
    let numbers = i32x4.add(i32x4.splat(<i32>start), i32x4.mul(i32x4(0, 1, 2, 3), steps));
    for (let to = scratch, end = to + (count << 2); to < end; to += 16, numbers = i32x4.add(numbers, stride)) {
      v128.store(to, numbers);
    }
  } else {
    const origins = f64x2.splat(origin);
    const steps = f64x2.splat(step);
    const two = f64x2.splat(2);
    let places = f64x2(place, place + 1);
    for (let to = scratch, end = to + (count << 3); to < end; to += 16, places = f64x2.add(places, two)) {
      v128.store(to, f64x2.add(origins, f64x2.mul(places, steps)));
    }
  }
  const target = output.address + first * output.columnStride;
  storeBlock(
    output,
    target,
    1,
    count,
    isWhole ? ElementType.Int32 : ElementType.Float64,
    scratch,
    false,
    scratch + REGISTER_BYTES,
  );
}
