// Tensors inside arrays and plain objects, as the arguments and results of users' functions have them.

import { isPlainObject } from "../core/arguments.js";
import { fail } from "../core/errors.js";

const MOST_DEPTH = 64;

/** A copy of the arrays and plain objects of `structure`, with `change` applied to everything else, in order. */
export function mapLeaves(who: string, structure: unknown, change: (leaf: unknown) => unknown, depth = 0): unknown {
  if (!Array.isArray(structure) && !isPlainObject(structure)) return change(structure);
  if (depth > MOST_DEPTH) fail("LIMIT", `${who}: arrays and objects may nest ${MOST_DEPTH} deep, and not in a circle`);
  const mapped = (item: unknown): unknown => mapLeaves(who, item, change, depth + 1);
  if (Array.isArray(structure)) return structure.map(mapped);
  return Object.fromEntries(Object.entries(structure).map(([key, item]) => [key, mapped(item)]));
}
