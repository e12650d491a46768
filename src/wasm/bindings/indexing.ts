import { ITEM_SIZE } from "../../core/dtype.js";
import { channelsLastStrides, contiguousStrides, mergeDims, physicalOrder } from "../../core/layout.js";
import { numel, range, replaceAt, type Shape } from "../../core/shape.js";
import { Value } from "../../core/value.js";
import { extendCacheOp } from "../../ops/cache.js";
import {
  gatherOp,
  type Indexing,
  indexSelectOp,
  type Scattering,
  type ScatterReduce,
  scatterOp,
  scatterReduceOp,
} from "../../ops/indexing.js";
import { nonzeroOp } from "../../ops/masks.js";
import { axesOf, sampleOp, tapCountOf } from "../../ops/sample.js";
import { sliceLayout } from "../../ops/view.js";
import * as kernels from "../generated/kernels.js";
import { Combiner } from "../generated/kernels.js";
import type { Pointer } from "../step-code.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { ELEMENT_TYPE } from "./element-type.js";

const ELEMENTS_PER_TILE = 16_384;

/** A scatter's tiles are at least this many columns wide, so that threads seldom share a cache line. */
const LEAST_COLUMNS = 64;

/** A row costs as much to find as this many elements do to move, so a shorter one is not the innermost loop. */
const SHORTEST_ROW = 8;

const COMBINERS: Readonly<Record<ScatterReduce, Combiner>> = {
  replace: Combiner.Replace,
  sum: Combiner.Add,
  prod: Combiner.Multiply,
  amax: Combiner.Max,
  amin: Combiner.Min,
};

/** The sizes of some loops, outermost first, and the strides of the table, the list and the indices in each. */
type Loops = ReturnType<typeof mergeDims>;

interface Walk extends Indexing {
  readonly table: Value;
  readonly list: Value;
  readonly index: Value;
  readonly loops: Loops;
}

function move(steps: Steps, walk: Walk, rowsPerTile: number, columnsPerTile: number, reduce?: ScatterReduce): void {
  const { table, list, index, dim, wraps } = walk;
  const { sizes, strides } = walk.loops;
  const itemSize = ITEM_SIZE[table.dtype];
  const [innermost = [1, 0, 0, 0], ...outer] = sizes
    .map((size, i) => [
      size,
      strides[0][i] * itemSize,
      strides[1][i] * itemSize,
      strides[2][i] * ITEM_SIZE[index.dtype],
    ])
    .reverse();
  const [columns, tableStep, listStep, indexStep] = innermost;
  const rows = list.numel / columns;
  const loops = steps.table(outer.flat());
  kernels.moveIndexed(
    steps,
    { tiles: Math.ceil(rows / rowsPerTile) * Math.ceil(columns / columnsPerTile), work: list.numel },
    {
      table: steps.at(table),
      list: steps.at(list),
      indices: steps.at(index),
      type: ELEMENT_TYPE[table.dtype],
      itemSize,
      wideIndices: index.dtype === "int64",
      wraps,
      limit: table.shape[dim],
      pickStep: table.strides[dim] * itemSize,
      scatters: reduce !== undefined,
      combiner: COMBINERS[reduce ?? "replace"],
      loops,
      loopCount: outer.length,
      rows,
      columns,
      tableStep,
      listStep,
      indexStep,
      rowsPerTile,
      columnsPerTile,
    },
  );
}

/** Each element of the output is written once, so a gather may be cut anywhere. */
function gather(steps: Steps, walk: Walk): void {
  const { sizes, strides } = walk.loops;
  const [rows = 0, columns = 1] = [sizes.at(-2), sizes.at(-1)];
  if (columns < Math.min(SHORTEST_ROW, rows)) for (const each of [sizes, ...strides]) each.push(...each.splice(-2, 1));
  move(steps, walk, Math.ceil(ELEMENTS_PER_TILE / (sizes.at(-1) ?? 1)), ELEMENTS_PER_TILE);
}

function zerosFor(shape: Shape): number[] {
  return shape.map(() => 0);
}

const indexSelect = /* @__PURE__ */ bind(indexSelectOp, {
  prepare(steps, { inputs: [table, index], attrs: { dim, wraps }, outputs: [list] }) {
    const tableStrides = table.strides.toSpliced(dim, 1, ...zerosFor(index.shape));
    const indexStrides = zerosFor(table.shape).toSpliced(dim, 1, ...index.strides);
    const loops = mergeDims(list.shape, [tableStrides, list.strides, indexStrides], physicalOrder(list));
    gather(steps, { table, list, index, dim, wraps, loops });
  },
});

const gatherElements = /* @__PURE__ */ bind(gatherOp, {
  prepare(steps, { inputs: [table, index], attrs: { dim, wraps }, outputs: [list] }) {
    const loops = mergeDims(list.shape, [replaceAt(table.strides, dim, 0), list.strides, index.strides]);
    gather(steps, { table, list, index, dim, wraps, loops });
  },
});

/**
 * A step that faults on any index out of range, before anything is written: a gather whose result is dropped. A single
 * index needs none, since the scatter checks it before its first write.
 */
function checkIndices(steps: Steps, table: Value, index: Value, indexing: Indexing): void {
  const shape = index.shape.map((size, dim) => (index.strides[dim] === 0 ? 1 : size));
  if (numel(shape) === 1) return;
  const distinct = new Value(index.storage, index.dtype, { shape, strides: index.strides, offset: index.offset });
  steps.emit(gatherOp, [table, distinct], indexing, [steps.temporary({ dtype: table.dtype, shape })]);
}

