// Between a filter's taps and its points. Weights are few beside pixels, so this is driven by a matrix, not unrolled.

import { bytes } from "../gemm/loops";
import { addWeightedRow, clearRow } from "../gemm/rows";

/** How many floats of each plane one tile of `transformPlanes` takes. @shared */
export const PLANE_BLOCK: i32 = 128;

@unmanaged
export class TransformPlanesArgs {
  /** [inputs][inputs][count], where `count` is a multiple of 4. */
  from: usize;
  inputs: i32;
  /** [outputs][outputs][count] */
  to: usize;
  outputs: i32;
  count: i32;
  /** [outputs][inputs] floats. */
  matrix: usize;
}

/** to = matrix @ from @ matrix.T, for each of `count` squares. Scratch: the first product. @kernel */
export function transformPlanes(args: TransformPlanesArgs, tile: i32, scratch: usize): void {
  const first = tile * PLANE_BLOCK;
  const count = min(PLANE_BLOCK, args.count - first);
  const plane = bytes(args.count);
  const block = bytes(PLANE_BLOCK);
  for (let y = 0; y < args.inputs; y++) {
    const from = args.from + plane * args.inputs * y + bytes(first);
    transformLine(args, from, plane, scratch + block * args.outputs * y, block, count);
  }
  for (let x = 0; x < args.outputs; x++) {
    const to = args.to + plane * x + bytes(first);
    transformLine(args, scratch + block * x, block * args.outputs, to, plane * args.outputs, count);
  }
}

function transformLine(
  args: TransformPlanesArgs,
  from: usize,
  fromStep: usize,
  to: usize,
  toStep: usize,
  count: i32,
): void {
  for (let output = 0; output < args.outputs; output++, to += toStep) {
    clearRow(to, count);
    for (let input = 0; input < args.inputs; input++) {
      const weight = load<f32>(args.matrix + bytes(output * args.inputs + input));
      if (weight !== 0) addWeightedRow(weight, from + fromStep * input, to, count);
    }
  }
}
