import { contiguousStrides } from "../../core/layout.js";
import type { Inputs } from "../../core/op.js";
import { lstmGatesBackwardOp, lstmGatesOp } from "../../ops/lstm-gates.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { perTile } from "./lines.js";

/** Operations for each element of the memory, nearly all of them in five exponentials. */
const WORK = 100;

/** `operands` are the node's inputs and then its outputs, which is the order of the kernel's arrays both ways. */
function addGates(steps: Steps, [rows, size]: readonly number[], operands: Inputs): void {
  const [sums, memory, output, nextMemory, gradSums, gradMemory] = operands.map((value) =>
    steps.at(value && steps.arranged(value, contiguousStrides(value.shape))),
  );
  const rowsPerTile = perTile(4 * size);
  const launch = { tiles: Math.ceil(rows / rowsPerTile), work: WORK * rows * size };
  kernels.lstmGates(steps, launch, { rows, rowsPerTile, size, sums, memory, output, nextMemory, gradSums, gradMemory });
}

export const lstmGatesBindings: readonly Binding[] = [
  bind(lstmGatesOp, {
    supports: allFloat32,
    prepare: (steps, { inputs, outputs }) => addGates(steps, inputs[1].shape, [...inputs, ...outputs]),
  }),
  bind(lstmGatesBackwardOp, {
    supports: allFloat32,
    prepare: (steps, { inputs, outputs }) => addGates(steps, inputs[1].shape, [...inputs, ...outputs]),
  }),
];
