// Each device has one generator. Its state is a value on the device that every draw reads and then advances, so a
// captured step draws new numbers at each replay.

import { apply, applyInto } from "../core/apply.js";
import type { Backend } from "../core/backend.js";
import type { DType } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { bytesOf } from "../core/host-array.js";
import { untraced } from "../core/mode.js";
import type { Op } from "../core/op.js";
import type { Shape } from "../core/shape.js";
import { unownedValue, type Value } from "../core/value.js";
import { assign } from "./assign.js";
import { clone } from "./copy.js";
import { fromHost } from "./transfer.js";

export interface Draw {
  /** Float32, unless the distribution is "bits". */
  readonly dtype: DType;
  readonly shape: Shape;
  readonly distribution: "bits" | "uniform" | "normal" | "bernoulli";
  /** The low end and the width; the mean and the deviation; or the probability and the value. */
  readonly a: number;
  readonly b: number;
}

export const drawOp: Op<readonly [Value], Draw> = {
  name: "random",
  infer: (_, { dtype, shape }) => ({ dtype, shape }),
};

export const countDrawOp: Op<readonly [Value], undefined> = {
  name: "countDraw",
  infer: ([state]) => state,
};

const states = /* @__PURE__ */ new WeakMap<Backend, Value>();

/** The same states, for `manualSeed` to walk. They must not keep a forgotten device alive. */
const everyState = /* @__PURE__ */ new Set<WeakRef<Value>>();

let chosenSeed: bigint | undefined;

/** int64 [2]: the seed, and how many draws have been made. The generator owns it. */
export function generatorState(backend: Backend): Value {
  let state = states.get(backend);
  if (!state) {
    const words = BigInt64Array.of(chosenSeed ?? crypto.getRandomValues(new BigInt64Array(1))[0], 0n);
    const fresh = unownedValue(backend, { dtype: "int64", shape: [2] });
    untraced(() => backend.write(fresh.storage, 0, bytesOf(words)));
    states.set(backend, fresh);
    everyState.add(new WeakRef(fresh));
    state = fresh;
  }
  return state;
}

/** Restarts the generator of every device, those yet to be made too. */
export function seedGenerators(seed: number | bigint): void {
  if (typeof seed !== "bigint" && !Number.isInteger(seed)) {
    fail("ARGUMENT", `manualSeed: the seed must be an integer, not ${describe(seed)}`);
  }
  chosenSeed = BigInt.asIntN(64, BigInt(seed));
  for (const reference of everyState) {
    const state = reference.deref();
    if (!state || state.backend.disposed) everyState.delete(reference);
    else assign(state, fromHost(state.backend, "int64", [2], [chosenSeed, 0n]));
  }
}

/** Counts a draw without making it, and returns the state from which it can be made, any number of times. */
export function reserveDraw(backend: Backend): Value {
  const state = generatorState(backend);
  const reserved = clone(state);
  applyInto(countDrawOp, [state], undefined, [state]);
  return reserved;
}

/** The next draw, or the one that was `reserved`. */
export function draw(backend: Backend, request: Draw, reserved?: Value): Value {
  if (reserved) return apply(drawOp, [reserved], request);
  const state = generatorState(backend);
  const numbers = apply(drawOp, [state], request);
  applyInto(countDrawOp, [state], undefined, [state]);
  return numbers;
}
