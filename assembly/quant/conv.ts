// 8-bit convolution in two dimensions, channels-last. A tile gathers its patches into scratch, where they stay in cache,
// and multiplies them as rows. A patch is a few runs of bytes, so gathering costs little beside the products.

import { copyLoosely, fillLoosely } from "./codes";
import { CODE_GEMM_SCRATCH, CodeGemmArgs, firstRowOf, itemOf, multiplyRows } from "./gemm";

/** How the filter slides along one axis. A table has one of these for the height, then one for the width. */
@unmanaged
export class Slide {
  inputSize: i32;
  outputSize: i32;
  taps: i32;
  stride: i32;
  dilation: i32;
  padBefore: i32;

  /** Where the first tap of `output` lies, which may be in the padding. */
  @inline startOf(output: i32): i32 {
    return output * this.stride - this.padBefore;
  }

  @inline holds(place: i32): bool {
    return <u32>place < <u32>this.inputSize;
  }

  @inline holdsAllFrom(start: i32): bool {
    return start >= 0 && start + (this.taps - 1) * this.dilation < this.inputSize;
  }
}

/** @inline */
export function slideAt(table: usize, axis: i32): Slide {
  return changetype<Slide>(table + axis * offsetof<Slide>());
}

/** A row is an output pixel, `inputRowStride` is the size of an input pixel, and an item is a group. */
@unmanaged
export class CodeConvArgs extends CodeGemmArgs {
  slides: usize;
}

/** @kernel */
export function codeConv(args: CodeConvArgs, tile: i32, scratch: usize): void {
  const down = slideAt(args.slides, 0);
  const across = slideAt(args.slides, 1);
  const pixelBytes = args.inputRowStride;
  const lineBytes = pixelBytes * across.inputSize;
  const channels = <i32>args.inputItemStride;
  const runBytes = channels * across.taps;
  const tapsAdjoin = across.dilation === 1 && channels === <i32>pixelBytes;
  const padding = i8x16.splat(args.inputZero ? load<i8>(args.inputZero) : 0);

  const first = firstRowOf(args, tile);
  const line = first / across.outputSize;
  let x = first % across.outputSize;
  let y = line % down.outputSize;
  let image = args.input + lineBytes * down.inputSize * (line / down.outputSize) + channels * itemOf(args, tile);
  const patches = scratch + CODE_GEMM_SCRATCH;
  for (let row = 0, rows = min(args.tileRows, args.rows - first); row < rows; row++) {
    const left = across.startOf(x);
    const isOneRun = tapsAdjoin && across.holdsAllFrom(left);
    let to = patches + args.scratchRowStride * row;
    for (let i = down.taps, atY = down.startOf(y); i > 0; i--, atY += down.dilation, to += runBytes) {
      const from = image + lineBytes * atY;
      if (!down.holds(atY)) fillLoosely(to, padding, runBytes);
      else if (isOneRun) copyLoosely(to, from + pixelBytes * left, runBytes);
      else {
        for (let tap = 0, atX = left; tap < across.taps; tap++, atX += across.dilation) {
          if (across.holds(atX)) copyLoosely(to + tap * channels, from + pixelBytes * atX, channels);
          else fillLoosely(to + tap * channels, padding, channels);
        }
      }
    }
    if (++x < across.outputSize) continue;
    x = 0;
    if (++y < down.outputSize) continue;
    y = 0;
    image += lineBytes * down.inputSize;
  }
  multiplyRows(args, tile, scratch, patches, args.scratchRowStride);
}
