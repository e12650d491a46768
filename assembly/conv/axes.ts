import { Flag } from "../runtime/types";

/** One spatial dimension of a convolution. A table holds three: depth, height and width. */
@unmanaged
export class Axis {
  inputSize: i32;
  outputSize: i32;
  taps: i32;
  stride: i32;
  dilation: i32;
  padBefore: i32;
  /** In bytes, from one input pixel to the next. */
  inputStride: u32;
}

export const DEPTH = 0;
export const HEIGHT = 1;
export const WIDTH = 2;

/** @inline */
export function axisAt(axes: usize, index: i32): Axis {
  return changetype<Axis>(axes + offsetof<Axis>() * index);
}

/** The input that `tap` brings to `output`, or -1 if there is none. @inline */
export function sourceOf(axis: Axis, output: i32, tap: i32, transposed: Flag): i32 {
  let source = output * axis.stride + tap * axis.dilation - axis.padBefore;
  if (transposed) {
    const spread = output + axis.padBefore - tap * axis.dilation;
    source = spread % axis.stride === 0 ? spread / axis.stride : -1;
  }
  return <u32>source < <u32>axis.inputSize ? source : -1;
}
