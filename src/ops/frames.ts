// Overlapping frames of a signal. They are moved in the longest runs of samples that no frame begins or ends within.

import { checkInteger } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import type { Value } from "../core/value.js";
import { full } from "./copy.js";
import { sequence } from "./create.js";
import { indexAdd, indexSelect } from "./indexing.js";
import { narrow, reshape } from "./view.js";

function commonDivisor(a: number, b: number): number {
  return b === 0 ? a : commonDivisor(b, a % b);
}

/** The length of a run, how many samples the frames span, and the place in the signal of each of their runs. */
function runsOf(who: string, like: Value, count: number, size: number, step: number): [number, number, Value] {
  const run = commonDivisor(size, step);
  const perFrame = size / run;
  const place = (i: number): number => Math.floor(i / perFrame) * (step / run) + (i % perFrame);
  return [run, (count - 1) * step + size, sequence(who, like.backend, "int32", count * perFrame, place)];
}

/** From [..., length, parts] to [..., frames, size, parts]. Samples that fill no last frame are left out. */
export function framesOf(who: string, x: Value, size: number, step: number): Value {
  const [batch, [length, parts]] = [x.shape.slice(0, -2), x.shape.slice(-2)];
  if (size < 1 || size > length) fail("SHAPE", `${who}: a frame of ${size} does not fit a signal of ${length}`);
  const count = Math.floor((length - size) / checkInteger(who, "the step between frames", step, 1)) + 1;
  const [run, span, places] = runsOf(who, x, count, size, step);
  const runs = reshape(narrow(x, -2, 0, span), [...batch, span / run, run * parts]);
  return reshape(indexSelect(runs, -2, places), [...batch, count, size, parts]);
}

/** From [..., frames, size] to [..., length], by adding the frames where they overlap. */
export function overlapAdd(who: string, frames: Value, step: number): Value {
  const [batch, [count, size]] = [frames.shape.slice(0, -2), frames.shape.slice(-2)];
  const [run, span, places] = runsOf(who, frames, count, size, step);
  const silence = full(frames.backend, { dtype: frames.dtype, shape: [...batch, span / run, run] }, 0);
  return reshape(indexAdd(silence, -2, places, reshape(frames, [...batch, places.numel, run])), [...batch, span]);
}
