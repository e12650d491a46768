import { cumprodOp, cumsumOp, type ScanOp } from "../../ops/scan.js";
import * as kernels from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";
import { alongAxis, ELEMENTS_PER_TILE, linesAlong } from "./axis.js";

/** A tile that takes only part of each row takes this much of it, since short runs from memory are slow. */
const LEAST_COLUMNS = 1024;

function bindScan(op: ScanOp): Binding {
  return bind(op, {
    prepare(steps, { inputs: [x], attrs: { dim }, outputs: [output] }) {
      const widens = x.dtype !== output.dtype;
      if (widens) steps.copy(x, output);
      const [source, lines] = linesAlong(steps, widens ? output : x, dim, output);
      const linesPerTile = Math.max(ELEMENTS_PER_TILE / lines.length, Math.min(lines.inner, LEAST_COLUMNS));
      const { launch, args } = alongAxis(output.dtype, source, steps.at(output), lines, linesPerTile);
      kernels.runningTotals(steps, launch, { ...args, multiplies: op === cumprodOp });
    },
  });
}

export const scanBindings: readonly Binding[] = [
  /* @__PURE__ */ bindScan(cumsumOp),
  /* @__PURE__ */ bindScan(cumprodOp),
];
