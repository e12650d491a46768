// Ops never free anything. Each value belongs to the innermost frame, which releases it at its end, and every call
// from the public API opens a frame. To hold a value for longer, `retain` it and `release` it later.

import { Counted } from "./counted.js";

const owned: Counted[] = [];
let depth = 0;

/** Hands one count of `resource` to the innermost frame. */
export function own<Resource extends Counted>(resource: Resource): Resource {
  if (depth === 0) throw new Error("a value was made outside any frame");
  owned.push(resource);
  return resource;
}

/** Returns the mark to pass to `closeFrame`. For hot paths; others use `framed`. */
export function openFrame(): number {
  depth++;
  return owned.length;
}

export function closeFrame(mark: number): void {
  depth--;
  while (owned.length > mark) owned.pop()?.release();
}

/** Runs `body` in a frame. A value that it returns, alone or in an array, moves to the enclosing frame if there is one. */
export function framed<Result>(body: () => Result): Result {
  const mark = openFrame();
  const survivors: Counted[] = [];
  try {
    const result = body();
    if (depth === 1) return result;
    if (result instanceof Counted) survivors.push(result.retain());
    else if (Array.isArray(result))
      for (const item of result) if (item instanceof Counted) survivors.push(item.retain());
    return result;
  } finally {
    closeFrame(mark);
    for (const survivor of survivors) owned.push(survivor);
  }
}
