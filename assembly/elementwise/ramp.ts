// Evenly spaced numbers, computed in float64 and then cast.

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

/** A tile is a block. Needs a register of scratch, and the spare ones. @kernel */
export function ramp(args: RampArgs, tile: i32, scratch: usize): void {
  const output = changetype<Operand>(args.output);
  const first = tile * BLOCK_ELEMENTS;
  const count = min(BLOCK_ELEMENTS, args.count - first);
  const origin = v128.load64_splat(args.originStepAndPlace);
  const step = v128.load64_splat(args.originStepAndPlace, 8);
  const place = <f64>first - load<f64>(args.originStepAndPlace, 16);
  const two = f64x2.splat(2);
  let places = f64x2(place, place + 1);
  for (let to = scratch, end = to + (count << 3); to < end; to += 16, places = f64x2.add(places, two)) {
    v128.store(to, f64x2.add(origin, f64x2.mul(places, step)));
  }
  const target = output.address + first * output.columnStride;
  storeBlock(output, target, 1, count, ElementType.Float64, scratch, false, scratch + REGISTER_BYTES);
}
