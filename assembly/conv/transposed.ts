// Transposed convolution, which is also the gradient of a convolution's input. For one output row, each input row that
// reaches it is multiplied by a whole row of the filter, and the sums are then spread along the width. So no product
// with padding, or with the zeros between strides, is ever computed, and no two tiles write to one place.

import { Epilogue, finishRow } from "../gemm/epilogue";
import { bytes, listEvenOffsets } from "../gemm/loops";
import { packedBytes } from "../gemm/pack";
import { beginProduct, multiply, PRODUCT_SCRATCH, Product, setLeft, setRight } from "../gemm/product";
import { addRow, clearRow } from "../gemm/rows";
import { ceilDiv } from "../runtime/types";
import { axisAt, DEPTH, HEIGHT, sourceOf, WIDTH } from "./axes";

@unmanaged
export class TransposedArgs extends Epilogue {
  input: usize;
  itemStride: u32;
  axes: usize;
  /** For each group and each row of the filter, a packed matrix of [channels] by [taps along the width][filters]. */
  panels: usize;
  items: i32;
  groups: i32;
  /** In one group, as `filters` is. */
  channels: i32;
  filters: i32;
  tileItems: i32;
  tileWidth: i32;
  /** The most input pixels that reach one tile. */
  tileInputs: i32;
  stripRows: i32;
}

/** A tile is part of one output row, in several items. Scratch: a product's; each input's offset and sums. @kernel */
export function convolveTransposed(args: TransposedArgs, tile: i32, scratch: usize): void {
  const width = axisAt(args.axes, WIDTH);
  const itemRows = axisAt(args.axes, DEPTH).outputSize * axisAt(args.axes, HEIGHT).outputSize;
  const spans = ceilDiv(width.outputSize, args.tileWidth);
  const first = (tile % spans) * args.tileWidth;
  const row = (tile / spans) % itemRows;
  const group = (tile / (spans * itemRows)) % args.groups;
  const firstItem = (tile / (spans * itemRows * args.groups)) * args.tileItems;
  const items = min(args.tileItems, args.items - firstItem);
  const pixels = min(args.tileWidth, width.outputSize - first);

  const reach = (width.taps - 1) * width.dilation;
  const firstInput = ceilDiv(max(first + width.padBefore - reach, 0), width.stride);
  const endInput = min(ceilDiv(max(first + pixels + width.padBefore, 0), width.stride), width.inputSize);
  const inputs = max(endInput - firstInput, 0);

  const product = beginProduct(scratch, args.stripRows);
  product.rowOffsets = scratch + PRODUCT_SCRATCH;
  for (let item = 0; item < items; item++) {
    const offset = args.itemStride * (firstItem + item) + width.inputStride * firstInput;
    listEvenOffsets(offset, width.inputStride, inputs, product.rowOffsets + bytes(item * inputs));
  }
  const sums = product.rowOffsets + bytes((args.tileInputs + 15) & ~15);
  const reached = multiplyFilterRows(args, product, group, row, items * inputs, sums);

  const pixelBytes = bytes(args.groups * args.filters);
  for (let item = 0; item < items; item++) {
    const pixel = ((firstItem + item) * itemRows + row) * width.outputSize + first;
    const place = args.output + pixelBytes * pixel + bytes(group * args.filters);
    if (args.groups === 1) clearRow(place, pixels * args.filters);
    else for (let x = 0; x < pixels; x++) clearRow(place + pixelBytes * x, args.filters);
    for (let i = 0; reached && i < inputs; i++) {
      const from = sums + bytes((item * inputs + i) * width.taps * args.filters);
      spread(args, from, (firstInput + i) * width.stride - width.padBefore - first, pixels, place);
    }
    for (let x = 0, at = place; x < pixels; x++, at += pixelBytes) {
      finishRow(args, at, at, group * args.filters, args.filters, product.edge);
    }
  }
}

/** Sums over the channels and the filter's rows. Returns whether any input row reaches this output row. */
function multiplyFilterRows(
  args: TransposedArgs,
  product: Product,
  group: i32,
  row: i32,
  inputs: i32,
  sums: usize,
): bool {
  const depth = axisAt(args.axes, DEPTH);
  const height = axisAt(args.axes, HEIGHT);
  const columns = axisAt(args.axes, WIDTH).taps * args.filters;
  let reached = false;
  for (let tapZ = 0; tapZ < depth.taps; tapZ++) {
    const z = sourceOf(depth, row / height.outputSize, tapZ, 1);
    for (let tapY = 0; z >= 0 && tapY < height.taps; tapY++) {
      const y = sourceOf(height, row % height.outputSize, tapY, 1);
      if (y < 0) continue;
      const matrix = (group * depth.taps + tapZ) * height.taps + tapY;
      const inputRow = args.input + depth.inputStride * z + height.inputStride * y;
      setLeft(product, inputRow + bytes(group * args.channels), 0, inputs);
      setRight(product, args.panels + packedBytes(args.channels, columns) * matrix, args.channels, columns);
      multiply(product, sums, bytes(columns), reached);
      reached = true;
    }
  }
  return reached;
}

/** Adds the sums of one input pixel, whose first tap lands on pixel `x`, to the `pixels` at `place`. */
function spread(args: TransposedArgs, sums: usize, x: i32, pixels: i32, place: usize): void {
  const width = axisAt(args.axes, WIDTH);
  const filters = args.filters;
  if (args.groups === 1 && width.dilation === 1) {
    const firstTap = max(-x, 0);
    const taps = min(width.taps, pixels - x) - firstTap;
    addRow(sums + bytes(firstTap * filters), place + bytes((x + firstTap) * filters), taps * filters);
    return;
  }
  for (let tap = 0; tap < width.taps; tap++, x += width.dilation) {
    if (<u32>x < <u32>pixels) addRow(sums + bytes(tap * filters), place + bytes(x * args.groups * filters), filters);
  }
}
