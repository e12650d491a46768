// Reads the panels of a quantized matrix, whose layout src/ops/stored/layout.ts describes. A run is the 16 or 32 weights
// of a row that share a scale after its factor. Within one, weight = scale * (code - centre) + offset.

import { Epilogue } from "../gemm/epilogue";
import { Flag } from "../runtime/types";
import { widenFloat16s } from "../simd/half";

/** Every kernel on panels starts with these. Only the products use the epilogue; the others just have an output. */
@unmanaged
export class PanelArgs extends Epilogue {
  panels: usize;
  panelBytes: u32;
  /** The matrix's rows, which are the columns of a product. */
  columns: i32;
  depth: i32;
  bits: i32;
  /** 16 bytes that the codes index, or 0. */
  levels: usize;
  runSize: i32;
  runsPerBlock: i32;
  blocks: i32;
  hasHalfScales: Flag;
  /** The code that stands for 0, unless each block has its own. */
  zero: i32;
  /** Where the sections start in a panel, or 0 for one that is absent. The two kinds of factor may share one. */
  minimumsAt: u32;
  zerosAt: u32;
  factorsAt: u32;
  minimumFactorsAt: u32;
  codesAt: u32;
}

/** The decoded terms of a run for two panels: a vector of scales for each, and then a vector of offsets for each. @shared */
export const TERM_BYTES: i32 = 64;
export const OFFSETS_AT: usize = 32;

/** V8 builds a literal vector anew at each use, so loops load theirs. */
const NIBBLE = memory.data<i32>([15]);

/** @inline */
export function runCount(args: PanelArgs): i32 {
  return args.blocks * args.runsPerBlock;
}

/** The bytes of a pair's terms. Scales are widened for two blocks at a time, so there is room for one block more. @inline */
export function termRoom(args: PanelArgs): usize {
  return TERM_BYTES * (runCount(args) + args.runsPerBlock);
}

/** The panel that has this column, or the last panel for a column past the end. @inline */
export function panelOf(args: PanelArgs, column: i32): usize {
  return args.panels + args.panelBytes * (min(column, args.columns - 1) >> 2);
}

/** Four signed bytes. @inline */
function bytesAt(address: usize): v128 {
  return i32x4.extend_low_i16x8_s(v128.load8x8_s(address));
}

/**
 * Writes the scales and offsets of a panel's runs to `terms`, for codes that are counted from `centre`. Offsets that are
 * all zero may be left out. There must be room for `termRoom`.
 */
export function decodeTerms(args: PanelArgs, panel: usize, centre: i32, terms: usize): void {
  // The first run of each block starts out with the block's scale and minimum.
  const step: usize = TERM_BYTES * args.runsPerBlock;
  const end = terms + step * args.blocks;
  if (args.hasHalfScales) widenFloat16s(panel, args.blocks << 2, terms, step);
  else copyEntries(panel, terms, end, step);
  if (args.minimumsAt) {
    const minimums = panel + args.minimumsAt;
    if (args.hasHalfScales) widenFloat16s(minimums, args.blocks << 2, terms + OFFSETS_AT, step);
    else copyEntries(minimums, terms + OFFSETS_AT, end, step);
  }
  if (args.factorsAt) applyFactors(args, panel, centre, terms);
  else if (args.minimumsAt || args.runsPerBlock > 1 || args.zero !== centre) repeatTerms(args, panel, centre, terms);
}

/** @inline */
function copyEntries(from: usize, to: usize, end: usize, step: usize): void {
  for (; to < end; from += 16, to += step) v128.store(to, v128.load(from));
}

/** For blocks whose runs are all alike. */
function repeatTerms(args: PanelArgs, panel: usize, centre: i32, terms: usize): void {
  const step = TERM_BYTES * args.runsPerBlock;
  const centres = i32x4.splat(centre);
  let zeros = i32x4.splat(args.zero);
  for (let block = 0; block < args.blocks; block++) {
    const scale = v128.load(terms);
    if (args.zerosAt) zeros = i32x4.extend_low_i16x8_u(v128.load8x8_u(panel + args.zerosAt + (block << 2)));
    let offset = times(scale, i32x4.sub(centres, zeros));
    if (args.minimumsAt) offset = f32x4.sub(offset, v128.load(terms, OFFSETS_AT));
    const end = terms + step;
    do {
      v128.store(terms, scale);
      v128.store(terms, offset, OFFSETS_AT);
      terms += TERM_BYTES;
    } while (terms !== end);
  }
}

