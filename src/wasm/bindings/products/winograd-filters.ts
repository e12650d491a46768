// A filter as Winograd's kernel reads it: packed matrices of [parts][channels] by [filters] for each tap, or each point.

import { numel, range } from "../../../core/shape.js";
import type { Value } from "../../../core/value.js";
import * as kernels from "../../generated/kernels.js";
import { PLANE_BLOCK } from "../../generated/kernels.js";
import { advance, type Pointer } from "../../step-code.js";
import type { Steps } from "../../steps.js";
import type { ConvShape } from "./conv-node.js";
import { type Matrices, pack, packed, packedSize } from "./gemm.js";
import { paddedImage } from "./image.js";
import { FLOAT, floatBits, type Loops, loop, nested } from "./loops.js";
import type { Winograd, WinogradSide } from "./winograd-rule.js";

/** A rectangle of planes, row by row. The stride is in bytes. */
export interface Planes {
  readonly first: Pointer;
  readonly stride: number;
}

type Matrix = readonly (readonly number[])[];

/**
 * The points are 0, plus and minus each of these, and infinity. The pairs are exact in binary, and spread about 1, which
 * gives less rounding error than the usual 1 and 2.
 */
const PAIRS: Readonly<Record<number, readonly number[]>> = { 1: [], 4: [1], 6: [0.625, 1.5], 8: [0.5, 1, 2] };

/** The `Pair` table of assembly/conv/winograd-transforms.ts. */
export function pairsTable(steps: Steps, points: number): Pointer {
  const pairs = range(3).map((pair) => PAIRS[points][pair] ?? 0);
  return steps.table(floatBits(pairs.flatMap((point) => [point, point * point, -point * point])));
}

/** The kernel takes a side with one point as its outer one. */
export function outerFirst<Item>(sides: readonly WinogradSide[], items: readonly Item[]): readonly Item[] {
  return sides[1].points === 1 ? items.toReversed() : items;
}

export function filterPlanes(steps: Steps, weight: Value, shape: ConvShape, variant: Winograd): Planes {
  const { sides, planes } = variant;
  const stride = variant.matrices * packedSize(variant.depth, shape.filters) * FLOAT;
  const tapBytes = numel(sides.map(({ taps }) => taps)) * stride;
  // To read the taps backwards is to turn the filter round.
  const tapPlanes = (first: Pointer): Planes =>
    shape.transposed ? { first: advance(first, tapBytes - stride), stride: -stride } : { first, stride };
  if (variant.keepsTaps) return tapPlanes(packed(steps, weight, tapMatrices(weight, shape, sides)));

  const phases = sides.map(({ inputPhases, outputPhases }) => inputPhases * outputPhases);
  const first = steps.prepared({
    key: `winograd ${sides.map(({ points, taps }) => [points, taps])} ${phases} ${shape.groups} ${shape.transposed}`,
    sources: [weight],
    bytes: planes * stride,
    fill(steps, target) {
      const sizes = sides.map(({ segments, taps }, dim) => segments * taps * phases[dim]).slice(2 - weight.rank);
      const ones = sizes.map(() => 1);
      const whole = sizes.every((size, dim) => size === weight.shape[dim + 2])
        ? weight
        : paddedImage(steps, weight, sizes, ones, { stride: ones, dilation: ones, padBefore: ones.map(() => 0) });
      const panels = steps.workspace(tapBytes);
      pack(steps, steps.at(whole), tapMatrices(whole, shape, sides), panels);
      transformPlanes(steps, outerFirst(sides, sides).map(filterMatrix), tapPlanes(panels), target);
    },
  });
  return { first, stride };
}

/** Along each side, the taps of `weight` must be whole: [segments][taps][phases]. */
function tapMatrices(weight: Value, shape: ConvShape, sides: readonly WinogradSide[]): Matrices {
  const { transposed, groups, channels, filters } = shape;
  const [outerStride, innerStride] = weight.strides;
  const along = (dim: number): Record<"taps" | "parts" | "phases", Loops> => {
    const { segments, taps, inputPhases, outputPhases } = sides[dim];
    const stride = weight.strides.at(dim - 2) as number;
    const tapStride = inputPhases * outputPhases * stride;
    const parts = nested(loop(segments, taps * tapStride), loop(inputPhases, stride));
    return { taps: loop(taps, tapStride), parts, phases: loop(outputPhases, stride) };
  };
  const [height, width] = [along(0), along(1)];
  const groupLoop = loop(groups, (transposed ? channels : filters) * outerStride);
  return {
    batch: [height.taps, width.taps, groupLoop, ...outerFirst(sides, [height.phases, width.phases])].reduce(nested),
    depth: [height.parts, width.parts, loop(channels, transposed ? outerStride : innerStride)].reduce(nested),
    columns: loop(filters, transposed ? innerStride : outerStride),
  };
}

function finitePoints(points: number): number[] {
  return [0, ...PAIRS[points].flatMap((point) => [point, -point])];
}

/** The values at the points that become a patch of ones. They are Lagrange's polynomials at 1, and 0 at infinity. */
export function pointsOfOnes(points: number): number[] {
  const finite = finitePoints(points);
  const lagrange = (point: number): number =>
    finite.reduce((product, other) => (other === point ? product : (product * (1 - other)) / (point - other)), 1);
  return [...finite.map(lagrange), 0];
}

/** Each row evaluates a filter, as a polynomial, at one point, over the denominator of Lagrange's interpolation there. */
export function filterMatrix({ taps, points }: Pick<WinogradSide, "taps" | "points">): Matrix {
  const finite = finitePoints(points);
  const rows = finite.map((point) => {
    const denominator = finite.reduce((product, other) => product * (point - other || 1), 1);
    return Array.from({ length: taps }, (_, power) => point ** power / denominator);
  });
  return [...rows, Array.from({ length: taps }, (_, power) => (power === taps - 1 ? 1 : 0))].slice(0, points);
}

/** The `Matrix` of assembly/conv/winograd-filters.ts. */
export function matrixTable(steps: Steps, matrix: Matrix): Pointer {
  return steps.table([matrix[0].length, matrix.length, ...floatBits(matrix.flat())]);
}

/** Applies a matrix along each side of a rectangle of planes that have no gaps between them. */
export function transformPlanes(steps: Steps, matrices: readonly Matrix[], from: Planes, to: Pointer): void {
  const [outer, inner] = matrices.map((matrix) => matrixTable(steps, matrix));
  const planes = numel(matrices.map((matrix) => Math.max(matrix.length, matrix[0].length)));
  const count = Math.abs(from.stride) / FLOAT;
  kernels.transformPlanes(
    steps,
    { tiles: Math.ceil(count / PLANE_BLOCK), work: 16 * planes * count, scratch: planes * PLANE_BLOCK * FLOAT },
    { outer, inner, from: from.first, fromPlane: from.stride, to, count },
  );
}
