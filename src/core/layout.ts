// Shapes are logical (NCHW for images). Strides, counted in elements, carry the physical order. A stride may be zero,
// after `expand`, but never negative. The stride of a dimension of size 1 means nothing.

import { numel, range, type Shape, sameShape } from "./shape.js";

export interface Layout {
  readonly shape: Shape;
  readonly strides: readonly number[];
  readonly offset: number;
}

export function contiguousStrides(shape: Shape): number[] {
  const strides = shape.slice();
  for (let dim = shape.length - 1, stride = 1; dim >= 0; dim--) {
    strides[dim] = stride;
    stride *= shape[dim];
  }
  return strides;
}

/** Gapless strides that lay the dimensions out in `order`, outermost first. */
export function stridesInOrder(shape: Shape, order: readonly number[]): number[] {
  const strides = shape.slice();
  for (let i = order.length - 1, stride = 1; i >= 0; i--) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

/** For [N, C, ...spatial], the strides that put C innermost. */
export function channelsLastStrides(shape: Shape): number[] {
  return stridesInOrder(shape, [0, ...range(shape.length).slice(2), 1]);
}

/** Whether the elements lie as `strides` would put them. */
export function hasStrides({ shape, strides: actual }: Layout, strides: readonly number[]): boolean {
  for (let dim = 0; dim < shape.length; dim++) if (shape[dim] > 1 && actual[dim] !== strides[dim]) return false;
  return true;
}

export function isContiguous({ shape, strides }: Layout): boolean {
  for (let dim = shape.length - 1, expected = 1; dim >= 0; dim--) {
    if (shape[dim] !== 1 && strides[dim] !== expected) return numel(shape) === 0;
    expected *= shape[dim];
  }
  return true;
}

/** The dimensions from outermost in memory to innermost. Those with no say (size 1, stride 0) keep their places. */
export function physicalOrder({ shape, strides }: Layout): number[] {
  const order = range(shape.length);
  const deciding = order.filter((dim) => shape[dim] > 1 && strides[dim] > 0);
  const sorted = deciding.toSorted((a, b) => strides[b] - strides[a]);
  deciding.forEach((place, i) => {
    order[place] = sorted[i];
  });
  return order;
}

/** Gapless strides for `shape` in the physical order of `model`, which has the same rank. */
export function stridesLike(model: Layout, shape: Shape = model.shape): number[] {
  return isContiguous(model) ? contiguousStrides(shape) : stridesInOrder(shape, physicalOrder(model));
}

/** Whether the elements fill a range of memory, each once, in any order. */
export function isDense(layout: Layout): boolean {
  return isContiguous(layout) || hasStrides(layout, stridesLike(layout));
}

/** Whether several elements share one place, so that writing to them has no meaning. */
export function isExpanded({ shape, strides }: Layout): boolean {
  // The strides outside a dimension of size 0 are 0 too.
  return shape.some((size, dim) => size > 1 && strides[dim] === 0) && !shape.includes(0);
}

/** Whether the same index reaches the same place in both. */
export function sameLayout(a: Layout, b: Layout): boolean {
  return a.offset === b.offset && sameShape(a.shape, b.shape) && hasStrides(a, b.strides);
}

/** The strides that read `layout` as if broadcast to `shape`. */
export function broadcastStrides(layout: Layout, shape: Shape): number[] {
  const added = shape.length - layout.shape.length;
  return shape.map((_, dim) => (dim < added || layout.shape[dim - added] === 1 ? 0 : layout.strides[dim - added]));
}

/** The strides that view `layout` as `shape`, in row-major order, or undefined when that takes a copy. */
export function reshapedStrides(layout: Layout, shape: Shape): number[] | undefined {
  if (isContiguous(layout)) return contiguousStrides(shape);
  const runs = mergeDims(layout.shape, [layout.strides]);
  const strides = shape.slice();
  let run = runs.sizes.length - 1;
  let covered = 1;
  for (let dim = shape.length - 1; dim >= 0; dim--) {
    if (covered === runs.sizes[run] && run > 0) {
      run--;
      covered = 1;
    }
    strides[dim] = runs.strides[0][run] * covered;
    covered *= shape[dim];
    if (runs.sizes[run] % covered !== 0) return undefined;
  }
  return strides;
}

/**
 * The fewest loops that walk several operands of one shape together: dimensions of size 1 go, and neighbours that
 * every operand steps through evenly become one. `order` lists the dimensions to walk, outermost first.
 */
export function mergeDims(
  shape: Shape,
  operandStrides: readonly (readonly number[])[],
  order: readonly number[] = range(shape.length),
): { sizes: number[]; strides: number[][] } {
  const sizes: number[] = [];
  const strides = operandStrides.map((): number[] => []);
  for (const dim of order) {
    if (shape[dim] === 1) continue;
    const last = sizes.length - 1;
    const continues = last >= 0 && operandStrides.every((from, i) => strides[i][last] === from[dim] * shape[dim]);
    const place = continues ? last : last + 1;
    sizes[place] = continues ? sizes[last] * shape[dim] : shape[dim];
    for (let i = 0; i < strides.length; i++) strides[i][place] = operandStrides[i][dim];
  }
  return { sizes, strides };
}
