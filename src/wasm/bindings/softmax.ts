import { stridesLike } from "../../core/layout.js";
import type { Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { logSoftmaxOp, type SoftmaxAttrs, softmaxBackwardOp, softmaxOp } from "../../ops/softmax.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind } from "../steps.js";
import { aroundDim, inVectors, LEAST_RUN, perTile } from "./lines.js";

/** Operations for each element, of which the exponential is most. */
const WORK = 20;

function bindSoftmax(op: Op<readonly [Value], SoftmaxAttrs>, logarithmic: boolean): Binding {
  return bind(op, {
    supports: (inputs) => allFloat32(inputs),
    prepare(steps, { inputs: [x], outputs: [y], attrs }) {
      const { outer, size, inner } = aroundDim(y, attrs.dim);
      const [input, output] = [steps.at(steps.arranged(x, y.strides)), steps.at(y)];
      const work = WORK * y.numel;
      if (inner === 1) {
        const rowsPerTile = perTile(size);
        const launch = { tiles: Math.ceil(outer / rowsPerTile), work };
        kernels.softmaxRows(steps, launch, { input, output, rows: outer, rowsPerTile, size, logarithmic });
        return;
      }
      const columnsPerTile = inVectors(Math.max(perTile(size), LEAST_RUN));
      const launch = { tiles: outer * Math.ceil(inner / columnsPerTile), work, scratch: 8 * columnsPerTile };
      kernels.softmaxColumns(steps, launch, { input, output, size, columns: inner, columnsPerTile, logarithmic });
    },
  });
}

export const softmaxBindings: readonly Binding[] = [
  bindSoftmax(softmaxOp, false),
  bindSoftmax(logSoftmaxOp, true),
  bind(softmaxBackwardOp, {
    // Along an outer dimension the expansion is a column sum and elementwise ops, which are as fast.
    supports: (inputs, { dim }) => allFloat32(inputs) && stridesLike(inputs[0])[dim] === 1,
    prepare(steps, { inputs, outputs: [result], attrs: { dim, logarithmic } }) {
      const [input, grad] = inputs.map((value) => steps.at(steps.arranged(value, result.strides)));
      const size = result.shape[dim];
      const [rows, rowsPerTile] = [result.numel / size, perTile(size)];
      const launch = { tiles: Math.ceil(rows / rowsPerTile), work: WORK * result.numel };
      const output = steps.at(result);
      kernels.softmaxBackwardRows(steps, launch, { input, grad, output, rows, rowsPerTile, size, logarithmic });
    },
  }),
];
