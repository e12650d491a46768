// The sayings of the `fortune` program: one file for each category, with a line of "%" after each saying.
import { readFileSync } from "node:fs";
import { join } from "node:path";

export const FORTUNES = "/usr/share/games/fortunes";

const HELD_OUT_EVERY = 10;

export interface Saying {
  text: string;
  /** The index of its category. */
  label: number;
}

/** Each distinct saying of these categories. Every tenth is held out. */
export function loadFortunes(folder: string, categories: readonly string[]): { training: Saying[]; heldOut: Saying[] } {
  const labels = new Map<string, number>();
  for (const [label, category] of categories.entries()) {
    for (const text of readFileSync(join(folder, category), "utf8").split(/^%\n/m)) if (text) labels.set(text, label);
  }
  const sayings = [...labels].map(([text, label]) => ({ text, label }));
  return {
    training: sayings.filter((_, i) => i % HELD_OUT_EVERY !== 0),
    heldOut: sayings.filter((_, i) => i % HELD_OUT_EVERY === 0),
  };
}
