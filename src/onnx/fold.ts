// Constant folding: at load for what depends on the file alone, and as a graph runs for what depends on shapes.

import { foldingConstants, untraced } from "../core/mode.js";
import { Value } from "../core/value.js";
import { constant, isKnown, MOST_KNOWN_ELEMENTS, toHost } from "../ops/transfer.js";
import type { Item } from "./operator.js";

/** Evaluates a node of constants now, whatever trace is under way. Its results are constants too. */
export function fold(evaluate: (inputs: Item[]) => readonly Item[], inputs: Item[]): Item[] {
  return untraced(() =>
    foldingConstants(() => evaluate(inputs)).map((item) => {
      if (!(item instanceof Value)) return item;
      item.storage.constant = true;
      return knownIfSmall(item);
    }),
  );
}

/** A constant's elements brought to the host, if they are few. Shape arithmetic and rewrites can then read them. */
export function knownIfSmall(value: Value): Value {
  if (isKnown(value) || value.numel > MOST_KNOWN_ELEMENTS || !value.backend.canRead(value)) return value;
  return constant(value.backend, value.dtype, value.shape, toHost("ONNX", value).data);
}
