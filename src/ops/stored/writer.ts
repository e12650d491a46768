// Streams a weight from a file's bytes into a device, which never holds more than the finished matrix and one batch.

import type { Backend } from "../../core/backend.js";
import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { checkLimits, formatShape } from "../../core/shape.js";
import { type Spec, unownedValue, type Value } from "../../core/value.js";
import { copyInto } from "../copy.js";
import { fromBytes } from "../transfer.js";
import { narrow } from "../view.js";
import type { MatrixForm } from "./form.js";
import {
  blockOf,
  FLOAT_FORMATS,
  isFloatFormat,
  QUANTIZED_FORMATS,
  type QuantizedBlocks,
  type WeightFormat,
} from "./formats.js";
import { type BlockLayout, PANEL_ROWS, panelsShape } from "./layout.js";
import type { StoredMatrix } from "./matrix.js";
import { PanelPacker } from "./panel-packer.js";
import { quantizeRows } from "./quantize.js";

/** The formats that float weights can take as they load. */
export const QUANTIZE_TARGETS = ["q8_0", "q4_0"] as const;
export type QuantizeTarget = (typeof QUANTIZE_TARGETS)[number];

/** A row-major matrix in a file. */
export interface MatrixSource {
  readonly format: WeightFormat;
  readonly rows: number;
  readonly depth: number;
  /** It applies to floats whose depth is a multiple of 32. Other weights stay as they are. */
  readonly quantize?: QuantizeTarget;
}

/** Turns the rows that wait in a batch into panels on the device. */
type BatchWriter = (firstRow: number, rows: number) => void;

/** Rows are repacked in batches of about this many bytes, which stay in the second-level cache. */
const BATCH_BYTES = 256 * 1024;

/** The format that the matrix has once it is loaded. */
export function loadedFormat({ format, depth, quantize }: MatrixSource): WeightFormat {
  return quantize && isFloatFormat(format) && depth % blockOf(quantize).size === 0 ? quantize : format;
}

/** The dtype and shape of the matrix's data on a device, which tell its size before any byte is read. */
export function loadedSpec(source: MatrixSource): Spec {
  const { rows, depth } = source;
  const format = loadedFormat(source);
  if (isFloatFormat(format)) return { dtype: FLOAT_FORMATS[format], shape: [rows, depth] };
  return { dtype: "uint32", shape: panelsShape(QUANTIZED_FORMATS[format].layout, rows, depth) };
}

export class MatrixWriter {
  /** How many bytes of the file make up the matrix. */
  readonly sourceBytes: number;
  readonly #form: MatrixForm;
  readonly #data: Value;
  readonly #rowBytes: number;
  /** For a matrix that is repacked: the rows that wait, and what writes them as panels. */
  readonly #batch?: { readonly bytes: Uint8Array; readonly write: BatchWriter };
  #received = 0;

  /** The caller owns the data: it must release that of the finished matrix, or else call `abandon`. */
  constructor(
    private readonly who: string,
    backend: Backend,
    source: MatrixSource,
  ) {
    const { format, rows, depth } = source;
    const block = blockOf(format);
    if (rows < 1 || depth < 1 || depth % block.size !== 0) {
      fail("FORMAT", `${who}: ${formatShape([rows, depth])} is not rows of whole ${format} blocks of ${block.size}`);
    }
    const spec = loadedSpec(source);
    checkLimits(who, spec.shape);
    const loaded = loadedFormat(source);
    this.#rowBytes = (depth / block.size) * block.bytes;
    this.sourceBytes = rows * this.#rowBytes;
    this.#form = { rows, depth, layout: isFloatFormat(loaded) ? undefined : QUANTIZED_FORMATS[loaded].layout };
    this.#data = unownedValue(backend, spec);
    if (!this.#form.layout) return;

    const batchRows = PANEL_ROWS * Math.ceil(Math.min(BATCH_BYTES / this.#rowBytes, rows) / PANEL_ROWS);
    const bytes = new Uint8Array(batchRows * this.#rowBytes);
    const write = isFloatFormat(format)
      ? quantizingWriter(this.#data, bytes, FLOAT_FORMATS[format], depth, this.#form.layout)
      : repackingWriter(this.#data, bytes, QUANTIZED_FORMATS[format], depth);
    this.#batch = { bytes, write };
  }

  /** Takes the next bytes, cut anywhere. It keeps no hold on them. */
  write(bytes: Uint8Array): void {
    if (this.#received + bytes.length > this.sourceBytes) this.#failSize(this.#received + bytes.length);
    const batch = this.#batch;
    if (!batch) {
      this.#data.backend.write(this.#data.storage, this.#received, bytes);
      this.#received += bytes.length;
      return;
    }
    for (let taken = 0; taken < bytes.length; ) {
      const waiting = this.#received % batch.bytes.length;
      const firstRow = (this.#received - waiting) / this.#rowBytes;
      const part = bytes.subarray(taken, taken + batch.bytes.length - waiting);
      batch.bytes.set(part, waiting);
      taken += part.length;
      this.#received += part.length;
      const isFull = waiting + part.length === batch.bytes.length || this.#received === this.sourceBytes;
      if (isFull) batch.write(firstRow, this.#received / this.#rowBytes - firstRow);
    }
  }

  finish(): StoredMatrix {
    if (this.#received !== this.sourceBytes) this.#failSize(this.#received);
    this.#data.storage.constant = true;
    return { ...this.#form, data: this.#data };
  }

  abandon(): void {
    this.#data.release();
  }

  #failSize(bytes: number): never {
    const { rows, depth } = this.#form;
    return fail("FORMAT", `${this.who}: ${formatShape([rows, depth])} takes ${this.sourceBytes} bytes, not ${bytes}`);
  }
}

function repackingWriter(data: Value, batch: Uint8Array, format: QuantizedBlocks, depth: number): BatchWriter {
  const { layout, blockBytes, read } = format;
  const file = new DataView(batch.buffer);
  const packer = new PanelPacker(layout, depth);
  const { blocks, end: panelBytes } = packer.sections;
  const panels = new Uint8Array((batch.length / (blocks * blockBytes * PANEL_ROWS)) * panelBytes);
  return (firstRow, rows) => {
    const filled = panels.subarray(0, Math.ceil(rows / PANEL_ROWS) * panelBytes);
    packer.pack(filled, rows, (row) => {
      for (let block = 0; block < blocks; block++) read(file, (row * blocks + block) * blockBytes, packer, block);
    });
    data.backend.write(data.storage, (firstRow / PANEL_ROWS) * panelBytes, filled);
  };
}

function quantizingWriter(
  data: Value,
  batch: Uint8Array,
  dtype: DType,
  depth: number,
  layout: BlockLayout,
): BatchWriter {
  return (firstRow, rows) =>
    framed(() => {
      const bytes = batch.subarray(0, rows * depth * ITEM_SIZE[dtype]);
      const panels = quantizeRows(fromBytes(data.backend, { dtype, shape: [rows, depth] }, bytes), layout);
      copyInto(narrow(data, 0, firstRow / PANEL_ROWS, panels.shape[0]), panels);
    });
}
