// Reductions, running totals and sorting.

import type { DType } from "../../core/dtype.js";
import { contiguousStrides, physicalOrder } from "../../core/layout.js";
import { numel, replaceAt } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { amaxOp, aminOp, argmaxOp, argminOp, meanOp, prodOp, type ReductionOp, sumOp } from "../../ops/reduce.js";
import { cumprodOp, cumsumOp, type ScanOp } from "../../ops/scan.js";
import { argsortOp } from "../../ops/sort.js";
import { lanesFor, Shader, WORKGROUP_SIZE } from "../shader.js";
import type { GpuSteps } from "../steps.js";
import { domainOf, WGSL_TYPE } from "../wgsl/elements.js";
import { primitive } from "../wgsl/library.js";
import { type KernelEntry, kernel, viewed } from "./kernel.js";

/** A team takes at most this many elements. A longer reduction is cut into parts, whose results are reduced again. */
const MOST_IN_A_PART = 128 * WORKGROUP_SIZE;

type Combiner = "add" | "mul" | "maximum" | "minimum";

function identity(combiner: Combiner, dtype: DType): string {
  const unit = Number(combiner === "mul");
  return domainOf(dtype) === "float" ? `f32(${unit})` : `vec2u(${unit}, 0)`;
}

/** The strides of a reduction's result, with a place for each dimension of its input. */
function alignedStrides(x: Value, dims: readonly number[], result: Value): readonly number[] {
  let next = 0;
  return result.rank === x.rank
    ? result.strides
    : x.shape.map((_, dim) => (dims.includes(dim) ? 0 : result.strides[next++]));
}

interface Folding {
  readonly divisor?: number;
  /** With it, the terms are not the elements, but the indices of those that are the same as its own. */
  readonly sought?: Value;
}

export function fold(
  steps: GpuSteps,
  combiner: Combiner,
  x: Value,
  dims: readonly number[],
  y: Value,
  how: Folding = {},
) {
  const { divisor = 1, sought } = how;
  const kept = x.shape.map((size, dim) => (dims.includes(dim) ? 1 : size));
  const reduced = x.shape.map((size, dim) => (dims.includes(dim) ? size : 1));
  const count = numel(reduced);
  const parts = Math.ceil(count / MOST_IN_A_PART);
  const partial = parts > 1 ? steps.temporary({ dtype: y.dtype, shape: [...kept, parts] }) : undefined;
  const domain = domainOf(y.dtype);
  const combine = primitive(combiner, y.dtype);
  const order = physicalOrder(x);

  const shader = new Shader()
    .read({ x, sought }, sought ? domainOf(x.dtype) : domain)
    .write({ y: partial ?? y })
    .integers({ count, parts })
    .floats({ divisor: partial ? 1 : divisor })
    .walk(
      "outer",
      kept,
      { x: x.strides, y: partial?.strides ?? alignedStrides(x, dims, y), sought: sought?.strides ?? x.strides },
      order,
    )
    .walk("inner", reduced, { x: x.strides }, order)
    .acrossTeam("gathered", WGSL_TYPE[domain], `${combine}(a, b)`);
  const isSought =
    domainOf(x.dtype) === "float" ? "eq_f(element, best) != 0 || is_nan(element)" : "all(element == best)";
  shader.define(`
    fn term(at: outer_places, i: i32) -> ${WGSL_TYPE[domain]} {
      let element = x(at.x + inner(i).x);
      ${sought ? `let best = sought(at.sought); return widen(select(u.count, i, ${isSought}));` : "return element;"}
    }`);
  // Where results are neighbours in memory, so should the threads be that read for them.
  const isAcross = numel(kept) >= 1024 && !dims.includes(order.findLast((dim) => x.shape[dim] > 1) as number);
  const lanes = lanesFor(Math.min(count, MOST_IN_A_PART) / (isAcross ? 16 : 1));
  const launch = shader.forEachTeam(
    numel(kept) * parts,
    lanes,
    `
    let at = outer(team / u.parts);
    let first = (team % u.parts) * ${MOST_IN_A_PART};
    var total = ${combiner.endsWith("imum") ? "term(at, first)" : identity(combiner, y.dtype)};
    for (var i = first + lane; i < min(first + ${MOST_IN_A_PART}, u.count); i += u.lanes) {
      total = ${combine}(total, term(at, i));
    }
    total = gathered(total);
    if (isReal && lane == 0) { set_y(at.y + team % u.parts, total${domain === "float" ? " / u.divisor" : ""}); }`,
  );
  steps.launch(launch);
  if (!partial) return;
  const target = viewed(y, { shape: kept, strides: alignedStrides(x, dims, y) });
  fold(steps, combiner, partial, [x.rank], target, { divisor });
}

function reduction(op: ReductionOp, combiner: Combiner): KernelEntry {
  return kernel(op, {
    supports: ([x]) => x.numel > 0,
    prepare: (steps, { inputs: [x], attrs: { dims }, outputs: [y] }) =>
      fold(steps, combiner, x, dims, y, { divisor: op === meanOp ? x.numel / y.numel : 1 }),
  });
}

