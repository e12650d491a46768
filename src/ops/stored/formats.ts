// The formats in which files hold weights, by ggml's names. Each says how big a block is, which layout holds it on a
// device, and how to read one.

import type { BlockLayout } from "./layout.js";
import type { PanelPacker } from "./panel-packer.js";

export type FloatFormat = "f32" | "f16" | "bf16";

export type QuantizedFormat =
  "q8_0" | "q4_0" | "q4_1" | "q5_0" | "q5_1" | "iq4_nl" | "q2_k" | "q3_k" | "q4_k" | "q5_k" | "q6_k";

export type WeightFormat = FloatFormat | QuantizedFormat;

export const FLOAT_FORMATS = { f32: "float32", f16: "float16", bf16: "bfloat16" } as const;

/** Reads the block at byte `at` of `file` into `row`, of which it is block number `block`. */
type BlockReader = (file: DataView, at: number, row: PanelPacker, block: number) => void;

export interface QuantizedBlocks {
  readonly blockBytes: number;
  readonly layout: BlockLayout;
  readonly read: BlockReader;
}

const LOW_BIT = 0x01010101;
const LOW_PAIR = 0x03030303;
const LOW_NIBBLE = 0x0f0f0f0f;

/** Some formats add their minimum, and the layout subtracts it. */
const HALF_SIGN = 0x8000;

const SMALL = { blockSize: 32, scaleType: "float16" } as const;
const LARGE = { blockSize: 256, scaleType: "float16" } as const;
const WITH_MINIMUMS = { zero: 0, hasMinimums: true } as const;

export const QUANTIZED_FORMATS: Readonly<Record<QuantizedFormat, QuantizedBlocks>> = {
  q8_0: { blockBytes: 34, layout: { ...SMALL, bits: 8, zero: 128 }, read: readSignedBytes },
  q4_0: { blockBytes: 18, layout: { ...SMALL, bits: 4, zero: 8 }, read: readNibbles },
  q4_1: { blockBytes: 20, layout: { ...SMALL, bits: 4, ...WITH_MINIMUMS }, read: withMinimum(readNibbles) },
  q5_0: { blockBytes: 22, layout: { ...SMALL, bits: 5, zero: 16 }, read: readFiveBits },
  q5_1: { blockBytes: 24, layout: { ...SMALL, bits: 5, ...WITH_MINIMUMS }, read: withMinimum(readFiveBits) },
  iq4_nl: { blockBytes: 18, layout: { ...SMALL, bits: 4, zero: "levels" }, read: readNibbles },
  q2_k: {
    blockBytes: 84,
    layout: { ...LARGE, bits: 2, ...WITH_MINIMUMS, factors: { size: 16, as: "nibbles" } },
    read: readQ2K,
  },
  q3_k: { blockBytes: 110, layout: { ...LARGE, bits: 3, zero: 4, factors: { size: 16, as: "bytes" } }, read: readQ3K },
  q4_k: {
    blockBytes: 144,
    layout: { ...LARGE, bits: 4, ...WITH_MINIMUMS, factors: { size: 32, as: "bytes" } },
    read: (file, at, row, block) => readQ4K(file, at, row, block, at + 16),
  },
  q5_k: {
    blockBytes: 176,
    layout: { ...LARGE, bits: 5, ...WITH_MINIMUMS, factors: { size: 32, as: "bytes" } },
    read: readQ5K,
  },
  q6_k: { blockBytes: 210, layout: { ...LARGE, bits: 6, zero: 32, factors: { size: 16, as: "bytes" } }, read: readQ6K },
};

export function isWeightFormat(name: string): name is WeightFormat {
  return Object.hasOwn(FLOAT_FORMATS, name) || Object.hasOwn(QUANTIZED_FORMATS, name);
}

export function isFloatFormat(format: WeightFormat): format is FloatFormat {
  return format in FLOAT_FORMATS;
}

/** How many weights a block of a file has, and how many bytes. A float is a block of one. */
export function blockOf(format: WeightFormat): { readonly size: number; readonly bytes: number } {
  if (isFloatFormat(format)) return { size: 1, bytes: format === "f32" ? 4 : 2 };
  const { layout, blockBytes } = QUANTIZED_FORMATS[format];
  return { size: layout.blockSize, bytes: blockBytes };
}

/** A scale, then 32 signed bytes. */
function readSignedBytes(file: DataView, at: number, { scales, quads }: PanelPacker, block: number): void {
  scales[block] = file.getUint16(at, true);
  for (let j = 0; j < 8; j++) quads[8 * block + j] = file.getInt32(at + 2 + 4 * j, true) ^ 0x80808080;
}

