import { contiguousStrides } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { gruGatesBackwardOp, gruGatesOp, lstmGatesBackwardOp, lstmGatesOp } from "../../ops/gates.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { perTile } from "./lines.js";

/** Operations for each of the sums, nearly all of them in exponentials. */
const WORK = 25;

/** The tiles, and the node's inputs and then its outputs, in which a result and its gradient take the same place. */
function layOut(steps: Steps, { inputs, outputs }: Node) {
  const [sums, memory] = inputs as Value[];
  const [rows, size] = memory.shape;
  const rowsPerTile = perTile(sums.shape[1]);
  const arrays = [...inputs, ...outputs].map((value) =>
    steps.at(value && steps.arranged(value, contiguousStrides(value.shape))),
  );
  const launch = { tiles: Math.ceil(rows / rowsPerTile), work: WORK * sums.numel, scratch: 32 + 20 * size };
  return { launch, tiling: { rows, rowsPerTile, size }, arrays };
}

function prepareLstm(steps: Steps, node: Node): void {
  const { launch, tiling, arrays } = layOut(steps, node);
  const [sums, memory, output, nextMemory, gradSums, gradMemory] = arrays;
  kernels.lstmGates(steps, launch, { ...tiling, sums, memory, output, nextMemory, gradSums, gradMemory });
}

function prepareGru(steps: Steps, node: Node): void {
  const { launch, tiling, arrays } = layOut(steps, node);
  const [sums, memory, recalled, recalledNew, output, gradSums, gradMemory, gradRecalled] = arrays;
  const gradients = { gradSums, gradMemory, gradRecalled };
  kernels.gruGates(steps, launch, { ...tiling, sums, memory, recalled, recalledNew, output, ...gradients });
}

export const gatesBindings: readonly Binding[] = [
  bind(lstmGatesOp, { supports: allFloat32, prepare: prepareLstm }),
  bind(lstmGatesBackwardOp, { supports: allFloat32, prepare: prepareLstm }),
  bind(gruGatesOp, { supports: allFloat32, prepare: prepareGru }),
  bind(gruGatesBackwardOp, { supports: allFloat32, prepare: prepareGru }),
];
