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
import { type Epilogue, epilogueOf, NO_EPILOGUE, windowOn } from "./products/epilogue.js";
import { pack, packedBytes } from "./products/gemm.js";
import { evenBlock, FLOAT, loop, ONCE, roundUp } from "./products/loops.js";
import { productWork, stripRows, tileWork } from "./products/tiling.js";
import { rowMajor } from "./quant-product.js";

type ProductNode = Node<ProductInputs, StoredProductAttrs>;

/** Up to this many rows, unpacking the weights in registers for each row beats unpacking them once in the cache. */
const FEW_ROWS = 3;
const FEW_ROWS_BY_HALVES = 5;

/** A float32 sum of more terms would drift, so a deeper product goes by strips, which cut it into runs. */
const MOST_LONE_DEPTH = 32768;

/** The bytes of rounded input that a tile reads again and again. They stay in the second-level cache. */
const CACHED_BYTES = 256 * 1024;

/** A tile of a product with floats. Its width is whole strips of 4, 6 or 8. */
const MOST_TILE_ROWS = 256;
const WIDENED_COLUMNS = 48;

/** The bytes of weights in a tile of a product of few rows. Less is not worth a thread, and more would hold up the others. */
const LEAST_STREAM = 24 * 1024;
const MOST_STREAM = 512 * 1024;

/** Memory is quickest in long streams, so a product of few rows has as few tiles as keep the threads even. */
function streamColumns({ threads }: Settings, columns: number, weightBytes: number): number {
  const tiles = Math.min(roundUp(weightBytes / MOST_STREAM, threads), Math.ceil(weightBytes / LEAST_STREAM));
  return roundUp(columns / tiles, 8);
}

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
  const work = productWork({ batch: 1, rows, depth, columns });
  const shared = {
    ...epilogue,
    weights: withContiguousRows(steps, weight),
    type: ELEMENT_TYPE[weight.dtype],
    rows,
    depth,
    columns,
    stripRows: stripRows(settings),
  };
  if (rows <= FEW_ROWS_BY_HALVES && weight.dtype !== "float32" && depth <= MOST_LONE_DEPTH) {
    const tileColumns = streamColumns(settings, columns, weight.numel * 2);
    const scratch = FLOAT * (rows * (tileColumns + depth) + 4);
    const args = { ...shared, input: rowMajor(steps, x), tileRows: rows, tileColumns };
    kernels.halvesByRow(steps, { tiles: Math.ceil(columns / tileColumns), work, scratch }, args);
    return;
  }
  const transposed = { batch: ONCE, depth: loop(depth, 1), columns: loop(rows, depth) };
  const input = steps.workspace(packedBytes(transposed));
  pack(steps, rowMajor(steps, x) as Pointer, transposed, input);
  // Each tile widens its weights anew, so it is tall.
  const tileRows = evenBlock(rows, MOST_TILE_ROWS, kernels.PANEL_COLUMNS);
  const tileColumns = WIDENED_COLUMNS;
  const tiles = Math.ceil(rows / tileRows) * Math.ceil(columns / tileColumns);
  const scratch = kernels.PRODUCT_SCRATCH + FLOAT * (tileRows + 4) * tileColumns;
  kernels.floatsByStrip(steps, { tiles, work, scratch }, { ...shared, input, tileRows, tileColumns });
}

const linearBinding = /* @__PURE__ */ bind(storedLinearOp, {
  supports: (_, { depth }) => depth > 0,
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
