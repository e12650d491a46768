import { describe, fail } from "../core/errors.js";
import { Tensor } from "../tensor.js";

/** The items of any iterable, or a tensor alone. */
export function listOf<Item>(who: string, items: Iterable<Item> | Item): Item[] {
  if (items instanceof Tensor) return [items as Item];
  if (typeof items === "object" && items !== null && Symbol.iterator in items) return [...items];
  return fail("ARGUMENT", `${who}: expected a list of tensors, such as net.parameters(), not ${describe(items)}`);
}
