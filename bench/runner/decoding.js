// Greedy decoding with a key-value cache, through host arrays, for the language models of test/reference.
import { mapValues } from "../../test/models/arrays.js";

const PAST = /^past(_key_values)?/;

const row = (integers) => ({ dtype: "int64", shape: [1, integers.length], data: BigInt64Array.from(integers, BigInt) });

function likeliest(logits) {
  let best = 0;
  for (let token = 1; token < logits.length; token++) if (logits[token] > logits[best]) best = token;
  return best;
}

/** The feeds that follow a step of one token, given that step's feeds and outputs. */
export function nextFeeds(feeds, outputs) {
  const seen = feeds.attention_mask.shape[1];
  const past = Object.fromEntries(Object.entries(feeds).filter(([name]) => PAST.test(name)));
  return {
    input_ids: row([likeliest(outputs.logits)]),
    attention_mask: row(Array(seen + 1).fill(1)),
    ...(feeds.position_ids && { position_ids: row([seen]) }),
    ...mapValues(past, ({ dtype, shape }, name) => ({
      dtype,
      shape: shape.with(2, seen),
      data: outputs[name.replace(PAST, "present")],
    })),
  };
}
