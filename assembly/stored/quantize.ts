import { readVector, sizeShift } from "../elementwise/convert";
import { ElementType } from "../runtime/types";
import { toFloat16 } from "../simd/half";
import { choose, storeTransposed } from "../simd/lanes";

@unmanaged
export class QuantizePanelsArgs {
  floats: usize;
  type: ElementType;
  rows: i32;
  /** A multiple of 32. */
  depth: i32;
  /** 8 for Q8_0, or 4 for Q4_0. */
  bits: i32;
  panels: usize;
  panelBytes: u32;
  codesAt: u32;
}

/** Rounds 4 rows to one panel, as ggml's reference does. A lane is a row. Scratch: a vector for each of 32 steps. @kernel */
export function quantizePanel(args: QuantizePanelsArgs, tile: i32, scratch: usize): void {
  const type = args.type;
  const shift = sizeShift(type);
  const isBytes = args.bits === 8;
  const rowBytes = (<usize>args.depth) << shift;
  const lastRow = args.rows - 1 - 4 * tile;
  const panel = args.panels + args.panelBytes * tile;
  const end = scratch + 512;
  // Just under a half, so that a sum that is cut gives the nearest integer, with ties away from zero.
  const nudge = f32x4.splat(isBytes ? 0.49999997 : 8.5);
  const signs = isBytes ? f32x4.splat(-0.0) : f32x4.splat(0);
  let from = args.floats + rowBytes * 4 * tile;
  let codes = panel + args.codesAt;
  v128.store(codes - 16, i32x4.splat(0));
  for (let block = 0; block < args.depth >> 5; block++, codes += args.bits << 4) {
    for (let to = scratch; to !== end; to += 64, from += 4 << shift) {
      storeTransposed(
        readVector(from, type),
        readVector(from + rowBytes * min(1, lastRow), type),
        readVector(from + rowBytes * min(2, lastRow), type),
        readVector(from + rowBytes * min(3, lastRow), type),
        to,
        16,
      );
    }
    // The first weight of the largest magnitude, or a NaN, which then reaches every product through the scale.
    let peak = f32x4.splat(0);
    let magnitude = peak;
    for (let at = scratch; at !== end; at += 16) {
      const candidate = f32x4.abs(v128.load(at));
      peak = choose(i32x4.gt_s(candidate, magnitude), v128.load(at), peak);
      magnitude = i32x4.max_s(magnitude, candidate);
    }
    const scale = isBytes ? f32x4.div(magnitude, f32x4.splat(127)) : f32x4.div(peak, f32x4.splat(-8));
    const factor = v128.and(f32x4.div(f32x4.splat(1), scale), f32x4.ne(scale, f32x4.splat(0)));
    const halves = toFloat16(scale);
    v128.store64_lane(panel + (block << 3), i16x8.narrow_i32x4_u(halves, halves), 0);
    for (let j = 0; j < 8; j++) {
      let quad = i32x4.splat(0);
      for (let i = 3; i >= 0; i--) {
        const steps = f32x4.mul(v128.load(scratch + (j << 6) + (i << 4)), factor);
        const whole = i32x4.trunc_sat_f32x4_s(f32x4.add(steps, v128.or(nudge, v128.and(steps, signs))));
        const code = isBytes ? i32x4.add(whole, i32x4.splat(128)) : whole;
        quad = v128.or(i32x4.shl(quad, 8), i32x4.min_u(code, i32x4.splat(isBytes ? 255 : 15)));
      }
      const to = codes + ((j & (args.bits - 1)) << 4);
      v128.store(to, j < args.bits ? quad : v128.or(v128.load(to), i32x4.shl(quad, 4)));
    }
  }
}
