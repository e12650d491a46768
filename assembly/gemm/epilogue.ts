import { Opcode } from "../elementwise/opcode";
import { unaryRow } from "../elementwise/vector";
import { clamp, storeLanes } from "../simd/lanes";
import { bytes } from "./loops";

/** output = curve(clamp(sum * scale + bias + residual)). The operands that are absent are 0. */
@unmanaged
export class Epilogue {
  output: usize;
  /** One float for each channel, as in `bias`. */
  scale: usize;
  bias: usize;
  /** Laid out as the output is. */
  residual: usize;
  low: f32;
  high: f32;
  /** `copy` for none. */
  curve: Opcode;
}

/** The scale of the channels from `channel` on, or 0. @inline */
export function scaleFrom(epilogue: Epilogue, channel: i32): usize {
  return epilogue.scale ? epilogue.scale + bytes(channel) : 0;
}

/** The bias of the channels from `channel` on, or 0. @inline */
export function biasFrom(epilogue: Epilogue, channel: i32): usize {
  return epilogue.bias ? epilogue.bias + bytes(channel) : 0;
}

/** The residual of the output at `place`, or 0. @inline */
export function residualFor(epilogue: Epilogue, place: usize): usize {
  return epilogue.residual ? epilogue.residual + (place - epilogue.output) : 0;
}

/**
 * Turns `count` sums, of the channels from `channel` on, into the output at `place`, which may be where they are.
 * `spare` is 16 bytes of scratch, and is written only after the sums are read.
 */
export function finishRow(epilogue: Epilogue, sums: usize, place: usize, channel: i32, count: i32, spare: usize): void {
  const scale = scaleFrom(epilogue, channel);
  const bias = biasFrom(epilogue, channel);
  const residual = residualFor(epilogue, place);
  const low = f32x4.splat(epilogue.low);
  const high = f32x4.splat(epilogue.high);
  let at: usize = 0;
  // The commonest case takes two vectors for each test.
  for (const whole = bias && !scale ? bytes(count & ~7) : 0; at !== whole; at += 32) {
    let left = f32x4.add(v128.load(sums + at), v128.load(bias + at));
    let right = f32x4.add(v128.load(sums + at, 16), v128.load(bias + at, 16));
    if (residual) {
      left = f32x4.add(left, v128.load(residual + at));
      right = f32x4.add(right, v128.load(residual + at, 16));
    }
    v128.store(place + at, clamp(left, low, high));
    v128.store(place + at, clamp(right, low, high), 16);
  }
  for (let left = count - <i32>(at >> 2); left > 0; at += 16, left -= 4) {
    let x = v128.load(sums + at);
    if (scale) x = f32x4.mul(x, v128.load(scale + at));
    if (bias) x = f32x4.add(x, v128.load(bias + at));
    if (residual) x = f32x4.add(x, v128.load(residual + at));
    storeLanes(place + at, clamp(x, low, high), left);
  }
  if (epilogue.curve !== Opcode.copy) unaryRow(epilogue.curve, place, count, spare);
}
