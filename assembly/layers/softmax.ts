import { ceilDiv, Flag } from "../runtime/types";
import { multiplyAdd } from "../simd/lanes";
import { expOfNonPositive, log } from "../simd/math";
import { exponentiateRow, floats, RowArgs, rescaleRow, rowDot, rowMaximum, rowSum, storeInRow, tileEnd } from "./rows";

@unmanaged
export class SoftmaxArgs extends RowArgs {
  logarithmic: Flag;
}

/** One copy for both kernels, which need it once for each row or column. */
function logOfTotals(totals: v128): v128 {
  return log(totals);
}

/** Softmax along the innermost dimension. @kernel */
export function softmaxRows(args: SoftmaxArgs, tile: i32, _scratch: usize): void {
  const bytes = floats(args.size);
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    const input = args.input + bytes * row;
    const output = args.output + bytes * row;
    const maximum = rowMaximum(input, bytes);
    const total = exponentiateRow(input, output, bytes, maximum, 1);
    if (args.logarithmic) {
      const logTotal = f32x4.extract_lane(logOfTotals(f32x4.splat(total)), 0);
      rescaleRow(input, output, bytes, maximum, 1, -logTotal);
    } else rescaleRow(output, output, bytes, 0, 1 / total, 0);
  }
}

/** The input is [outer, size, columns]. A tile is up to `columnsPerTile` columns, a multiple of 4, of one matrix. */
@unmanaged
export class SoftmaxColumnsArgs {
  input: usize;
  output: usize;
  size: i32;
  columns: i32;
  columnsPerTile: i32;
  logarithmic: Flag;
}

/** Softmax along any other dimension. The scratch holds a maximum and a total for each column. @kernel */
export function softmaxColumns(args: SoftmaxColumnsArgs, tile: i32, scratch: usize): void {
  const tilesAcross = ceilDiv(args.columns, args.columnsPerTile);
  const firstColumn = (tile % tilesAcross) * args.columnsPerTile;
  const bytes = floats(min(args.columnsPerTile, args.columns - firstColumn));
  const pitch = floats(args.columns);
  const height = pitch * args.size;
  const start = height * (tile / tilesAcross) + floats(firstColumn);
  const input = args.input + start;
  const output = args.output + start;
  const maxima = scratch;
  const totals = scratch + floats(args.columnsPerTile);
  const logarithmic = args.logarithmic;

  for (let at: usize = 0; at < bytes; at += 16) {
    v128.store(maxima + at, f32x4.splat(-Infinity));
    v128.store(totals + at, f32x4.splat(0));
  }
  for (let row: usize = 0; row < height; row += pitch) {
    for (let at: usize = 0; at < bytes; at += 16) {
      v128.store(maxima + at, f32x4.pmax(v128.load(maxima + at), v128.load(input + row + at)));
    }
  }
  for (let row: usize = 0; row < height; row += pitch) {
    for (let at: usize = 0; at < bytes; at += 16) {
      const shifted = f32x4.sub(v128.load(input + row + at), v128.load(maxima + at));
      const power = expOfNonPositive(shifted);
      v128.store(totals + at, f32x4.add(v128.load(totals + at), power));
      storeInRow(output + row, at, bytes, logarithmic ? shifted : power);
    }
  }
  for (let at: usize = 0; at < bytes; at += 16) {
    const total = v128.load(totals + at);
    v128.store(totals + at, logarithmic ? logOfTotals(total) : f32x4.div(f32x4.splat(1), total));
  }
  for (let row: usize = 0; row < height; row += pitch) {
    for (let at: usize = 0; at < bytes; at += 16) {
      const held = v128.load(output + row + at);
      const correction = v128.load(totals + at);
      storeInRow(output + row, at, bytes, logarithmic ? f32x4.sub(held, correction) : f32x4.mul(held, correction));
    }
  }
}

/** The input is the result of the forward pass. */
@unmanaged
export class SoftmaxBackwardArgs extends SoftmaxArgs {
  grad: usize;
}

/** @kernel */
export function softmaxBackwardRows(args: SoftmaxBackwardArgs, tile: i32, _scratch: usize): void {
  const bytes = floats(args.size);
  const first = tile * args.rowsPerTile;
  for (let row = first, end = tileEnd(first, args.rowsPerTile, args.rows); row < end; row++) {
    const y = args.input + bytes * row;
    const grad = args.grad + bytes * row;
    const output = args.output + bytes * row;
    if (args.logarithmic) {
      const minusTotal = f32x4.splat(<f32>-rowSum(grad, bytes));
      for (let at: usize = 0; at < bytes; at += 16) {
        const share = expOfNonPositive(v128.load(y + at));
        storeInRow(output, at, bytes, multiplyAdd(share, minusTotal, v128.load(grad + at)));
      }
    } else {
      const expected = f32x4.splat(<f32>rowDot(y, grad, bytes));
      for (let at: usize = 0; at < bytes; at += 16) {
        storeInRow(output, at, bytes, f32x4.mul(v128.load(y + at), f32x4.sub(v128.load(grad + at), expected)));
      }
    }
  }
}
