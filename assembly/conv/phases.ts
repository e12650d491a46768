// Between a line of pixels and its phases: pixel `i * step + phase` of the line is float `i` of that phase's plane.
// Both ways go by blocks of 4 by 4, so the line and the planes must have room for whole blocks.

import { bytes } from "../gemm/loops";
import { storeTransposed } from "../simd/lanes";

/** Takes `count` floats to each plane. There may be more phases than `step`, or fewer. */
export function splitPhases(line: usize, step: i32, phases: i32, planes: usize, pitch: usize, count: i32): void {
  if (step === 2) {
    for (const end = planes + bytes(count); planes < end; planes += 16, line += 32) {
      v128.store(planes, v128.shuffle<f32>(v128.load(line), v128.load(line, 16), 0, 2, 4, 6));
      v128.store(planes + pitch, v128.shuffle<f32>(v128.load(line), v128.load(line, 16), 1, 3, 5, 7));
    }
    return;
  }
  for (let phase = 0; phase < phases; phase += 4) {
    transposeBlocks(line + bytes(phase), bytes(step), bytes(4 * step), planes + pitch * phase, pitch, 16, count);
  }
}

/** The last block goes first, since what it writes past the last phase lands on the first phases of the next pixel. */
export function joinPhases(planes: usize, pitch: usize, phases: i32, line: usize, count: i32): void {
  if (phases === 2) {
    for (const end = planes + bytes(count); planes < end; planes += 16, line += 32) {
      const even = v128.load(planes);
      const odd = v128.load(planes + pitch);
      v128.store(line, v128.shuffle<f32>(even, odd, 0, 4, 1, 5));
      v128.store(line, v128.shuffle<f32>(even, odd, 2, 6, 3, 7), 16);
    }
    return;
  }
  for (let phase = (phases - 1) & ~3; phase >= 0; phase -= 4) {
    transposeBlocks(planes + pitch * phase, pitch, 16, line + bytes(phase), bytes(phases), bytes(4 * phases), count);
  }
}

/** A stride leads to the next row of a block, and a step to the next block. */
function transposeBlocks(
  from: usize,
  fromStride: usize,
  fromStep: usize,
  to: usize,
  toStride: usize,
  toStep: usize,
  count: i32,
): void {
  for (; count > 0; count -= 4, from += fromStep, to += toStep) {
    const third = from + 2 * fromStride;
    const a = v128.load(from);
    storeTransposed(a, v128.load(from + fromStride), v128.load(third), v128.load(third + fromStride), to, toStride);
  }
}
