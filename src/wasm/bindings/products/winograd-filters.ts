// A filter as Winograd's kernel reads it: a packed matrix of [channels][filters] for each tap, or for each point.

import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PLANE_BLOCK } from "../../generated/kernels.js";
import { advance, type Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import { type Matrices, pack, packed, packedBytes } from "./gemm.js";
import { FLOAT, floatBits, loopsOf } from "./loops.js";
import type { Winograd } from "./winograd-rule.js";

/** A square of planes, row by row. The stride is in bytes. */
export interface Planes {
  readonly first: Pointer;
  readonly stride: number;
}

type Matrix = readonly (readonly number[])[];

export function filterTaps(steps: Steps, weight: Value, { taps }: Winograd, transposed: boolean): Planes {
  const matrices = tapMatrices(weight, transposed);
  return tapPlanes(packed(steps, weight, matrices), packedBytes(matrices), taps, transposed);
}

export function filterPoints(steps: Steps, weight: Value, variant: Winograd, transposed: boolean): Planes {
  const { taps, points } = variant;
  const matrices = tapMatrices(weight, transposed);
  const bytes = packedBytes(matrices);
  const stride = bytes / taps ** 2;
  const first = steps.prepared({
    key: `winograd ${points} ${transposed}`,
    sources: [weight],
    bytes: points ** 2 * stride,
    fill(steps, target) {
      const panels = steps.workspace(bytes);
      pack(steps, steps.at(weight), matrices, panels);
      transformPlanes(steps, filterMatrix(variant), tapPlanes(panels, bytes, taps, transposed), target);
    },
  });
  return { first, stride };
}

function tapMatrices(weight: Value, transposed: boolean): Matrices {
  const [first, second] = [loopsOf(weight, 0, 1), loopsOf(weight, 1, 2)];
  return { batch: loopsOf(weight, 2), depth: transposed ? first : second, columns: transposed ? second : first };
}

/** To read the taps backwards is to turn the filter round. */
function tapPlanes(panels: Pointer, bytes: number, taps: number, backwards: boolean): Planes {
  const stride = bytes / taps ** 2;
  return backwards ? { first: advance(panels, bytes - stride), stride: -stride } : { first: panels, stride };
}

/** Each row evaluates a filter, as a polynomial, at one point, over the denominator of Lagrange's interpolation there. */
export function filterMatrix({ taps, pairs }: Winograd): Matrix {
  const finite = [0, ...pairs.flatMap((point) => [point, -point])];
  const rows = finite.map((point) => {
    const denominator = finite.reduce((product, other) => product * (point - other || 1), 1);
    return Array.from({ length: taps }, (_, power) => point ** power / denominator);
  });
  return [...rows, Array.from({ length: taps }, (_, power) => (power === taps - 1 ? 1 : 0))];
}

/** The `Matrix` of assembly/conv/winograd-filters.ts. */
export function matrixTable(steps: Steps, matrix: Matrix): Pointer {
  return steps.table([matrix[0].length, matrix.length, ...floatBits(matrix.flat())]);
}

/** Applies `matrix` along both sides of a square of planes that have no gaps between them. */
export function transformPlanes(steps: Steps, matrix: Matrix, from: Planes, to: Pointer): void {
  const [outputs, inputs] = [matrix.length, matrix[0].length];
  const count = Math.abs(from.stride) / FLOAT;
  kernels.transformPlanes(
    steps,
    {
      tiles: Math.ceil(count / PLANE_BLOCK),
      work: 4 * inputs * outputs * (inputs + outputs) * count,
      scratch: inputs * outputs * PLANE_BLOCK * FLOAT,
    },
    { matrix: matrixTable(steps, matrix), from: from.first, fromPlane: from.stride, to, count },
  );
}
