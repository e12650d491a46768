import { stridesLike } from "../../core/layout.js";
import { resampleOp } from "../../ops/resample.js";
import * as kernels from "../generated/kernels.js";
import { allFloat32, type Binding, bind } from "../steps.js";
import { aroundDim, inVectors, LEAST_RUN, longestWindow, perTile, windowsTable } from "./lines.js";

const resample = bind(resampleOp, {
  supports: (inputs) => allFloat32(inputs),
  prepare(steps, { inputs: [x], outputs: [y], attrs: { dim, taps, transposed } }) {
    const { outer, inner } = aroundDim(x, dim);
    const source = steps.arranged(x, stridesLike(x));
    const [outputSize, count] = [taps.firsts.length, longestWindow(taps)];
    const takesRows = !transposed && inner === 1;
    const parts = transposed || takesRows ? outer : outer * outputSize;
    const linesPerPart = transposed || takesRows ? outputSize * count : count;
    const innerPerTile = Math.min(inner, LEAST_RUN * perTile((LEAST_RUN * linesPerPart) / 4));
    const partsPerTile = takesRows
      ? inVectors(perTile(linesPerPart))
      : perTile((Math.max(innerPerTile, 8) * linesPerPart) / 4);
    const tiles = Math.ceil(parts / partsPerTile) * Math.ceil(inner / innerPerTile);
    const launch = { tiles, work: 4 * parts * linesPerPart * Math.max(inner, 4) };
    const windows = windowsTable(steps, taps);
    const weights = steps.table(new Int32Array(new Float32Array(taps.weights).buffer));
    const pointers = { input: steps.at(source), output: steps.at(y), windows, weights };
    const kernel = transposed ? kernels.resampleTransposed : takesRows ? kernels.resampleRows : kernels.resample;
    kernel(steps, launch, { ...pointers, width: taps.width, parts, partsPerTile, inner, innerPerTile });
  },
});

export const resampleBindings: readonly Binding[] = [resample];
