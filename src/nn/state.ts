// What modules and optimizers share as owners of state.

import { checkChoice } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { mode, withoutGradients } from "../core/mode.js";
import { formatShape, type Shape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { assign } from "../ops/assign.js";
import { clone } from "../ops/copy.js";
import { moveTo } from "../tensor/state.js";
import { Tensor, unwrap } from "../tensor.js";

/** The spelling of a name in PyTorch's state dicts. */
export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
}

export function checkFlag(who: string, name: string, value: unknown): boolean {
  return checkChoice(who, name, value, [true, false]);
}

/** For what JavaScript alone does, which a replay would leave out. */
export function refuseCapture(who: string): void {
  if (mode.tracer) fail("TRACE", `${who}: a compiled function would not repeat this; do it between calls`);
}

/** The value of one entry of a state dict, if it fits. */
export function checkEntry(who: string, key: string, entry: unknown, shape: Shape): Value {
  if (!(entry instanceof Tensor)) fail("ARGUMENT", `${who}: ${describe(key)} must be a tensor, not ${describe(entry)}`);
  const value = unwrap(entry, `${who}, at ${describe(key)}`);
  if (value.backend.disposed) fail("DISPOSED", `${who}: the device of ${describe(key)} was disposed`);
  if (sameShape(value.shape, shape)) return value;
  return fail("SHAPE", `${who}: ${describe(key)} is ${formatShape(value.shape)}, but ${formatShape(shape)} is needed`);
}

/** Writes in place, so that compiled functions see it. All that can fail comes before the first write. */
export function overwriteAll(pairs: readonly (readonly [target: Value, source: Value | number])[]): void {
  const written = new Set(pairs.map(([target]) => target.storage));
  const staged = (target: Value, source: Value | number): Value | number => {
    if (typeof source === "number" || source === target) return source;
    return written.has(source.storage) && source.backend === target.backend
      ? clone(source)
      : moveTo(source, target.backend);
  };
  framed(() =>
    withoutGradients(() => {
      const sources = pairs.map(([target, source]) => staged(target, source));
      for (const [i, [target]] of pairs.entries()) assign(target, sources[i]);
    }),
  );
}
