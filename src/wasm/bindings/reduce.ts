import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import { physicalOrder, stridesInOrder, stridesLike } from "../../core/layout.js";
import { numel, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { amaxOp, aminOp, argmaxOp, argminOp, meanOp, prodOp, type ReductionOp, sumOp } from "../../ops/reduce.js";
import { cumprodOp, cumsumOp, type ScanOp } from "../../ops/scan.js";
import { argsortOp } from "../../ops/sort.js";
import * as kernels from "../generated/kernels.js";
import { Combiner } from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";

/** A gapless array, seen as [outer, length, inner]. */
interface Lines {
  readonly outer: number;
  readonly length: number;
  readonly inner: number;
}

const ELEMENTS_PER_TILE = 65_536;

/** Partial results of this many columns stay in the first-level cache. */
const COLUMNS_PER_TILE = 1024;

/** A column is summed in float32 over this many rows at most, and those sums again, so that error stays small. */
const ROWS_PER_CHUNK = 128;

function linesOf(sizes: Shape, first: number, end = first + 1): Lines {
  return {
    outer: numel(sizes.slice(0, first)),
    length: numel(sizes.slice(first, end)),
    inner: numel(sizes.slice(end)),
  };
}

/** The arguments that every kernel along an axis takes, cut into tiles of about `linesPerTile` lines. */
function alongAxis(dtype: DType, source: Pointer, target: Pointer, lines: Lines, linesPerTile: number) {
  const { outer, length, inner } = lines;
  const innerPerTile = Math.min(inner, Math.ceil(linesPerTile));
  const outerPerTile = Math.min(outer, Math.ceil(linesPerTile / innerPerTile));
  const tiles = Math.ceil(outer / outerPerTile) * Math.ceil(inner / innerPerTile);
  const [type, itemSize] = [ELEMENT_TYPE[dtype], ITEM_SIZE[dtype]];
  return {
    launch: { tiles, work: outer * length * inner },
    args: { source, target, type, itemSize, outer, length, inner, outerPerTile, innerPerTile },
  };
}

/**
 * The sizes of `x` from outermost in memory to innermost, with neighbours merged, so that kept and reduced runs
 * alternate. The reduced ones are at odd places.
 */
function alternatingRuns(x: Value, dims: readonly number[]): number[] {
  const runs = [1];
  for (const dim of physicalOrder(x)) {
    if (x.shape[dim] === 1) continue;
    if (dims.includes(dim) === (runs.length % 2 === 0)) runs[runs.length - 1] *= x.shape[dim];
    else runs.push(x.shape[dim]);
  }
  if (runs.length === 1) runs.push(1);
  if (runs.length % 2 === 0) runs.push(1);
  return runs;
}

/** Folds the innermost reduced run in each pass. A long run leaves partial results, which the next pass folds. */
function fold(steps: Steps, combiner: Combiner, x: Value, dims: readonly number[], output: Value, divisor: number) {
  let runs = alternatingRuns(x, dims);
  let source = steps.at(steps.arranged(x, stridesLike(x)));
  for (let dtype = x.dtype; runs.length > 1; dtype = output.dtype) {
    const place = runs.length - 2;
    const lines = linesOf(runs, place);
    const chunk = Math.min(lines.length, lines.inner === 1 ? ELEMENTS_PER_TILE : ROWS_PER_CHUNK);
    const chunks = Math.ceil(lines.length / chunk);
    runs = chunks > 1 ? runs.with(place, chunks) : [...runs.slice(0, place - 1), runs[place - 1] * lines.inner];
    const isLast = runs.length === 1;
    const target = isLast ? steps.at(output) : steps.workspace(numel(runs) * ITEM_SIZE[output.dtype]);
    const linesPerTile = Math.max(ELEMENTS_PER_TILE / chunk, Math.min(lines.inner, COLUMNS_PER_TILE));
    const { launch, args } = alongAxis(dtype, source, target, lines, linesPerTile);
    const folding = { ...args, combiner, chunk, divisor: isLast ? divisor : 1 };
    kernels.foldLines(steps, { tiles: launch.tiles * chunks, work: launch.work }, folding);
    source = target;
  }
}

function bindFold(op: ReductionOp, combiner: Combiner): Binding {
  return bind(op, {
    supports: ([x]) => x.numel > 0,
    prepare(steps, { inputs: [x], attrs: { dims }, outputs: [output] }) {
      fold(steps, combiner, x, dims, output, op === meanOp ? x.numel / output.numel : 1);
    },
  });
}

/** `x` without gaps and in the physical order of `model`, as lines along `dim`. */
function linesAlong(steps: Steps, x: Value, dim: number | undefined, model: Value): [Pointer, Lines] {
  const order = physicalOrder(model);
  const source = steps.at(steps.arranged(x, stridesInOrder(x.shape, order)));
  const sizes = order.map((i) => x.shape[i]);
  return [source, linesOf(sizes, dim === undefined ? 0 : order.indexOf(dim))];
}

function bindPlace(op: ReductionOp, greatest: boolean): Binding {
  return bind(op, {
    prepare(steps, { inputs: [x], attrs: { dims }, outputs: [output] }) {
      const [source, lines] = linesAlong(steps, x, dims[0], x);
      const { launch, args } = alongAxis(x.dtype, source, steps.at(output), lines, ELEMENTS_PER_TILE / lines.length);
      kernels.locateExtremes(steps, launch, { ...args, greatest });
    },
  });
}

function bindScan(op: ScanOp, combiner: Combiner): Binding {
  return bind(op, {
    prepare(steps, { inputs: [x], attrs: { dim }, outputs: [output] }) {
      const [source, lines] = linesAlong(steps, x, dim, output);
      const { launch, args } = alongAxis(x.dtype, source, steps.at(output), lines, ELEMENTS_PER_TILE / lines.length);
      kernels.scanLines(steps, launch, { ...args, combiner });
    },
  });
}

/** Each tile of a sort has a workspace of its own, so their number is bounded. */
const SORT_TILES = 16;

/** Spare entries when picking the best few, so that they are not sorted again for each newcomer. */
const SORT_SLACK = 32;

const argsort = /* @__PURE__ */ bind(argsortOp, {
  prepare(steps, { inputs: [x], attrs: { dim, count, descending }, outputs: [output] }) {
    const [source, lines] = linesAlong(steps, x, dim, output);
    const { launch, args } = alongAxis(x.dtype, source, steps.at(output), lines, x.numel / lines.length / SORT_TILES);
    const capacity = Math.min(lines.length, 2 * count + SORT_SLACK);
    const workspace = steps.workspace(launch.tiles * 2 * capacity * kernels.SORT_ENTRY_BYTES);
    const work = launch.work * Math.log2(capacity);
    kernels.sortLines(steps, { tiles: launch.tiles, work }, { ...args, descending, count, capacity, workspace });
  },
});

export const reduceBindings: readonly Binding[] = [
  /* @__PURE__ */ bindFold(sumOp, Combiner.Add),
  /* @__PURE__ */ bindFold(meanOp, Combiner.Add),
  /* @__PURE__ */ bindFold(prodOp, Combiner.Multiply),
  /* @__PURE__ */ bindFold(amaxOp, Combiner.Max),
  /* @__PURE__ */ bindFold(aminOp, Combiner.Min),
  /* @__PURE__ */ bindPlace(argmaxOp, true),
  /* @__PURE__ */ bindPlace(argminOp, false),
  /* @__PURE__ */ bindScan(cumsumOp, Combiner.Add),
  /* @__PURE__ */ bindScan(cumprodOp, Combiner.Multiply),
  argsort,
];
