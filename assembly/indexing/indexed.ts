// Gather and scatter. Both walk a list and its indices together, and pair each element of the list with the element
// of a table that its index picks. An index that stays the same along a row, as an embedding's does, moves whole rows.

import { readElement, writeElement } from "../elementwise/convert";
import { Combiner, combineReals, combineWholes, isFloatType, loadReal, storeReal } from "../reduce/scalar";
import { reportFault } from "../runtime/fault";
import { ceilDiv, ElementType, Flag, wordAt } from "../runtime/types";
import { storeLanes } from "../simd/lanes";

/** All steps are in bytes. */
@unmanaged
export class IndexedArgs {
  table: usize;
  list: usize;
  indices: usize;
  type: ElementType;
  itemSize: i32;
  /** Indices are int64 rather than int32. */
  wideIndices: Flag;
  /** A negative index counts from the end. */
  wraps: Flag;
  /** The size of the table's indexed dimension, and its step. */
  limit: i32;
  pickStep: u32;
  /** The list goes into the table, by `combiner`, rather than out of it. */
  scatters: Flag;
  combiner: Combiner;
  /** The loops over rows, innermost first: a size, then the steps of the table, the list and the indices. */
  loops: usize;
  loopCount: i32;
  rows: i32;
  columns: i32;
  tableStep: u32;
  listStep: u32;
  indexStep: u32;
  /** The binding cuts a scatter so that no two tiles can reach one element of the table. */
  rowsPerTile: i32;
  columnsPerTile: i32;
}

/** The index at `address`, or -1 after reporting it. */
function checkedIndex(args: IndexedArgs, address: usize): i32 {
  const index = args.wideIndices ? load<i64>(address) : <i64>load<i32>(address);
  const wrapped = args.wraps && index < 0 ? index + args.limit : index;
  if (<u64>wrapped < <u64>args.limit) return <i32>wrapped;
  reportFault(<f64>index, args.limit);
  return -1;
}

/** What is done with an element of the list and the one of the table that it picks. */
enum Move {
  Gather,
  Replace,
  Add,
  /** The greater or the lesser of two float32s, by the combiner. */
  Choose,
  /** By the combiner and the type in the arguments. */
  Combine,
}

/** The vector forms of `max` and `min` take no branch. @inline */
function chooseFloat(combiner: Combiner, to: usize, from: usize): void {
  const a = v128.load32_zero(to);
  const b = v128.load32_zero(from);
  v128.store32_lane(to, combiner === Combiner.Max ? f32x4.max(a, b) : f32x4.min(a, b), 0);
}

function combineElement(args: IndexedArgs, to: usize, from: usize): void {
  const type = args.type;
  const combiner = args.combiner;
  if (isFloatType(type)) storeReal(type, to, combineReals(combiner, loadReal(type, to), loadReal(type, from)));
  else
    writeElement<i64>(
      to,
      type,
      combineWholes(combiner, type, readElement<i64>(to, type), readElement<i64>(from, type)),
    );
}

/** It is inlined with a constant `move`, and its loop calls nothing, so that all of it stays in registers. @inline */
function moveElements<T extends number>(
  move: Move,
  args: IndexedArgs,
  table: usize,
  list: usize,
  indices: usize,
  count: i32,
): void {
  const wide = args.wideIndices;
  const limit = <i64>args.limit;
  const wrap = args.wraps ? limit : 0;
  const pickStep = args.pickStep;
  const tableStep = args.tableStep;
  const listStep = args.listStep;
  const indexStep = args.indexStep;
  for (; count > 0; count--, table += tableStep, list += listStep, indices += indexStep) {
    let index = wide ? load<i64>(indices) : <i64>load<i32>(indices);
    if (<u64>index >= <u64>limit) {
      if (index < 0) index += wrap;
      if (<u64>index >= <u64>limit) break;
    }
    const picked = table + pickStep * <u32>index;
    if (move === Move.Gather) store<T>(list, load<T>(picked));
    else if (move === Move.Replace) store<T>(picked, load<T>(list));
    else if (move === Move.Add) store<T>(picked, load<T>(picked) + load<T>(list));
    else if (move === Move.Choose) chooseFloat(args.combiner, picked, list);
    else combineElement(args, picked, list);
  }
  if (count > 0) checkedIndex(args, indices);
}

