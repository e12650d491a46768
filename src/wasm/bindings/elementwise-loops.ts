// How the elementwise kernel walks its operands: which dimensions become columns and rows, and how blocks are cut.

import { broadcastStrides, isContiguous, mergeDims, physicalOrder } from "../../core/layout.js";
import type { Value } from "../../core/value.js";

/** Innermost first: the columns, the rows, then any outer dimensions. Strides are by operand, in elements. */
export interface ElementwiseLoops {
  readonly sizes: readonly number[];
  readonly strides: readonly (readonly number[])[];
  readonly blockRows: number;
  readonly blockColumns: number;
}

/** From this many columns on, a row's own cost is small and its operands are read where they lie. */
const LONG_ROW = 256;

/** A transposed operand is read one cache line deep, which fills a register with this many columns. */
const TRANSPOSE_COLUMNS = 128;

const FLAT = [1, 0];
const UNIFORM = [0, 0];

/** The commonest case, without the general one's arrays. */
function flatLoops(operands: readonly Value[], count: number, blockColumns: number): ElementwiseLoops | undefined {
  const strides = new Array<number[]>(operands.length);
  for (let i = 0; i < operands.length; i++) {
    const size = operands[i].numel;
    if (size !== 1 && (size !== count || !isContiguous(operands[i]))) return undefined;
    strides[i] = size === count ? FLAT : UNIFORM;
  }
  return { sizes: [count, 1], strides, blockRows: 1, blockColumns };
}

/** The last operand is the output, which is written in its physical order. A register has room for `capacity` elements. */
export function planLoops(operands: readonly Value[], capacity: number): ElementwiseLoops {
  const output = operands[operands.length - 1];
  const blockElements = capacity / 2;
  const flat = flatLoops(operands, output.numel, blockElements);
  if (flat) return flat;

  const broadcast = operands.map((operand) => broadcastStrides(operand, output.shape));
  const { sizes, strides } = mergeDims(output.shape, broadcast, physicalOrder(output));
  for (const list of [sizes, ...strides]) {
    list.reverse();
    if (list.length < 2) list.push(list === sizes ? 1 : 0);
  }

  // The rows go along the dimension in which a transposed input is contiguous.
  const rowDim = strides.find((list) => list[0] > 1 && list.includes(1))?.indexOf(1);
  if (rowDim === undefined) {
    const blockColumns = Math.min(sizes[0], blockElements);
    const blockRows = (blockColumns < LONG_ROW && Math.floor(blockElements / blockColumns) & ~3) || 1;
    return { sizes, strides, blockRows, blockColumns };
  }
  for (const list of [sizes, ...strides]) list.splice(1, 0, ...list.splice(rowDim, 1));
  const blockColumns = Math.min(sizes[0], Math.floor(capacity / Math.min(sizes[1], capacity / TRANSPOSE_COLUMNS)));
  return { sizes, strides, blockRows: Math.floor(capacity / blockColumns), blockColumns };
}
