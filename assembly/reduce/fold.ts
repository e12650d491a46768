// Reductions and scans. Floats keep their type, and integers come out in 64 bits.

import { readElement } from "../elementwise/convert";
import { ceilDiv, ElementType } from "../runtime/types";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { Combiner, combineReals, combineWholes, isFloatType, loadReal, storeReal } from "./scalar";
import { countFlags, foldColumnsBy, foldRowBy } from "./vector";

@unmanaged
export class ScanArgs extends AxisArgs {
  combiner: Combiner;
}

@unmanaged
export class FoldArgs extends ScanArgs {
  /** Lines are cut into chunks this long, and the target is [outer, chunks, inner]. */
  chunk: i32;
  /** Float results are divided by this, which makes a sum a mean. */
  divisor: i32;
}

/** Adjacent lines take turns of this many elements, so that each cache line is used up while it is near. */
const ELEMENTS_PER_TURN: i32 = 4;

/**
 * Takes `count` more elements of a line into the 64-bit total at `carry`, which the first element of a line sets.
 * Each running result is stored `targetStep` bytes after the last, so a step of 0 leaves just the total.
 */
function accumulate(
  args: ScanArgs,
  source: usize,
  count: i32,
  carry: usize,
  starts: bool,
  target: usize,
  targetStep: usize,
): void {
  const type = args.type;
  const combiner = args.combiner;
  const step = lineStep(args);
  if (isFloatType(type)) {
    let total = load<f64>(carry);
    for (; count > 0; count--, source += step, target += targetStep, starts = false) {
      const x = loadReal(type, source);
      total = starts ? x : combineReals(combiner, total, x);
      storeReal(type, target, total);
    }
    store<f64>(carry, total);
  } else {
    let total = load<i64>(carry);
    for (; count > 0; count--, source += step, target += targetStep, starts = false) {
      const x = readElement<i64>(source, type);
      total = starts ? x : combineWholes(combiner, type, total, x);
      store<i64>(target, total);
    }
    store<i64>(carry, total);
  }
}

/** @inline */
function resultSize(type: ElementType): usize {
  return type === ElementType.Float32 ? 4 : 8;
}

/** Accumulates `columns` adjacent lines. `carries` has room for a total for each. */
function accumulateLines(
  args: ScanArgs,
  source: usize,
  length: i32,
  columns: i32,
  carries: usize,
  target: usize,
  targetStep: usize,
): void {
  const turn = columns === 1 ? length : ELEMENTS_PER_TURN;
  for (let done = 0; done < length; done += turn, source += lineStep(args) * turn, target += targetStep * turn) {
    for (let i = 0; i < columns; i++) {
      const to = target + resultSize(args.type) * i;
      accumulate(
        args,
        source + i * args.itemSize,
        min(turn, length - done),
        carries + (i << 3),
        done === 0,
        to,
        targetStep,
      );
    }
  }
}

/**
 * Folds each chunk of each line to one element. Consecutive tiles take the chunks of one block.
 * Needs 8 bytes of scratch for each of `innerPerTile`. @kernel
 */
export function foldLines(args: FoldArgs, tile: i32, scratch: usize): void {
  const type = args.type;
  const chunks = ceilDiv(args.length, args.chunk);
  const chunk = tile % chunks;
  const length = min(args.chunk, args.length - chunk * args.chunk);
  const step = lineStep(args);
  const size = resultSize(type);
  const inner = firstInner(args, tile / chunks);
  const columns = min(args.innerPerTile, args.inner - inner);
  const first = firstOuter(args, tile / chunks);
  const isFloatRow = type === ElementType.Float32 && args.inner === 1;
  const countsFlags = type === ElementType.Bool && args.inner === 1 && args.combiner === Combiner.Add;
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    const source = lineAt(args, outer, inner) + step * chunk * args.chunk;
    const target = args.target + ((<usize>outer * chunks + chunk) * args.inner + inner) * size;
    if (isFloatRow) store<f32>(target, foldRowBy(args.combiner, source, length));
    else if (countsFlags) store<i64>(target, countFlags(source, length));
    else if (type === ElementType.Float32) foldColumnsBy(args.combiner, source, step, length, target, columns);
    else accumulateLines(args, source, length, columns, scratch, target, 0);
    if (args.divisor === 1) continue;
    for (let i = 0, at = target; i < columns; i++, at += size) storeReal(type, at, loadReal(type, at) / args.divisor);
  }
}

/** The running results along each line. Needs scratch as `foldLines` does. @kernel */
export function scanLines(args: ScanArgs, tile: i32, scratch: usize): void {
  const size = resultSize(args.type);
  const inner = firstInner(args, tile);
  const columns = min(args.innerPerTile, args.inner - inner);
  const first = firstOuter(args, tile);
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    const target = args.target + (<usize>outer * args.length * args.inner + inner) * size;
    accumulateLines(args, lineAt(args, outer, inner), args.length, columns, scratch, target, size * args.inner);
  }
}