/** @inline */
function moveBits(move: Move, args: IndexedArgs, table: usize, list: usize, indices: usize, count: i32): void {
  if (args.itemSize === 4) moveElements<u32>(move, args, table, list, indices, count);
  else if (args.itemSize === 8) moveElements<u64>(move, args, table, list, indices, count);
  else if (args.itemSize === 1) moveElements<u8>(move, args, table, list, indices, count);
  else moveElements<u16>(move, args, table, list, indices, count);
}

function moveEach(args: IndexedArgs, table: usize, list: usize, indices: usize, count: i32): void {
  const adds = args.combiner === Combiner.Add;
  const chooses = args.combiner >= Combiner.Max && args.type === ElementType.Float32;
  if (!args.scatters) moveBits(Move.Gather, args, table, list, indices, count);
  else if (args.combiner === Combiner.Replace) moveBits(Move.Replace, args, table, list, indices, count);
  else if (adds && args.type === ElementType.Float32) moveElements<f32>(Move.Add, args, table, list, indices, count);
  else if (adds && args.type === ElementType.Int32) moveElements<i32>(Move.Add, args, table, list, indices, count);
  else if (adds && args.type === ElementType.Int64) moveElements<i64>(Move.Add, args, table, list, indices, count);
  else if (chooses) moveElements<f32>(Move.Choose, args, table, list, indices, count);
  else moveElements<u8>(Move.Combine, args, table, list, indices, count);
}

function addRow(to: usize, from: usize, count: i32): void {
  for (; count > 0; count -= 4, to += 16, from += 16) storeLanes(to, f32x4.add(v128.load(to), v128.load(from)), count);
}

/** A loop, since `memory.copy` on shared memory leaves wasm and copies a word at a time. */
function copyRow(to: usize, from: usize, bytes: usize): void {
  const last = bytes - 16;
  for (let at: usize = 0; at < last; at += 16) v128.store(to + at, v128.load(from + at));
  v128.store(to + last, v128.load(from + last));
}

function moveRow(args: IndexedArgs, table: usize, list: usize, indices: usize, count: i32): void {
  const size = <u32>args.itemSize;
  const isWhole = args.indexStep === 0 && args.tableStep === size && args.listStep === size;
  const copies = args.combiner === Combiner.Replace && size * count >= 16;
  const adds = args.combiner === Combiner.Add && args.type === ElementType.Float32;
  if (!isWhole || !(copies || adds)) {
    moveEach(args, table, list, indices, count);
    return;
  }
  const index = checkedIndex(args, indices);
  if (index < 0) return;
  const picked = table + args.pickStep * index;
  if (adds) addRow(picked, list, count);
  else copyRow(args.scatters ? picked : list, args.scatters ? list : picked, size * count);
}

/** @kernel */
export function moveIndexed(args: IndexedArgs, tile: i32, _scratch: usize): void {
  const columnBlocks = ceilDiv(args.columns, args.columnsPerTile);
  const column = (tile % columnBlocks) * args.columnsPerTile;
  const count = min(args.columnsPerTile, args.columns - column);
  const first = (tile / columnBlocks) * args.rowsPerTile;
  for (let row = first, end = first + min(args.rowsPerTile, args.rows - first); row < end; row++) {
    let table = args.table + args.tableStep * column;
    let list = args.list + args.listStep * column;
    let indices = args.indices + args.indexStep * column;
    for (let word = 0, rest = row; word < 4 * args.loopCount; word += 4) {
      const size = wordAt(args.loops, word);
      const i = rest % size;
      rest /= size;
      table += i * wordAt(args.loops, word + 1);
      list += i * wordAt(args.loops, word + 2);
      indices += i * wordAt(args.loops, word + 3);
    }
    moveRow(args, table, list, indices, count);
  }
}