/** Formats with factors have offsets only if they have minimums. */
function applyFactors(args: PanelArgs, panel: usize, centre: i32, terms: usize): void {
  const step = TERM_BYTES * args.runsPerBlock;
  const toMinimumFactors = args.minimumFactorsAt - args.factorsAt;
  const nibble = v128.load32_splat(NIBBLE);
  const shift = f32x4.splat(<f32>(centre - args.zero));
  let factors = panel + args.factorsAt;
  for (let block = 0; block < args.blocks; block++) {
    const scale = v128.load(terms);
    const minimum = v128.load(terms, OFFSETS_AT);
    const end = terms + step;
    if (!args.minimumsAt) {
      for (; terms !== end; terms += TERM_BYTES, factors += 4) v128.store(terms, times(scale, bytesAt(factors)));
    } else if (toMinimumFactors) {
      for (; terms !== end; terms += TERM_BYTES, factors += 4) {
        storeTerms(terms, times(scale, bytesAt(factors)), shift, times(minimum, bytesAt(factors + toMinimumFactors)));
      }
    } else {
      for (; terms !== end; terms += TERM_BYTES, factors += 4) {
        const both = bytesAt(factors);
        const minimumFactors = v128.and(i32x4.shr_u(both, 4), nibble);
        storeTerms(terms, times(scale, v128.and(both, nibble)), shift, times(minimum, minimumFactors));
      }
    }
  }
}

/** @inline */
function times(floats: v128, integers: v128): v128 {
  return f32x4.mul(floats, f32x4.convert_i32x4_s(integers));
}

/** @inline */
function storeTerms(terms: usize, scale: v128, shift: v128, minimum: v128): void {
  v128.store(terms, scale);
  v128.store(terms, f32x4.sub(f32x4.mul(scale, shift), minimum), OFFSETS_AT);
}

/** The width of the plane that has the low bits of codes. @inline */
export function lowWidth(bits: i32): i32 {
  return bits === 8 ? 8 : bits >= 4 ? 4 : 2;
}

/** The bits of each byte that the low plane fills. Pass no constant, so that it stays in a register. @inline */
export function lowMaskOf(bits: i32): v128 {
  return i32x4.splat(((1 << lowWidth(bits)) - 1) * 0x01010101);
}

/** The bits that the high plane fills. @inline */
export function highMaskOf(bits: i32): v128 {
  return i32x4.splat(((1 << bits) - (1 << lowWidth(bits))) * 0x01010101);
}

/** Quad `j` of a unit: four codes of each of the panel's rows. `bits` and `j` are constants. @inline */
export function quadOf(bits: i32, unit: usize, j: i32, lowMask: v128, highMask: v128): v128 {
  const low = lowWidth(bits);
  const high = bits - low;
  let codes = v128.load(unit + ((j & (low - 1)) << 4));
  if (low === 8) return codes;
  codes = v128.and(j & -low ? i16x8.shr_u(codes, j & -low) : codes, lowMask);
  if (!high) return codes;
  const plane = v128.load(unit + ((low + (j & (high - 1))) << 4));
  const rise = low - (j & -high);
  return v128.or(
    codes,
    v128.and(rise > 0 ? i16x8.shl(plane, rise) : rise ? i16x8.shr_u(plane, -rise) : plane, highMask),
  );
}

/** Writes all the quads of a panel, in order and `step` bytes apart, with their levels in place of the codes. */
export function unpackQuads(args: PanelArgs, panel: usize, quads: usize, step: usize): void {
  const bits = args.bits;
  const low = lowWidth(bits);
  const high = bits - low;
  const lowMask = lowMaskOf(bits);
  const highMask = highMaskOf(bits);
  const levels = args.levels;
  const unitBytes = bits << 4;
  const end = panel + args.panelBytes;
  // This is `quadOf`, with all that depends on `j` taken out of the loops over units.
  for (let j = 0; j < 8; j++) {
    const first = quads + step * j;
    let shift = j & -low;
    let from = panel + args.codesAt + ((j - shift) << 4);
    for (let to = first; from < end; from += unitBytes, to += step << 3) {
      const codes = v128.and(i16x8.shr_u(v128.load(from), shift), lowMask);
      v128.store(to, levels ? i8x16.swizzle(v128.load(levels), codes) : codes);
    }
    if (!high) continue;
    shift = j & -high;
    from = panel + args.codesAt + ((low + j - shift) << 4);
    for (let to = first; from < end; from += unitBytes, to += step << 3) {
      const plane = i16x8.shl(i16x8.shr_u(v128.load(from), shift), low);
      v128.store(to, v128.or(v128.load(to), v128.and(plane, highMask)));
    }
  }
}