/** The extreme first, and then the least index that has it. */
function placeOfExtreme(op: ReductionOp, combiner: Combiner): KernelEntry {
  return kernel(op, {
    prepare(steps, { inputs: [x], attrs: { dims }, outputs: [y] }) {
      const sought = steps.temporary({
        dtype: x.dtype,
        shape: x.shape.map((size, dim) => (dims.includes(dim) ? 1 : size)),
      });
      fold(steps, combiner, x, dims, sought);
      fold(steps, "minimum", x, dims, y, { sought });
    },
  });
}

/** Each lane totals its stretch of a line, and then goes over it again from the total of the stretches before. */
function scan(op: ScanOp, combiner: Combiner): KernelEntry {
  return kernel(op, {
    prepare(steps, { inputs: [x], attrs: { dim }, outputs: [y] }) {
      const [size, domain, combine] = [x.shape[dim], domainOf(y.dtype), primitive(combiner, y.dtype)];
      const lanes = lanesFor(size);
      const shader = new Shader()
        .read({ x }, domain)
        .write({ y })
        .integers({ size, stretch: Math.ceil(size / lanes), xStep: x.strides[dim], yStep: y.strides[dim] })
        .walk("locate", replaceAt(x.shape, dim, 1), { x: x.strides, y: y.strides }, physicalOrder(y))
        .define(`var<workgroup> totals: array<${WGSL_TYPE[domain]}, ${WORKGROUP_SIZE}>;`);
      const launch = shader.forEachTeam(
        x.numel / size,
        lanes,
        `
        let at = locate(team);
        let end = min((lane + 1) * u.stretch, u.size);
        var total = ${identity(combiner, y.dtype)};
        for (var i = lane * u.stretch; i < end; i++) { total = ${combine}(total, x(at.x + i * u.xStep)); }
        totals[local] = total;
        workgroupBarrier();
        total = ${identity(combiner, y.dtype)};
        for (var other = local - lane; other < local; other++) { total = ${combine}(total, totals[other]); }
        for (var i = lane * u.stretch; isReal && i < end; i++) {
          total = ${combine}(total, x(at.x + i * u.xStep));
          set_y(at.y + i * u.yStep, total);
        }`,
      );
      steps.launch(launch);
    },
  });
}

/** A merge sort of indices. In each pass, every index finds its place in the neighbouring run by bisection. */
const sorting = (): KernelEntry =>
  kernel(argsortOp, {
    prepare(steps, { inputs: [x], attrs: { dim, count, descending }, outputs: [y] }) {
      const size = x.shape[dim];
      const lines = replaceAt(x.shape, dim, 1);
      const isLess =
        domainOf(x.dtype) === "float"
          ? "!is_nan(a) && (is_nan(b) || a < b)"
          : `${primitive("lt", x.dtype)}(a, b).x != 0`;
      let sorted: Value | undefined;
      for (let run = 1; sorted !== y; run *= 2) {
        const isLast = 2 * run >= size;
        const merged = isLast ? y : steps.temporary({ dtype: "int32", shape: x.shape });
        const shader = new Shader()
          .read({ x, sorted })
          .write({ merged })
          .integers({ size, run, descending, count: isLast ? count : size })
          .integers({ steps: [x.strides[dim], contiguousStrides(x.shape)[dim], merged.strides[dim]] })
          .walk("locate", lines, { x: x.strides, sorted: contiguousStrides(x.shape), merged: merged.strides })
          .define(`
            fn index_at(at: locate_places, i: i32) -> i32 {
              return ${sorted ? "i32(sorted(at.sorted + i * u.steps.y).x)" : "i"};
            }
            fn precedes(at: locate_places, first: i32, second: i32) -> bool {
              let a = x(at.x + select(first, second, u.descending != 0) * u.steps.x);
              let b = x(at.x + select(second, first, u.descending != 0) * u.steps.x);
              return ${isLess};
            }`);
        const launch = shader.forEach(
          x.numel,
          `
          let at = locate(id / u.size);
          let i = id % u.size;
          let own = index_at(at, i);
          let isLater = (i & u.run) != 0;
          let start = (i ^ u.run) & -u.run;
          var low = start;
          for (var high = min(start + u.run, u.size); low < high;) {
            let middle = low + (high - low) / 2;
            let other = index_at(at, middle);
            // Of equal elements, those of the earlier run come first.
            if (precedes(at, select(other, own, isLater), select(own, other, isLater)) != isLater) { low = middle + 1; }
            else { high = middle; }
          }
          let place = (i & ~u.run) + low - start;
          if (place < u.count) { set_merged(at.merged + place * u.steps.z, widen(own)); }`,
        );
        steps.launch(launch);
        sorted = merged;
      }
    },
  });

export const reductionKernels = (): KernelEntry[] => [
  reduction(sumOp, "add"),
  reduction(meanOp, "add"),
  reduction(prodOp, "mul"),
  reduction(amaxOp, "maximum"),
  reduction(aminOp, "minimum"),
  placeOfExtreme(argmaxOp, "maximum"),
  placeOfExtreme(argminOp, "minimum"),
  scan(cumsumOp, "add"),
  scan(cumprodOp, "mul"),
  sorting(),
];
