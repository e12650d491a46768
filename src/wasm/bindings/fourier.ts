import { contiguousStrides } from "../../core/layout.js";
import { fourierOp } from "../../ops/fourier.js";
import * as kernels from "../generated/kernels.js";
import { type Binding, bind } from "../steps.js";
import { roundUp } from "./products/loops.js";

const COMPLEX = 16;

/** A pass takes time in proportion to its prime. Past this one, a convolution with a chirp is faster. */
const LARGEST_RADIX = 47;

/** The length that the passes take: `points` itself if its primes are small, or else room for the convolution. */
function paddedLength(points: number): number {
  let rest = points;
  for (let radix = 2; radix <= LARGEST_RADIX; radix++) while (rest % radix === 0) rest /= radix;
  return rest === 1 ? points : 2 ** Math.ceil(Math.log2(2 * points - 1));
}

const fourier = /* @__PURE__ */ bind(fourierOp, {
  prepare(steps, { inputs: [x], attrs, outputs: [output] }) {
    const { length, bins, settlesPhases = false } = attrs;
    const [given, parts] = x.shape.slice(-2);
    const points = parts === 1 && length % 2 === 0 ? length / 2 : length;
    const padded = paddedLength(points);
    const lines = output.numel / (2 * bins);
    // Each tile makes its own tables, so there are no more of them than threads.
    const linesPerTile = Math.ceil(lines / steps.settings.threads);
    const tiles = Math.ceil(lines / linesPerTile);
    const lineBytes = COMPLEX * (Math.max(padded, bins) + 1);
    // The roots, the places, the roots that part pairs of samples, and what a convolution needs.
    const tables = padded + (padded / 4 + 1) + (points / 2 + 1) + (padded > points ? points + 2 * padded : 0);
    const workspaceBytes = roundUp(lineBytes + COMPLEX * tables, 64);
    kernels.fourier(
      steps,
      { tiles, work: 10 * lines * padded * Math.log2(padded), scratch: COMPLEX * LARGEST_RADIX },
      {
        ...attrs,
        input: steps.at(steps.arranged(x, contiguousStrides(x.shape))),
        output: steps.at(output),
        isDouble: x.dtype === "float64",
        given,
        parts,
        settlesPhases,
        points,
        padded,
        lines,
        linesPerTile,
        workspace: steps.workspace(tiles * workspaceBytes),
        workspaceBytes,
        lineBytes,
      },
    );
  },
});

export const fourierBindings: readonly Binding[] = [fourier];
