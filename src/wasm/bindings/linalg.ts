import { isContiguous } from "../../core/layout.js";
import type { Op } from "../../core/op.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import type { RoutineOp } from "../../ops/linalg/routine.js";
import * as kernels from "../generated/kernels.js";
import { Routine } from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";
import { DOUBLE, roundUp } from "./products/loops.js";

/** Each tile has a workspace, so there are only enough to even the threads' shares out. */
const TILES_PER_THREAD = 2;

/** The float64 elements that a routine keeps its reflectors and bands in. */
function workspaceSize(routine: Routine, rows: number, columns: number): number {
  if (routine < Routine.qr) return 0;
  return Math.min(rows, columns) * (columns + 2 + (routine === Routine.svd ? 2 * rows : 0));
}

/** These bindings are made at first use, so that a page has only the ops that it imports. */
export function routineBinding(op: Op): Binding {
  const routine = Routine[op.name as keyof typeof Routine];
  return bind(op as RoutineOp, {
    prepare(steps, { inputs: [a, sides], attrs: { width = 0, upper = false, unit = false }, outputs }) {
      const [rows, columns] = a.shape.slice(-2);
      const count = numel(a.shape.slice(0, -2));
      const inDoubles = ({ shape }: Value): Value => steps.temporary({ dtype: "float64", shape });
      const matrices = inDoubles(a);
      const results = outputs.map((each) => (each.dtype === "float64" && isContiguous(each) ? each : inDoubles(each)));
      steps.copy(a, matrices);
      if (sides) steps.copy(sides, results[0]);

      const [first, second, third] = results.map((result) => steps.at(result));
      const [firstBytes, secondBytes = 0, thirdBytes = 0] = results.map((result) => (DOUBLE * result.numel) / count);
      const countPerTile = Math.ceil(count / (TILES_PER_THREAD * steps.settings.threads));
      const tiles = Math.ceil(count / countPerTile);
      const workspaceBytes = roundUp(DOUBLE * workspaceSize(routine, rows, columns), 64);
      kernels.matrixRoutine(
        steps,
        {
          tiles,
          work: 8 * a.numel * (Math.min(rows, columns) + width),
          scratch: kernels.DOUBLE_PRODUCT_SCRATCH + kernels.REFLECTOR_SCRATCH,
        },
        {
          routine,
          matrices: steps.at(matrices),
          rows,
          columns,
          width,
          upper,
          unit,
          first,
          firstBytes,
          second,
          secondBytes,
          third,
          thirdBytes,
          count,
          countPerTile,
          workspace: steps.workspace(tiles * workspaceBytes),
          workspaceBytes,
        },
      );
      for (const [i, output] of outputs.entries()) if (results[i] !== output) steps.copy(results[i], output);
    },
  });
}
