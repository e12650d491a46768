import { cumprodOp, cumsumOp, type ScanOp } from "../../ops/scan.js";
import { argsortOp } from "../../ops/sort.js";
import * as kernels from "../generated/kernels.js";
import { Combiner } from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";
import { alongAxis, ELEMENTS_PER_TILE, linesAlong } from "./axis.js";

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

export const scanBindings: readonly Binding[] = [
  /* @__PURE__ */ bindScan(cumsumOp, Combiner.Add),
  /* @__PURE__ */ bindScan(cumprodOp, Combiner.Multiply),
  argsort,
];
