// Two ways in which a compiled function runs without an error, and yet does not do what its author meant.

import type { Value } from "../core/value.js";
import type { Conditions } from "./conditions.js";

/** Accumulating on purpose seldom goes on for longer. */
const MOST_ACCUMULATIONS = 64;
/** Any function captures a few times as it meets its shapes and modes. */
const LEAST_CAPTURES = 16;

/** Watches the calls of one compiled function, and gives each warning once. */
export class CallMonitor {
  readonly #warned = new Set<string>();
  #calls = 0;
  #captures = 0;
  #accumulations = 0;
  #weightWrites = 0;

  constructor(private readonly maxPlans: number) {}

  /** `cause` says how the call differs from the one before. */
  noteCapture(cause: () => string): void {
    if (++this.#captures <= Math.max(this.maxPlans, LEAST_CAPTURES)) return;
    if (2 * this.#captures > this.#calls) {
      this.#warn(
        "captures",
        `${this.#captures} of the last ${this.#calls + 1} calls made a new plan, which is slower than not compiling. ` +
          `This time ${cause()}. Pass a number that changes as a tensor, pad to a few shapes, or raise maxPlans`,
      );
    }
    [this.#calls, this.#captures] = [0, 0];
  }

  /** Call it before each run. */
  noteRun(conditions: Conditions, args: readonly Value[]): void {
    this.#calls++;
    if (!conditions.accumulates) {
      this.#accumulations = 0;
      return;
    }
    const writes = conditions.writesToLeaves(args);
    this.#accumulations = writes === this.#weightWrites ? this.#accumulations + 1 : 1;
    this.#weightWrites = writes;
    if (this.#accumulations <= MOST_ACCUMULATIONS) return;
    this.#warn(
      "gradients",
      `gradients have piled up over ${this.#accumulations} calls, and no optimizer has taken a step. An "if" around ` +
        "step() is decided once, at capture: call step() and zeroGrad() outside the compiled function",
    );
  }

  #warn(kind: string, message: string): void {
    if (!this.#warned.has(kind)) console.warn(`compile: ${message}`);
    this.#warned.add(kind);
  }
}
