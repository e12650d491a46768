import type { DType } from "../core/dtype.js";
import type { Value } from "../core/value.js";
import { div, neg } from "../ops/arithmetic.js";
import { cast, zerosLike } from "../ops/copy.js";
import { gather, indexAdd } from "../ops/indexing.js";
import { topk } from "../ops/sort.js";
import { abs } from "../ops/unary.js";
import { flatten } from "../ops/view.js";
import type { Channel, Occasion } from "./collectives.js";

/** Averages over the ranks only the `share` of each one's row that is largest, and returns what this one held back. */
export function averageLargest(
  channel: Channel,
  row: Value,
  share: number,
  occasion: Occasion,
  wire: DType,
): [average: Value, remainder: Value] {
  const [, places] = topk(abs(row), Math.ceil(share * row.numel));
  const sent = cast(gather(row, 0, places), wire);
  const everyPlace = flatten(channel.allGather(cast(places, "int32"), occasion));
  const everySent = cast(flatten(channel.allGather(sent, occasion)), row.dtype);
  return [
    indexAdd(zerosLike(row), 0, everyPlace, div(everySent, channel.world.size)),
    // What rounding took off the elements that were sent stays too.
    indexAdd(row, 0, places, neg(cast(sent, row.dtype))),
  ];
}
