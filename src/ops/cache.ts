// A cache of keys or values that a graph passes in and gets back, and so cannot write in place.

import { apply } from "../core/apply.js";
import { fail, LanewiseError } from "../core/errors.js";
import type { Op } from "../core/op.js";
import { replaceAt, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { scalar } from "./copy.js";
import { scatter } from "./indexing.js";
import { cat } from "./join.js";
import { expand } from "./view.js";

type ExtendCacheInputs = readonly [cache: Value, places: Value, rows: Value, filler: Value];

/** It is one op so that the cache is copied once. The scalar `filler` goes into the rows that are added. */
export const extendCacheOp: Op<ExtendCacheInputs, { readonly capacity: number }> = {
  name: "extendCache",
  infer([cache, places, rows], { capacity }) {
    const fits = cache.dtype === rows.dtype && sameShape(replaceAt(cache.shape, 2, rows.shape[2]), rows.shape);
    if (!fits || cache.shape[2] > capacity || !sameShape(places.shape, rows.shape)) {
      fail("SHAPE", `extendCache: cannot put ${rows} into ${cache} at ${places}, with room for ${capacity} rows`);
    }
    return { dtype: cache.dtype, shape: replaceAt(cache.shape, 2, capacity) };
  },
  expand([cache, places, rows, filler], { capacity }) {
    const room = expand(filler, replaceAt(cache.shape, 2, capacity - cache.shape[2]));
    return scatter(cat([cache, room], 2), 2, places, rows);
  },
  fault: (place, capacity) =>
    new LanewiseError("INDEX", `a cache of ${capacity} rows has no room for position ${place}; check the lengths`),
};

/**
 * The cache [B, G, T, D] lengthened by zeros to `capacity` rows, with `rows` [B, G, S, D] written at `places`, which are
 * int32 and have the same shape.
 */
export function extendCache(cache: Value, places: Value, rows: Value, capacity: number): Value {
  return apply(extendCacheOp, [cache, places, rows, scalar(cache.backend, cache.dtype, 0)], { capacity });
}
