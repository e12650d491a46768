// Control of the random number generators.

import { checkValue } from "../core/apply.js";
import type { Device } from "../core/device.js";
import { fail } from "../core/errors.js";
import { sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { assign } from "../ops/assign.js";
import { clone } from "../ops/copy.js";
import { generatorState, seedGenerators } from "../ops/generator.js";
import { call, type Tensor } from "../tensor.js";

/** Restarts every device's generator, so that the same calls give the same numbers at any thread count. */
export function manualSeed(seed: number | bigint): void {
  call("manualSeed", seedGenerators, seed);
}

/** A copy of the state of a device's generator, as int64 [2]. */
export function getRngState(device?: Device): Tensor {
  return call("getRngState", () => clone(generatorState(backendFor("getRngState", device))));
}

/** Puts the generator of the device that holds `state` back to where {@link getRngState} found it. */
export function setRngState(state: Tensor): void {
  call(
    "setRngState",
    (saved: Value) => {
      if (checkValue("setRngState", saved).dtype !== "int64" || !sameShape(saved.shape, [2])) {
        fail("ARGUMENT", `setRngState: expected the int64[2] that getRngState gives, not ${saved}`);
      }
      assign(generatorState(saved.backend), saved);
    },
    state,
  );
}
