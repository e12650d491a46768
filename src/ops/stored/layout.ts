// How a matrix of quantized blocks lies on a device. Every file format is repacked into this one layout, without loss:
//
//   weight = scale * factor * (code - zero) - minimum * minimumFactor
//
// A panel holds 4 rows, as the sections of `PanelSections`. Each section is a list of entries for the 4 rows side by
// side, so that a vector's lane is a row and no sum has to cross lanes. A last panel is filled up with rows that count for nothing.
//
// Codes come in units of 32 to a row. A unit is 8 quads, and a quad is a 32-bit word with a code in each byte. Codes of
// fewer than 8 bits are cut into planes of 4, 2 or 1 bits, the low bits first. A plane of width `w` takes `w` entries,
// and has quad `j` in entry `j % w`, shifted left by `w * floor(j / w)`.

export const PANEL_ROWS = 4;
export const UNIT_CODES = 32;

/** The 16 levels of IQ4_NL, which lie closer together near zero. */
export const LEVELS: readonly number[] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

export interface BlockLayout {
  readonly bits: 2 | 3 | 4 | 5 | 6 | 8;
  /** How many weights share a scale, a minimum and a zero: 16, or a multiple of 32. */
  readonly blockSize: number;
  /** The type of scales and minimums. */
  readonly scaleType: "float16" | "float32";
  /** The code that stands for 0. "stored" is a byte for each block. With "levels", `LEVELS[code]` is `code - zero`. */
  readonly zero: number | "stored" | "levels";
  readonly hasMinimums?: boolean;
  /**
   * Small integers for parts of a block. As "bytes", factors are int8 and minimum factors have a section of their own.
   * As "nibbles", one byte has the factor in its low half and the minimum factor in its high half.
   */
  readonly factors?: { readonly size: 16 | 32; readonly as: "bytes" | "nibbles" };
}

/** Where each section of a panel starts, in bytes, and where the panel ends. An absent section is empty. */
export interface PanelSections {
  readonly scales: number;
  readonly minimums: number;
  readonly zeros: number;
  readonly factors: number;
  readonly minimumFactors: number;
  /** A multiple of 16, as `end` is. */
  readonly codes: number;
  readonly end: number;
  /** How many of each a row has, with its depth rounded up to whole blocks and units. */
  readonly blocks: number;
  readonly units: number;
}

export function sectionsOf(layout: BlockLayout, depth: number): PanelSections {
  const { bits, blockSize, scaleType, zero, hasMinimums } = layout;
  const stride = Math.max(blockSize, UNIT_CODES);
  const padded = Math.ceil(depth / stride) * stride;
  const [blocks, units] = [padded / blockSize, padded / UNIT_CODES];
  const factorBytes = layout.factors ? (PANEL_ROWS * padded) / layout.factors.size : 0;
  const minimums = PANEL_ROWS * blocks * (scaleType === "float16" ? 2 : 4);
  const zeros = hasMinimums ? 2 * minimums : minimums;
  const factors = zeros + (zero === "stored" ? PANEL_ROWS * blocks : 0);
  const minimumFactors = factors + factorBytes;
  const header = minimumFactors + (hasMinimums && layout.factors?.as === "bytes" ? factorBytes : 0);
  const codes = Math.ceil(header / 16) * 16;
  return { scales: 0, minimums, zeros, factors, minimumFactors, codes, end: codes + 16 * bits * units, blocks, units };
}

/** The widths of the planes of codes that have this many bits, the low bits first. */
export function planesOf(bits: number): number[] {
  return [8, 4, 2, 1].filter((width) => bits & width);
}

/** The shape of the 32-bit words that hold a matrix. */
export function panelsShape(layout: BlockLayout, rows: number, depth: number): [panels: number, words: number] {
  return [Math.ceil(rows / PANEL_ROWS), sectionsOf(layout, depth).end / 4];
}
