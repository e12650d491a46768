import { Flag } from "../runtime/types";
import { byteDot, saturatingByteDot } from "../simd/byte-dot";

/** Three vectors: weights, codes and sums. They come from memory so that no optimizer can work the answer out. */
@unmanaged
export class ProbeArgs {
  vectors: usize;
  saturating: Flag;
}

/** @kernel */
export function probeByteDot(args: ProbeArgs, _tile: i32, _scratch: usize): void {
  const at = args.vectors;
  const weights = v128.load(at);
  const codes = v128.load(at, 16);
  const sums = v128.load(at, 32);
  if (args.saturating) v128.store(at, saturatingByteDot(weights, codes, sums, i16x8.splat(1)), 32);
  else v128.store(at, byteDot(weights, codes, sums), 32);
}
