import { byteDot } from "../simd/byte-dot";

/** Three vectors: weights, codes and sums. They come from memory so that no optimizer can work the answer out. */
@unmanaged
export class ProbeArgs {
  vectors: usize;
}

/** @kernel */
export function probeByteDot(args: ProbeArgs, _tile: i32, _scratch: usize): void {
  const at = args.vectors;
  v128.store(at, byteDot(v128.load(at), v128.load(at, 16), v128.load(at, 32)), 32);
}