/** Only elements along `dim` can collide, so each tile walks the whole of it, in order, at any thread count. */
function scatter(steps: Steps, table: Value, index: Value, list: Value, { dim, wraps, reduce }: Scattering): void {
  const { shape } = list;
  const count = shape[dim];
  const operands = [replaceAt(table.strides, dim, 0), list.strides, index.strides];
  const loops = mergeDims(replaceAt(shape, dim, 1), operands);
  const isInnermost = numel(shape.slice(dim + 1)) < Math.min(SHORTEST_ROW, count + 1);
  const place = loops.sizes.length - (isInnermost ? 0 : 1);
  loops.sizes.splice(place, 0, count);
  for (const i of range(operands.length)) loops.strides[i].splice(place, 0, operands[i][dim]);

  const linesPerTile = Math.ceil(ELEMENTS_PER_TILE / count);
  const walk = { table, list, index, dim, wraps, loops };
  if (isInnermost) {
    move(steps, walk, linesPerTile, count, reduce);
    return;
  }
  // Long rows stream best, so they are cut only as far as the threads need.
  const share = Math.min(loops.sizes[place + 1], list.numel / count / steps.settings.threads);
  const columns = LEAST_COLUMNS * Math.ceil(share / LEAST_COLUMNS);
  move(steps, walk, count * Math.ceil(linesPerTile / columns), columns, reduce);
}

function bindScatter(op: typeof scatterOp): Binding {
  return bind(op, {
    prepare(steps, { inputs: [x, index, list], attrs, outputs: [table] }) {
      const isInPlace = x.storage === table.storage;
      if (!isInPlace) steps.copy(x, table);
      if (list.numel === 0) return;
      if (isInPlace) checkIndices(steps, table, index, attrs);
      scatter(steps, table, index, list, attrs);
    },
  });
}

const extendCache = /* @__PURE__ */ bind(extendCacheOp, {
  prepare(steps, { inputs: [cache, places, rows, filler], attrs: { capacity }, outputs: [extended] }) {
    const filled = cache.shape[2];
    const rowsOf = (start: number, length: number): Value =>
      new Value(extended.storage, extended.dtype, sliceLayout(extended, { dim: 2, start, length, step: 1 }));
    steps.copy(cache, rowsOf(0, filled));
    steps.copy(filler, rowsOf(filled, capacity - filled));
    if (rows.numel > 0) scatter(steps, extended, places, rows, { dim: 2, wraps: false, reduce: "replace" });
  },
});

function rowMajor(steps: Steps, x: Value): Pointer {
  return steps.at(steps.arranged(x, contiguousStrides(x.shape)));
}

const nonzero = /* @__PURE__ */ bind(nonzeroOp, {
  prepare(steps, { inputs: [x], attrs: { count }, outputs: [output] }) {
    const [countStep, rankStep] = output.strides.map((stride) => stride * ITEM_SIZE.int64);
    const flags = { flags: rowMajor(steps, x), count, sizes: steps.table(x.shape), rank: x.rank };
    const launch = { tiles: 1, work: x.numel, scratch: 4 * x.rank };
    kernels.locateFlags(steps, launch, { ...flags, target: steps.at(output), countStep, rankStep });
  },
});

/** A tile's results stay in the first-level cache, but it writes at least four cache lines of each channel. */
const SAMPLED_BYTES = 16_384;
const POINTS_PER_RUN = 64;

const sample = /* @__PURE__ */ bind(sampleOp, {
  supports: ([x, , ...taps]) => x.numel > 0 && allFloat32([x, ...taps]),
  prepare(steps, { inputs, attrs: { pooling }, outputs: [output] }) {
    const x = steps.arranged(inputs[0], channelsLastStrides(inputs[0].shape));
    const [count, channels, points] = output.shape;
    const [itemStep, , ...pixelSteps] = x.strides.map((stride) => stride * ITEM_SIZE.float32);
    const axes = axesOf(inputs);
    const words = axes.flatMap((axis, i) => [
      x.shape[i + 2],
      pixelSteps[i],
      tapCountOf(axis),
      ...axis.map((table) => (table ? rowMajor(steps, table) : 0)),
    ]);
    const taps = numel(axes.map(tapCountOf));
    const rowBytes = 16 * Math.ceil(channels / 4);
    const pointsPerTile = POINTS_PER_RUN * Math.ceil(SAMPLED_BYTES / (POINTS_PER_RUN * rowBytes));
    const scratch = kernels.SAMPLE_ZERO_BYTES + pointsPerTile * rowBytes + taps * kernels.SAMPLE_TAP_BYTES;
    const launch = { tiles: count * Math.ceil(points / pointsPerTile), work: taps * output.numel, scratch };
    kernels.samplePoints(steps, launch, {
      image: steps.at(x),
      itemStep,
      channels,
      items: rowMajor(steps, inputs[1]),
      count,
      points,
      axes: steps.table(words),
      axisCount: axes.length,
      takesMax: pooling === "amax",
      target: steps.at(output),
      pointsPerTile,
      rowBytes,
    });
  },
});

export const indexingBindings: readonly Binding[] = [
  nonzero,
  sample,
  indexSelect,
  gatherElements,
  extendCache,
  /* @__PURE__ */ bindScatter(scatterOp),
  /* @__PURE__ */ bindScatter(scatterReduceOp),
];
