import { ITEM_SIZE } from "../../core/dtype.js";
import { physicalOrder, stridesLike } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { amaxOp, aminOp, argmaxOp, argminOp, meanOp, prodOp, type ReductionOp, sumOp } from "../../ops/reduce.js";
import * as kernels from "../generated/kernels.js";
import { Combiner, FOLD_SCRATCH } from "../generated/kernels.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { alongAxis, ELEMENTS_PER_TILE, linesAlong, linesOf } from "./axis.js";
import { ELEMENT_TYPE, lanesOf } from "./element-type.js";

/** Partial results of this many columns stay in the first-level cache. */
const COLUMNS_PER_TILE = 1024;

/** A column is summed in float32 over this many rows at most, and those sums again, so that error stays small. */
const ROWS_PER_CHUNK = 128;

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
    const lanes = ELEMENT_TYPE[combiner >= Combiner.Max ? lanesOf(dtype) : output.dtype];
    const folding = { ...args, combiner, lanes, chunk, divisor: isLast ? divisor : 1 };
    kernels.foldLines(steps, { ...launch, tiles: launch.tiles * chunks, scratch: FOLD_SCRATCH }, folding);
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

function bindPlace(op: ReductionOp, greatest: boolean): Binding {
  return bind(op, {
    prepare(steps, { inputs: [x], attrs: { dims }, outputs: [output] }) {
      const dtype = ITEM_SIZE[x.dtype] < 4 ? "int32" : lanesOf(x.dtype);
      const wide = dtype === x.dtype ? x : steps.temporary({ dtype, shape: x.shape, strides: stridesLike(x) });
      if (wide !== x) steps.copy(x, wide);
      const [source, lines] = linesAlong(steps, wide, dims[0], x);
      const { launch, args } = alongAxis(dtype, source, steps.at(output), lines, ELEMENTS_PER_TILE / lines.length);
      kernels.locateExtremes(steps, launch, { ...args, greatest });
    },
  });
}

export const reduceBindings: readonly Binding[] = [
  /* @__PURE__ */ bindFold(sumOp, Combiner.Add),
  /* @__PURE__ */ bindFold(meanOp, Combiner.Add),
  /* @__PURE__ */ bindFold(prodOp, Combiner.Multiply),
  /* @__PURE__ */ bindFold(amaxOp, Combiner.Max),
  /* @__PURE__ */ bindFold(aminOp, Combiner.Min),
  /* @__PURE__ */ bindPlace(argmaxOp, true),
  /* @__PURE__ */ bindPlace(argminOp, false),
];
