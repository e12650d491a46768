// Attention whose memory is a matrix of fixed size, which each token decays, corrects and reads.

import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import type { Op } from "../core/op.js";
import { range, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { add, mul, sub } from "./arithmetic.js";
import { cat } from "./join.js";
import { matmul } from "./matmul.js";
import { narrow, reshape, select, transpose } from "./view.js";

/**
 * Queries [B, H, S, D], keys [B, G, S, D], values [B, G, S, E], the state [B, G, D, E], factors [B, G, S, D] for its
 * rows, and rates [B, G, S, 1]. Each run of H / G query heads reads one state.
 */
export type LinearAttentionInputs = readonly [
  query: Value,
  key: Value,
  value: Value,
  state: Value,
  decay: Value,
  rates?: Value,
];

/**
 * For each token in turn, `state = decay * state + keyᵀ @ written` and `result = query @ state`. What is written is the
 * value, or by the delta rule `rate * (value - key @ (decay * state))`. Gives the results [B, H, S, E] and the last state.
 */
export const linearAttentionOp: Op<LinearAttentionInputs, undefined> = {
  name: "linearAttention",
  infer(inputs) {
    const [{ dtype, shape }, key, value] = inputs;
    const [[batch, heads, length, width], groups, valueWidth] = [shape, key.shape[1], value.shape[3]];
    const perToken = (last: number): number[] => [batch, groups, length, last];
    const state = [batch, groups, width, valueWidth];
    const shapes = [shape, perToken(width), perToken(valueWidth), state, perToken(width), perToken(1)];
    if (heads % groups !== 0 || inputs.some((input, i) => input && !sameShape(input.shape, shapes[i]))) {
      fail("SHAPE", `linearAttention: the query, key, value, state, decay and rates do not fit: ${inputs.join(", ")}`);
    }
    return [
      { dtype, shape: [batch, heads, length, valueWidth] },
      { dtype, shape: state },
    ];
  },
  expand([query, key, value, past, decay, rates]) {
    const [[batch, heads, length, width], groups] = [query.shape, key.shape[1]];
    const queries = reshape(query, [batch, groups, heads / groups, length, width]);
    const shape = [batch, heads, 1, value.shape[3]];
    let state = past;
    const results = range(length).map((time) => {
      const row = (x: Value): Value => narrow(x, 2, time, 1);
      const column = (x: Value): Value => transpose(row(x), 2, 3);
      const [result, next] = framed(() => {
        const decayed = mul(state, column(decay));
        const written = rates ? mul(row(rates), sub(row(value), matmul(row(key), decayed))) : row(value);
        const updated = add(decayed, mul(column(key), written));
        return [reshape(matmul(select(queries, 3, time), updated), shape), updated];
      });
      state = next;
      return result;
    });
    return [length > 0 ? cat(results, 2) : reshape(query, shape.with(2, 0)), state];
  },
  flops: ([query, key, value]) => (2 * query.numel + 5 * key.numel) * value.shape[3],
};
