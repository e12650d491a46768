"use strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
export const FORTUNES = "/usr/share/games/fortunes";
const HELD_OUT_EVERY = 10;
export function loadFortunes(folder, categories) {
  const labels = /* @__PURE__ */ new Map();
  for (const [label, category] of categories.entries()) {
    for (const text of readFileSync(join(folder, category), "utf8").split(/^%\n/m)) if (text) labels.set(text, label);
  }
  const sayings = [...labels].map(([text, label]) => ({ text, label }));
  return {
    training: sayings.filter((_, i) => i % HELD_OUT_EVERY !== 0),
    heldOut: sayings.filter((_, i) => i % HELD_OUT_EVERY === 0)
  };
}
