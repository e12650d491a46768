// Products and lookups that read weights in their stored width.

import { ITEM_SIZE } from "../../core/dtype.js";
import { isContiguous } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import type { ProductInputs } from "../../ops/epilogue.js";
import { type StoredProductAttrs, storedLinearOp } from "../../ops/matmul.js";
import { type BlockLayout, LEVELS, PANEL_ROWS, sectionsOf, UNIT_CODES } from "../../ops/stored/layout.js";
import { storedRowsOp } from "../../ops/stored/matrix.js";
import { quantizeRowsOp } from "../../ops/stored/quantize.js";
import * as kernels from "../generated/kernels.js";
import { DotKind, RunDot } from "../generated/kernels.js";
import { isFullByteDot } from "../int8-dot.js";
import type { Pointer } from "../step-code.js";
import { type Binding, bind, type Settings, type Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";
import { multiplySkinny, SKINNY_ROWS } from "./matmul.js";
import { type Epilogue, epilogueOf, windowOn } from "./products/epilogue.js";
import { packedSize } from "./products/gemm.js";
import { evenBlock, FLOAT } from "./products/loops.js";
import { productWork, stripRows, tileWork } from "./products/tiling.js";
import { rowMajor } from "./quant-product.js";

type ProductNode = Node<ProductInputs, StoredProductAttrs>;

/** Up to this many rows, unpacking the weights in registers for each row beats unpacking them once in the cache. */
const FEW_ROWS = 3;

/** A deeper product of floats is left to matmul, which cuts its sums into runs and needs no scratch for whole rows. */
const MOST_FLOAT_DEPTH = 32768;

/** The bytes of input, and of widened weights, that a tile reads again and again. Both stay in the second-level cache. */
const CACHED_BYTES = 256 * 1024;

/** A tile of a product of few rows streams at least this many bytes of weights, and no more than the second. */
const LEAST_STREAM = 32 * 1024;
const MOST_STREAM = 1024 * 1024;
const STREAMS_PER_THREAD = 2;

/** Memory is quickest in long streams, so a product of few rows has as few tiles as keep the threads even. */
function streamColumns({ threads }: Settings, columns: number, weightBytes: number): number {
  const share = threads === 1 ? weightBytes : weightBytes / (threads * STREAMS_PER_THREAD);
  return evenBlock(columns, (columns * Math.min(Math.max(share, LEAST_STREAM), MOST_STREAM)) / weightBytes, 8);
}

const NO_EPILOGUE = { scale: undefined, bias: undefined, residual: undefined, low: 0, high: 0, curve: 0 };

/** The runs that the kernel for one row is built for. Shorter ones, which only ONNX's blocks of 16 have, go by strips. */
function usualRunSize(bits: number): number {
  return bits < 4 || bits === 6 ? UNIT_CODES / 2 : UNIT_CODES;
}

function panelArgs(steps: Steps, panels: Value, { rows, depth }: StoredProductAttrs, layout: BlockLayout) {
  const { bits, blockSize, zero, hasMinimums, factors } = layout;
  const sections = sectionsOf(layout, depth);
  const runSize = Math.min(factors?.size ?? blockSize, usualRunSize(bits));
  const hasLevels = zero === "levels";
  return {
    panels: rowMajor(steps, panels),
    panelBytes: sections.end,
    columns: rows,
    depth,
    bits,
    levels: hasLevels ? steps.table(new Int32Array(Uint8Array.from(LEVELS, (level) => level + 128).buffer)) : undefined,
    runSize,
    runsPerBlock: blockSize / runSize,
    blocks: sections.blocks,
    hasHalfScales: layout.scaleType === "float16",
    zero: hasLevels ? 128 : zero === "stored" ? 0 : zero,
    minimumsAt: hasMinimums ? sections.minimums : 0,
    zerosAt: zero === "stored" ? sections.zeros : 0,
    factorsAt: factors ? sections.factors : 0,
    minimumFactorsAt: factors?.as === "nibbles" ? sections.factors : sections.minimumFactors,
    codesAt: sections.codes,
  };
}

function termRoom({ blocks, runsPerBlock }: Pick<kernels.LookupArgs, "blocks" | "runsPerBlock">): number {
  return (blocks + 1) * runsPerBlock * kernels.TERM_BYTES;
}

/** The quickest dot that is exact for codes of this many bits. */
function dotFor({ relaxed, int8Dot }: Settings, bits: number, isFew: boolean, precise = false): RunDot {
  if (precise) return RunDot.Words;
  if (!isFew && isFullByteDot(int8Dot)) return RunDot.Quads;
  return relaxed && bits < 8 ? RunDot.Pairs : RunDot.Words;
}

function multiplyPanels(steps: Steps, node: ProductNode, layout: BlockLayout, epilogue: Epilogue): void {
  const { inputs, attrs } = node;
  const [x, panels] = inputs;
  const { settings } = steps;
  const matrix = panelArgs(steps, panels, attrs, layout);
  const { columns, depth } = matrix;
  const rows = x.numel / depth;
  const isFew = rows <= FEW_ROWS && matrix.runSize === usualRunSize(matrix.bits);
  const bits = matrix.levels ? 8 : matrix.bits;
  const centre = 2 ** (bits - 1);
  const dot = dotFor(settings, bits, isFew, attrs.precise);
  const runs = matrix.blocks * matrix.runsPerBlock;
  const rowBytes = runs * (dot === RunDot.Words ? kernels.WORD_RECORD : kernels.BYTE_RECORD);
  const height = isFew ? 1 : kernels.RUN_STRIP_ROWS;
  const strips = Math.ceil(rows / height);
  const work = productWork({ batch: 1, rows, depth, columns });
  const tileRows = isFew ? rows : evenBlock(rows, Math.max(CACHED_BYTES / rowBytes, 32), height);
  const tileColumns = isFew
    ? streamColumns(settings, columns, panels.numel * 4)
    : evenBlock(columns, tileWork(settings, work) / (2 * tileRows * depth), 16);
  const args: kernels.PanelProductArgs = {
    ...epilogue,
    ...matrix,
    input: rowMajor(steps, x),
    rows,
    dot,
    centre,
    hasOffsets: matrix.minimumsAt > 0 || matrix.zero !== centre,
    signsCodes: dot === RunDot.Quads && bits === 8 && settings.int8Dot === DotKind.Signed,
    records: steps.workspace(strips * height * rowBytes),
    stripRows: height,
    tileRows,
    tileColumns,
  };
  kernels.roundInput(steps, { tiles: strips, work: 16 * x.numel, scratch: UNIT_CODES * FLOAT }, args);
  const tiles = Math.ceil(rows / tileRows) * Math.ceil(columns / tileColumns);
  const space = isFew
    ? kernels.PASS_BYTES + rows * tileColumns * FLOAT
    : kernels.TOTALS_BYTES + 16 * runs * matrix.runSize;
  const launch = { tiles, work, scratch: termRoom(matrix) + space };
  (isFew ? kernels.panelsByRow : kernels.panelsByStrip)(steps, launch, args);
}

/** A weight that lies as [depth, rows], as ONNX's MatMul has it, is transposed once, and then held in that form alone. */
function withContiguousRows(steps: Steps, weight: Value): Pointer {
  if (isContiguous(weight)) return steps.at(weight);
  const transposed = (steps: Steps, at: Pointer): Value =>
    steps.valueAt(at, { dtype: weight.dtype, shape: weight.shape });
  return steps.prepared({
    key: "rows",
    sources: [weight],
    bytes: weight.numel * ITEM_SIZE[weight.dtype],
    fill: (steps, target) => steps.copy(weight, transposed(steps, target)),
    restore: (steps, prepared, original) => steps.copy(transposed(steps, prepared), steps.valueAt(original, weight)),
  });
}

function multiplyFloats(steps: Steps, { inputs: [x, weight], attrs }: ProductNode, epilogue: Epilogue): void {
  const { rows: columns, depth } = attrs;
  const { settings } = steps;
  const rows = x.numel / depth;
  if (weight.dtype === "float32" && rows <= SKINNY_ROWS && isContiguous(weight)) {
    multiplySkinny(steps, x, windowOn(weight, [depth, columns], [1, depth]), [], rows, epilogue);
    return;
  }
  const isFew = rows <= FEW_ROWS && weight.dtype !== "float32";
  const work = productWork({ batch: 1, rows, depth, columns });
  // Each tile widens its weights anew, so it is tall, and as wide as the cache allows.
  const tileRows = evenBlock(rows, 256, stripRows(settings));
  const widest = Math.min(CACHED_BYTES / (FLOAT * depth), tileWork(settings, work) / (2 * tileRows * depth));
  const tileColumns = isFew
    ? streamColumns(settings, columns, weight.numel * 2)
    : evenBlock(columns, Math.max(widest, 32), 8);
  const tiles = Math.ceil(rows / tileRows) * Math.ceil(columns / tileColumns);
  const scratch = isFew
    ? FLOAT * (rows * (tileColumns + depth) + 4)
    : kernels.PRODUCT_SCRATCH + FLOAT * packedSize(depth, 8 + tileColumns);
  (isFew ? kernels.halvesByRow : kernels.floatsByStrip)(
    steps,
    { tiles, work, scratch },
    {
      ...epilogue,
      input: rowMajor(steps, x),
      weights: withContiguousRows(steps, weight),
      type: ELEMENT_TYPE[weight.dtype],
      rows,
      depth,
      columns,
      tileRows,
      tileColumns,
      stripRows: stripRows(settings),
    },
  );
}

const linearBinding = /* @__PURE__ */ bind(storedLinearOp, {
  supports: (_, { depth, layout }) => depth > 0 && (layout !== undefined || depth <= MOST_FLOAT_DEPTH),
  prepare(steps, node) {
    const { layout } = node.attrs;
    if (layout) multiplyPanels(steps, node, layout, epilogueOf(steps, node));
    else multiplyFloats(steps, node, epilogueOf(steps, node));
  },
});

const rowsBinding = /* @__PURE__ */ bind(storedRowsOp, {
  prepare(steps, { inputs: [panels, ids], outputs: [out], attrs }) {
    const matrix = panelArgs(steps, panels, attrs, attrs.layout);
    const scratch = termRoom(matrix) + PANEL_ROWS * matrix.blocks * attrs.layout.blockSize + 16;
    kernels.lookUpRow(
      steps,
      { tiles: ids.numel, work: 16 * out.numel, scratch },
      {
        ...NO_EPILOGUE,
        ...matrix,
        output: steps.at(out),
        ids: rowMajor(steps, ids),
        wideIds: ids.dtype === "int64",
        wraps: attrs.wraps,
      },
    );
  },
});

const quantizeBinding = /* @__PURE__ */ bind(quantizeRowsOp, {
  prepare(steps, { inputs: [floats], outputs: [panels], attrs: layout }) {
    const [rows, depth] = floats.shape;
    const { codes, end } = sectionsOf(layout, depth);
    kernels.quantizePanel(
      steps,
      { tiles: panels.shape[0], work: 32 * floats.numel, scratch: 16 * UNIT_CODES },
      {
        floats: rowMajor(steps, floats),
        type: ELEMENT_TYPE[floats.dtype],
        rows,
        depth,
        bits: layout.bits,
        panels: steps.at(panels),
        panelBytes: end,
        codesAt: codes,
      },
    );
  },
});

export const storedBindings: readonly Binding[] = [linearBinding, rowsBinding, quantizeBinding];
