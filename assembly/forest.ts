// Ensembles of decision trees, in the tables that src/ops/forest.ts describes.

import { tileEnd } from "./layers/rows";

@unmanaged
export class ForestArgs {
  input: usize;
  output: usize;
  columns: usize;
  records: usize;
  rows: i32;
  rowsPerTile: i32;
  features: i32;
  columnCount: i32;
  trees: i32;
  targets: i32;
  /** Whether the input and the output are float64, and not float32. */
  isWide: i32;
  takesMaximum: i32;
}

/** The record after `record`, which reads the byte `column` of `row`. A leaf leads to itself. @inline */
function descend(records: usize, record: usize, row: usize, column: usize): usize {
  const isAtMost = <usize>(load<f64>(row + column) <= load<f64>(record));
  return records + load<u32>(record, 12) - (isAtMost << 4);
}

/** @inline */
function vote(records: usize, leaf: usize, scores: usize, takesMaximum: i32): void {
  let entry = records + load<u32>(leaf);
  do {
    const score = scores + load<u32>(entry, 8);
    store<f64>(score, takesMaximum ? max(load<f64>(score), load<f64>(entry)) : load<f64>(score) + load<f64>(entry));
    entry += 16;
  } while (load<u32>(entry - 4));
}

/**
 * Wasm has no gather, so four trees are walked side by side, with no branch on the data: their loads overlap. The scratch
 * has each row's columns and then its scores, as float64. @kernel
 */
export function forest(args: ForestArgs, tile: i32, scratch: usize): void {
  const first = tile * args.rowsPerTile;
  const rows = tileEnd(first, args.rowsPerTile, args.rows) - first;
  const records = args.records;
  const takesMaximum = args.takesMaximum;
  const scoresAt = (<usize>args.columnCount) << 3;
  const stride = scoresAt + ((<usize>args.targets) << 3);
  const end = scratch + stride * rows;

  for (let row = 0, at = scratch; row < rows; row++) {
    for (let column = 0; column < args.columnCount; column++, at += 8) {
      const code = load<i32>(args.columns + (column << 2));
      const index = <usize>((first + row) * args.features + (code >> 1));
      const x = args.isWide ? load<f64>(args.input + (index << 3)) : <f64>load<f32>(args.input + (index << 2));
      store<f64>(at, code & 1 ? -x : x);
    }
    for (let target = 0; target < args.targets; target++, at += 8) store<f64>(at, takesMaximum ? -Infinity : 0);
  }

  for (let roots = records, last = records + (args.trees << 4); roots < last; roots += 64) {
    for (let row = scratch; row < end; row += stride) {
      let a = roots;
      let b = roots + 16;
      let c = roots + 32;
      let d = roots + 48;
      while (true) {
        const columnA = load<u32>(a, 8);
        const columnB = load<u32>(b, 8);
        const columnC = load<u32>(c, 8);
        const columnD = load<u32>(d, 8);
        if (!(columnA | columnB | columnC | columnD)) break;
        a = descend(records, a, row, columnA);
        b = descend(records, b, row, columnB);
        c = descend(records, c, row, columnC);
        d = descend(records, d, row, columnD);
      }
      vote(records, a, row + scoresAt, takesMaximum);
      vote(records, b, row + scoresAt, takesMaximum);
      vote(records, c, row + scoresAt, takesMaximum);
      vote(records, d, row + scoresAt, takesMaximum);
    }
  }

  for (let row = scratch, index = <usize>(first * args.targets); row < end; row += stride) {
    for (let at = row + scoresAt; at < row + stride; at += 8, index++) {
      if (args.isWide) store<f64>(args.output + (index << 3), load<f64>(at));
      else store<f32>(args.output + (index << 2), <f32>load<f64>(at));
    }
  }
}
