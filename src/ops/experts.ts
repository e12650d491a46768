// A mixture of experts, in which data decides who multiplies what, as ops of fixed shapes. Each expert's tokens are put
// into groups of equal size, and each group looks up its expert's weights. However the tokens are routed, that takes at
// most twice the products that they need, and none more when there are no more choices than experts, as in decoding.

import { framed } from "../core/frame.js";
import { range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, floorDivide, mul, sub } from "./arithmetic.js";
import { eq } from "./compare.js";
import { cast, full } from "./copy.js";
import { positions } from "./create.js";
import { gather, indexSelect, scatter } from "./indexing.js";
import { stack } from "./join.js";
import { sum } from "./reduce.js";
import { cumsum } from "./scan.js";
import { type StoredMatrix, storedLinear } from "./stored/matrix.js";
import { flatten, reshape, select, unsqueeze } from "./view.js";

/** A linear layer for each expert. The first dimension of the data and of the bias is the expert. */
export interface ExpertLayer {
  readonly weights: StoredMatrix;
  readonly bias?: Value;
  readonly precise?: boolean;
}

/** Applies to each row the layer of the expert that it was sent to. */
export type ApplyLayer = (rows: Value, layer: ExpertLayer) => Value;

/** The row of each choice among groups of `size` rows, where an expert's choices fill its groups in order. */
function seatsOf(choices: Value, experts: number, size: number): Value {
  const column = unsqueeze(choices, 1);
  const counts = cumsum(eq(column, positions(choices.backend, experts)), 0);
  const groups = floorDivide(add(select(counts, 0, -1), size - 1), size);
  const firstSeats = mul(sub(cumsum(groups, 0), groups), size);
  return add(indexSelect(firstSeats, 0, choices), sub(flatten(gather(counts, 1, column)), 1));
}

/**
 * For float32 tokens [T, H]: the sum of what `network` gives for each of the experts that `chosen` [T, k] names, times
 * `shares` [T, k].
 */
export function mixExperts(
  tokens: Value,
  chosen: Value,
  shares: Value,
  experts: number,
  network: (rows: Value, applyLayer: ApplyLayer) => Value,
): Value {
  if (chosen.numel === 0) return tokens;
  const { backend } = tokens;
  const choices = cast(flatten(chosen), "int32");
  const size = Math.ceil(choices.numel / experts);
  const groups = Math.floor((choices.numel + experts * (size - 1)) / size);
  const places = positions(backend, choices.numel);
  const seats = size === 1 ? places : seatsOf(choices, experts, size);
  // Empty seats hold the first token, and empty groups have the first expert. Their results are never read.
  const seated = (entries: Value): Value =>
    reshape(scatter(full(backend, { dtype: "int32", shape: [groups * size] }, 0), 0, seats, entries), [groups, size]);
  const groupExperts = select(seated(choices), 1, 0);

  const applyLayer: ApplyLayer = (rows, { weights, bias, precise }) => {
    const products = range(groups).map((group) =>
      framed(() => {
        const data = indexSelect(weights.data, 0, select(groupExperts, 0, group));
        return storedLinear(select(rows, 0, group), { ...weights, data }, undefined, precise);
      }),
    );
    return bias ? add(stack(products), unsqueeze(indexSelect(bias, 0, groupExperts), 1)) : stack(products);
  };
  const results = network(indexSelect(tokens, 0, seated(floorDivide(places, chosen.shape[1]))), applyLayer);
  return sum(mul(indexSelect(flatten(results, 0, 1), 0, reshape(seats, chosen.shape)), unsqueeze(shares, 2)), 1);
}
