import { ceilDiv, ElementType } from "../runtime/types";

/**
 * The source as a gapless [outer, length, inner] array, for kernels that work along its middle axis. A line is the
 * `length` elements at one outer and inner index. A tile is a block of outer indices by a block of inner ones.
 */
@unmanaged
export class AxisArgs {
  source: usize;
  target: usize;
  type: ElementType;
  itemSize: i32;
  outer: i32;
  length: i32;
  inner: i32;
  outerPerTile: i32;
  innerPerTile: i32;
}

/** @inline */
export function firstOuter(args: AxisArgs, tile: i32): i32 {
  return (tile / ceilDiv(args.inner, args.innerPerTile)) * args.outerPerTile;
}

/** @inline */
export function firstInner(args: AxisArgs, tile: i32): i32 {
  return (tile % ceilDiv(args.inner, args.innerPerTile)) * args.innerPerTile;
}

/** The end of the block of at most `size` that starts at `first`. @inline */
export function blockEnd(first: i32, size: i32, limit: i32): i32 {
  return first + min(size, limit - first);
}

/** The address of a line's first element. @inline */
export function lineAt(args: AxisArgs, outer: i32, inner: i32): usize {
  return args.source + (<usize>outer * args.length * args.inner + inner) * args.itemSize;
}

/** The bytes from one element of a line to the next. @inline */
export function lineStep(args: AxisArgs): usize {
  return <usize>args.inner * args.itemSize;
}