/** A scale, then 16 bytes whose low halves are the first 16 codes and whose high halves are the rest. */
function readNibbles(file: DataView, at: number, { scales, quads }: PanelPacker, block: number): void {
  scales[block] = file.getUint16(at, true);
  for (let j = 0; j < 4; j++) {
    const word = file.getInt32(at + 2 + 4 * j, true);
    quads[8 * block + j] = word & LOW_NIBBLE;
    quads[8 * block + j + 4] = (word >> 4) & LOW_NIBBLE;
  }
}

/** A scale, a word with the fifth bit of each code, then the nibbles. */
function readFiveBits(file: DataView, at: number, row: PanelPacker, block: number): void {
  readNibbles(file, at + 4, row, block);
  row.scales[block] = file.getUint16(at, true);
  const fifths = file.getInt32(at + 2, true);
  // The product has a copy of the four bits every 7 places, which puts bit i at the bottom of byte i.
  for (let j = 0; j < 8; j++) row.quads[8 * block + j] |= ((((fifths >> (4 * j)) & 15) * 0x204081) & LOW_BIT) << 4;
}

/** The same block as `read` takes, with a minimum after its scale. */
function withMinimum(read: BlockReader): BlockReader {
  return (file, at, row, block) => {
    read(file, at + 2, row, block);
    row.minimums[block] = row.scales[block] ^ HALF_SIGN;
    row.scales[block] = file.getUint16(at, true);
  };
}

/**
 * Adds a plane of 256 fields of `width` bits to the codes, above their `lowerBits`. Each stretch of `span` bytes gives
 * its lowest fields first, then its next fields, and so on.
 */
function addPlane(
  file: DataView,
  at: number,
  quads: Int32Array,
  block: number,
  [width, span, lowerBits]: readonly [width: 1 | 2 | 4, span: number, lowerBits: number],
): void {
  const mask = width === 4 ? LOW_NIBBLE : width === 2 ? LOW_PAIR : LOW_BIT;
  if (lowerBits === 0) quads.fill(0, 64 * block, 64 * block + 64);
  for (let stretch = at, to = 64 * block; stretch < at + 32 * width; stretch += span) {
    for (let shift = 0; shift < 8; shift += width) {
      for (let i = 0; i < span; i += 4)
        quads[to++] |= ((file.getInt32(stretch + i, true) >> shift) & mask) << lowerBits;
    }
  }
}

function readQ2K(file: DataView, at: number, row: PanelPacker, block: number): void {
  for (let i = 0; i < 16; i++) row.factors[16 * block + i] = file.getUint8(at + i);
  addPlane(file, at + 16, row.quads, block, [2, 32, 0]);
  row.scales[block] = file.getUint16(at + 80, true);
  row.minimums[block] = file.getUint16(at + 82, true);
}

function readQ3K(file: DataView, at: number, row: PanelPacker, block: number): void {
  addPlane(file, at + 32, row.quads, block, [2, 32, 0]);
  addPlane(file, at, row.quads, block, [1, 32, 2]);
  // A factor has 6 bits and an offset of 32: 8 bytes hold the low nibbles, and 4 the high pairs.
  for (let i = 0; i < 16; i++) {
    const low = (file.getUint8(at + 96 + (i & 7)) >> (4 * (i >> 3))) & 15;
    const high = (file.getUint8(at + 104 + (i & 3)) >> (2 * (i >> 2))) & 3;
    row.factors[16 * block + i] = (low | (high << 4)) - 32;
  }
  row.scales[block] = file.getUint16(at + 108, true);
}

function readQ4K(file: DataView, at: number, row: PanelPacker, block: number, nibbles: number): void {
  row.scales[block] = file.getUint16(at, true);
  row.minimums[block] = file.getUint16(at + 2, true);
  // Factors have 6 bits. The first four of each kind take a byte each, and lend its top bits to the other four.
  for (let i = 0; i < 4; i++) {
    const factor = file.getUint8(at + 4 + i);
    const minimumFactor = file.getUint8(at + 8 + i);
    const later = file.getUint8(at + 12 + i);
    row.factors[8 * block + i] = factor & 63;
    row.minimumFactors[8 * block + i] = minimumFactor & 63;
    row.factors[8 * block + i + 4] = (later & 15) | ((factor >> 6) << 4);
    row.minimumFactors[8 * block + i + 4] = (later >> 4) | ((minimumFactor >> 6) << 4);
  }
  addPlane(file, nibbles, row.quads, block, [4, 32, 0]);
}

function readQ5K(file: DataView, at: number, row: PanelPacker, block: number): void {
  readQ4K(file, at, row, block, at + 48);
  addPlane(file, at + 16, row.quads, block, [1, 32, 4]);
}

function readQ6K(file: DataView, at: number, row: PanelPacker, block: number): void {
  addPlane(file, at, row.quads, block, [4, 64, 0]);
  addPlane(file, at + 128, row.quads, block, [2, 32, 4]);
  for (let i = 0; i < 16; i++) row.factors[16 * block + i] = file.getUint8(at + 192 + i);
  row.scales[block] = file.getUint16(at + 208, true);
}
