// Reductions and scans. Floats keep their type, and integers come out in 64 bits.

import { readElement } from "../elementwise/convert";
import { ceilDiv, ElementType } from "../runtime/types";
import { AxisArgs, blockEnd, firstInner, firstOuter, lineAt, lineStep } from "./axis";
import { Combiner, combineReals, combineWholes, isFloatType, loadReal, storeReal } from "./scalar";
import { foldColumnsBy, foldRowBy } from "./vector";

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

/** Stores each running result `targetStep` bytes after the last, so a step of 0 leaves just the total. */
function accumulate(args: ScanArgs, source: usize, length: i32, target: usize, targetStep: usize): void {
  const type = args.type;
  const combiner = args.combiner;
  const step = lineStep(args);
  if (isFloatType(type)) {
    let total = loadReal(type, source);
    for (let i = 1; i < length; i++, target += targetStep) {
      storeReal(type, target, total);
      total = combineReals(combiner, total, loadReal(type, source + step * i));
    }
    storeReal(type, target, total);
  } else {
    let total = readElement<i64>(source, type);
    for (let i = 1; i < length; i++, target += targetStep) {
      store<i64>(target, total);
      total = combineWholes(combiner, type, total, readElement<i64>(source + step * i, type));
    }
    store<i64>(target, total);
  }
}

/** @inline */
function resultSize(type: ElementType): usize {
  return type === ElementType.Float32 ? 4 : 8;
}

/** Folds each chunk of each line to one element. Consecutive tiles take the chunks of one block. @kernel */
export function foldLines(args: FoldArgs, tile: i32, _scratch: usize): void {
  const type = args.type;
  const chunks = ceilDiv(args.length, args.chunk);
  const chunk = tile % chunks;
  const length = min(args.chunk, args.length - chunk * args.chunk);
  const step = lineStep(args);
  const size = resultSize(type);
  const inner = firstInner(args, tile / chunks);
  const columns = min(args.innerPerTile, args.inner - inner);
  const first = firstOuter(args, tile / chunks);
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    const source = lineAt(args, outer, inner) + step * chunk * args.chunk;
    const target = args.target + ((<usize>outer * chunks + chunk) * args.inner + inner) * size;
    if (type !== ElementType.Float32) {
      for (let i = 0; i < columns; i++) accumulate(args, source + i * args.itemSize, length, target + size * i, 0);
    } else if (args.inner === 1) store<f32>(target, foldRowBy(args.combiner, source, length));
    else foldColumnsBy(args.combiner, source, step, length, target, columns);
    if (args.divisor === 1) continue;
    for (let i = 0, at = target; i < columns; i++, at += size) storeReal(type, at, loadReal(type, at) / args.divisor);
  }
}

/** The running results along each line, kept in 64 bits on the way. @kernel */
export function scanLines(args: ScanArgs, tile: i32, _scratch: usize): void {
  const size = resultSize(args.type);
  const first = firstOuter(args, tile);
  const left = firstInner(args, tile);
  for (let outer = first, end = blockEnd(first, args.outerPerTile, args.outer); outer < end; outer++) {
    for (let inner = left, right = blockEnd(left, args.innerPerTile, args.inner); inner < right; inner++) {
      const target = args.target + (<usize>outer * args.length * args.inner + inner) * size;
      accumulate(args, lineAt(args, outer, inner), args.length, target, size * args.inner);
    }
  }
}
