// Reductions. Floats keep their type, and integers come out in 64 bits.

import { Opcode } from "../elementwise/opcode";
import { ceilDiv, ElementType } from "../runtime/types";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { foldInLanes, MOST_TOTALS } from "./lanes";
import { Combiner, isFloatType, loadReal, storeReal } from "./scalar";
import { countFlags, foldColumnsBy, foldRowBy, foldShortRows } from "./vector";

@unmanaged
export class FoldArgs extends AxisArgs {
  combiner: Combiner;
  /** What the terms are combined as, if not by a float32 kernel. */
  lanes: ElementType;
  /** Lines are cut into chunks this long, and the target is [outer, chunks, inner]. */
  chunk: i32;
  /** Float results are divided by this, which makes a sum a mean. */
  divisor: i32;
}

/** Up to this many elements for an outer index, the lanes are better spent on many of those. */
const FEW_ELEMENTS: i32 = 12;

/** @inline */
function opcodeOf(combiner: Combiner): Opcode {
  if (combiner <= Combiner.Multiply) return combiner === Combiner.Add ? Opcode.add : Opcode.mul;
  return combiner === Combiner.Max ? Opcode.maximum : Opcode.minimum;
}

/** Folds each chunk of each line to one element. Consecutive tiles take the chunks of one block. Needs `FOLD_SCRATCH`. @kernel */
export function foldLines(args: FoldArgs, tile: i32, scratch: usize): void {
  const type = args.type;
  const combiner = args.combiner;
  const chunks = ceilDiv(args.length, args.chunk);
  const chunk = tile % chunks;
  const length = min(args.chunk, args.length - chunk * args.chunk);
  const step = lineStep(args);
  const resultType = isFloatType(type) ? type : ElementType.Int64;
  const size: usize = type === ElementType.Float32 ? 4 : 8;
  const inner = firstInner(args, tile / chunks);
  const columns = min(args.innerPerTile, args.inner - inner);
  const first = firstOuter(args, tile / chunks);
  const isShort = args.length * args.inner <= FEW_ELEMENTS;
  const isFloat32 = type === ElementType.Float32 && !isShort;
  const countsFlags = type === ElementType.Bool && args.inner === 1 && combiner === Combiner.Add && !isShort;
  const outersAtOnce = isShort ? MOST_TOTALS / columns : 1;
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer += outersAtOnce) {
    const outers = min(outersAtOnce, end - outer);
    const source = lineAt(args, outer, inner) + step * chunk * args.chunk;
    const target = args.target + ((<usize>outer * chunks + chunk) * args.inner + inner) * size;
    if (isFloat32 && args.inner === 1) store<f32>(target, foldRowBy(combiner, source, length));
    else if (isFloat32) foldColumnsBy(combiner, source, step, length, target, columns);
    else if (type === ElementType.Float32 && args.inner === 1 && outers >= 4)
      foldShortRows(combiner, source, length, outers, target);
    else if (countsFlags) store<i64>(target, countFlags(source, length));
    else {
      for (let column = 0; column < columns; column += MOST_TOTALS) {
        const from = source + column * args.itemSize;
        const count = min(MOST_TOTALS, columns - column);
        foldInLanes(
          opcodeOf(combiner),
          type,
          args.lanes,
          resultType,
          from,
          step,
          outers,
          length,
          count,
          target + column * size,
          scratch,
        );
      }
    }
    if (args.divisor === 1) continue;
    for (let left = outers * columns, at = target; left > 0; left--, at += size)
      storeReal(type, at, loadReal(type, at) / args.divisor);
  }
}
