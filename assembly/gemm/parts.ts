import { bytes } from "./loops";
import { addRow } from "./rows";

/** @shared */
export const SUM_PARTS_TILE: i32 = 2048;

@unmanaged
export class SumPartsArgs {
  /** [parts][count] */
  sums: usize;
  parts: i32;
  count: i32;
}

/** Adds the other parts of a sum to the first, in order. @kernel */
export function sumParts(args: SumPartsArgs, tile: i32, _scratch: usize): void {
  const first = tile * SUM_PARTS_TILE;
  const total = args.sums + bytes(first);
  for (let part = 1; part < args.parts; part++) {
    addRow(total + bytes(part * args.count), total, min(SUM_PARTS_TILE, args.count - first));
  }
}
