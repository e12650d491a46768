// Weighted sums of an image's pixels around any points. Grids, deformed filters and regions are all read so.

import { apply } from "../core/apply.js";
import { fail } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { numel, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, clamp, mul, sub } from "./arithmetic.js";
import { cast, contiguous } from "./copy.js";
import { positions } from "./create.js";
import { indexSelect } from "./indexing.js";
import { padConstant, stack, unbind } from "./join.js";
import { amax, sum } from "./reduce.js";
import { movedim } from "./regroup.js";
import { floor } from "./unary.js";
import { flatten, unsqueeze } from "./view.js";

/**
 * What each point reads along one axis: whole coordinates and their weights, both [taps, N, points]. Without weights, it
 * interpolates linearly at one coordinate [N, points].
 */
export type AxisTaps = readonly [coordinates: Value, weights?: Value];

export type Pooling = "sum" | "amax";

/** The kernel lists a point's taps, and this many take 200 MB. */
const MOST_TAPS = 2 ** 22;

/** An expansion adds up to this many taps in turn, so that no value is larger than the result. */
const MOST_TAPS_IN_TURN = 64;

type SampleInputs = readonly [x: Value, items: Value, ...taps: (Value | undefined)[]];

export function axesOf([x, , ...taps]: SampleInputs): AxisTaps[] {
  return range(x.rank - 2).map((axis) => [taps[2 * axis] as Value, taps[2 * axis + 1]]);
}

export function tapCountOf([, weights]: AxisTaps): number {
  return weights?.shape[0] ?? 2;
}

/** Coordinates one apart from `first` on, with these weights. */
export function tapsFrom(first: Value, weights: readonly Value[]): Required<AxisTaps> {
  return [stack(weights.map((_, i) => add(first, i))), stack(weights)];
}

function linearTaps(position: Value): Required<AxisTaps> {
  const below = floor(position);
  const past = sub(position, below);
  return tapsFrom(below, [sub(1, past), past]);
}

/** The kernel does not check `items`, which are int32. */
export const sampleOp: Op<SampleInputs, { readonly pooling: Pooling }> = {
  name: "sample",
  infer(inputs) {
    const [x, items] = inputs;
    const axes = axesOf(inputs);
    if (numel(axes.map(tapCountOf)) > MOST_TAPS) fail("LIMIT", "sample: one result reads more than 2^22 pixels");
    return { dtype: x.dtype, shape: [items.numel, x.shape[1], axes[0][0].shape.at(-1) as number] };
  },
  flops: (inputs, [y]) => 2 * y.numel * numel(axesOf(inputs).map(tapCountOf)),
  // Each tap is a row of the image with its channels last, and a border of zeros.
  expand(inputs, { pooling }) {
    const [x, items] = inputs;
    const margins = x.shape.map((_, dim) => Number(dim > 0 && dim < x.rank - 1));
    const pixels = flatten(contiguous(padConstant(movedim(x, 1, -1), margins, margins)), 0, -2);
    const axes = axesOf(inputs).map(([at, weights]) => (weights ? [at, weights] : linearTaps(at)));
    let [rows, weights] = [unsqueeze(items, 1), axes[0][1]];
    for (const [axis, [coordinates, factors]] of axes.entries()) {
      const last = x.shape[axis + 2] + 1;
      // Twice clamped, since a NaN passes the first.
      const places = clamp(cast(clamp(add(coordinates, 1), 0, last), "int32"), 0, last);
      rows = add(unsqueeze(mul(rows, last + 1), axis), places);
      if (axis > 0) weights = mul(unsqueeze(weights, axis), factors);
    }
    [rows, weights] = [rows, weights].map((each) => flatten(each, 0, -3));
    const weighted = (at: Value, by: Value): Value =>
      movedim(mul(indexSelect(pixels, 0, at), unsqueeze(by, -1)), -1, -2);
    if (pooling === "amax") return amax(weighted(rows, weights), 0);
    if (rows.shape[0] > MOST_TAPS_IN_TURN) return sum(weighted(rows, weights), 0);
    const factors = unbind(weights);
    return unbind(rows)
      .map((at, tap) => weighted(at, factors[tap]))
      .reduce((a, b) => add(a, b));
  },
};

/**
 * [N, C, points]: the pixels of `x` [images, C, ...spatial], pooled over every combination of a point's taps along the
 * spatial axes. Outside the image are zeros. `items` names the image of each of the N, by default the one at its place.
 */
export function sample(x: Value, axes: readonly AxisTaps[], items?: Value, pooling: Pooling = "sum"): Value {
  const taps = axes.flatMap((axis) => [axis[0], axis[1]]);
  return apply(sampleOp, [x, items ?? positions(x.backend, x.shape[0]), ...taps], { pooling });
}
