// What a module's fields hold, beyond the registering of it: whether that has changed, and what it leaves out.

import { isPlainObject } from "../core/arguments.js";
import type { Guard } from "../core/mode.js";

/** Whether this is a module, a parameter or a buffer. */
type IsPart = (candidate: unknown) => boolean;

/** Holds for as long as no part in a field of `module`, or in an array there, is added, removed or replaced. */
export function guardParts(module: object, isPart: IsPart): Guard {
  const holdsParts = (content: unknown): boolean => isPart(content) || (Array.isArray(content) && isPart(content[0]));
  const isList = (content: unknown): content is unknown[] => Array.isArray(content) && content.some(isPart);
  const parts = Object.entries(module).filter(([, content]) => isPart(content) || isList(content));
  const before = new Map<string, unknown>(parts.map(([field, held]) => [field, isPart(held) ? held : [...held]]));
  const isUnchanged = (now: unknown, then: unknown): boolean =>
    now === then ||
    (Array.isArray(now) && Array.isArray(then) && now.length === then.length && now.every((x, i) => x === then[i]));
  return () => {
    for (const [field, then] of before) if (!isUnchanged(Reflect.get(module, field), then)) return false;
    // Of an array that held no part only the first item is looked at, since it may be a whole vocabulary.
    return Object.keys(module).every((field) => before.has(field) || !holdsParts(Reflect.get(module, field)));
  };
}

const MOST_DEPTH = 3;
const searched = /* @__PURE__ */ new WeakSet<object>();
const warned = /* @__PURE__ */ new Set<string>();

function itemsIn(holder: unknown): unknown[] {
  if (holder instanceof Map || holder instanceof Set) return [...holder.values()];
  return Array.isArray(holder) || isPlainObject(holder) ? Object.values(holder) : [];
}

/** Warns, once for each field of a class, of parts that lie where nothing registers them. */
export function warnOfStrays(module: object, isStray: IsPart): void {
  const holdsStray = (item: unknown, depth: number): boolean =>
    isStray(item) || (depth < MOST_DEPTH && itemsIn(item).some((inner) => holdsStray(inner, depth + 1)));
  for (const [field, holder] of Object.entries(module)) {
    if (searched.has(holder)) continue;
    const items = itemsIn(holder);
    if (items.length === 0) continue;
    searched.add(holder);
    const place = `${module.constructor.name}.${field}`;
    if (warned.has(place) || !items.some((item) => holdsStray(item, 1))) continue;
    warned.add(place);
    console.warn(
      `${place}: layers and parameters in a plain object, a Map, a Set or a nested array are left out of ` +
        "parameters() and stateDict(), so they are neither trained nor saved. Use a ModuleDict or a ModuleList",
    );
  }
}
