import { describe, fail } from "./errors.js";

/** The size of each dimension. */
export type Shape = readonly number[];

export const MAX_RANK = 16;

/** Kernels count elements in signed 32-bit integers. */
export const MAX_ELEMENTS = 2 ** 31 - 1;

export function numel(shape: Shape): number {
  let count = 1;
  for (let i = 0; i < shape.length; i++) count *= shape[i];
  return count;
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

export function formatShape(shape: readonly (number | string)[]): string {
  return `[${shape.join(", ")}]`;
}

/** Refuses a shape past the limits, before any memory is taken for it. */
export function checkLimits(who: string, shape: Shape): void {
  if (shape.length > MAX_RANK)
    fail("LIMIT", `${who}: ${shape.length} dimensions are more than the limit of ${MAX_RANK}`);
  let count = 1;
  for (let i = 0; i < shape.length; i++) count *= shape[i] || 1;
  if (count > MAX_ELEMENTS) fail("LIMIT", `${who}: ${formatShape(shape)} is past the limit of 2^31 - 1 elements`);
}

/** A private copy of a shape that came from outside. */
export function checkShape(who: string, shape: unknown): Shape {
  if (!Array.isArray(shape) || !shape.every((size) => Number.isInteger(size) && size >= 0)) {
    fail("SHAPE", `${who}: a shape is an array of integers that are not negative, not ${describe(shape)}`);
  }
  checkLimits(who, shape);
  return [...shape];
}

/** `dim` counted from the front. As in PyTorch, a scalar takes 0 and -1. */
export function normalizeDim(who: string, dim: number, rank: number): number {
  const extent = Math.max(rank, 1);
  if (!Number.isInteger(dim)) fail("ARGUMENT", `${who}: dim must be an integer, not ${describe(dim)}`);
  if (dim < -extent || dim >= extent) {
    fail("SHAPE", `${who}: dim ${dim} is out of range for ${rank} dimensions (${-extent} to ${extent - 1})`);
  }
  return dim < 0 ? dim + extent : dim;
}

/** One dim or several, counted from the front and in the order given. None may repeat. */
export function normalizeDims(who: string, dims: number | readonly number[], rank: number): number[] {
  const listed: readonly number[] = Array.isArray(dims) ? dims : [dims];
  const normalized = listed.map((dim) => normalizeDim(who, dim, rank));
  if (normalized.some((dim, i) => normalized.indexOf(dim) !== i)) {
    fail("ARGUMENT", `${who}: a dim repeats in ${formatShape(listed)}`);
  }
  return normalized;
}

export function broadcastShapes(who: string, a: Shape, b: Shape): Shape {
  if (b.length === 0 || sameShape(a, b)) return a;
  const rank = Math.max(a.length, b.length);
  const shape: number[] = [];
  for (let dim = 0; dim < rank; dim++) {
    const left = dim + a.length < rank ? 1 : a[dim + a.length - rank];
    const right = dim + b.length < rank ? 1 : b[dim + b.length - rank];
    if (left !== right && left !== 1 && right !== 1) {
      fail(
        "SHAPE",
        `${who}: shapes do not broadcast: ${formatShape(a)} and ${formatShape(b)} (${left} is not ${right})`,
      );
    }
    shape.push(left === 1 ? right : left);
  }
  return shape;
}

/** `[0, 1, ..., count - 1]` */
export function range(count: number): number[] {
  const indices: number[] = [];
  for (let i = 0; i < count; i++) indices.push(i);
  return indices;
}

/** A copy of `list` with one entry replaced. */
export function replaceAt(list: readonly number[], index: number, entry: number): number[] {
  const copy = list.slice();
  copy[index] = entry;
  return copy;
}
