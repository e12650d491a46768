import { checkOptions } from "../core/arguments.js";
import { bernoulli, multinomial, rand, randint, randn, randomMask } from "../ops/random.js";
import type { Tensor } from "../tensor.js";
import { MatrixMethods } from "./matrix-methods.js";
import { named } from "./methods.js";

type Interval = [low?: number, high?: number] | [options: { low?: number; high?: number }];
type Moments = [mean?: number, std?: number] | [options: { mean?: number; std?: number }];

/** Random draws. The in-place ones replace every element. */
export abstract class RandomMethods extends MatrixMethods {
  /** Fills the tensor with uniform numbers from `low` up to `high`, by default 0 and 1. */
  uniform_(...args: Interval): this {
    const { low, high } = named("uniform_", args, ["low", "high"]);
    return this.update("uniform_", (x) => rand(x.backend, x.dtype, x.shape, low, high));
  }

  /** Fills the tensor with normal numbers, by default of mean 0 and deviation 1. */
  normal_(...args: Moments): this {
    const { mean, std } = named("normal_", args, ["mean", "std"]);
    return this.update("normal_", (x) => randn(x.backend, x.dtype, x.shape, mean, std));
  }

  /** Fills the tensor with uniform integers in [`low`, `high`), or in [0, `high`). */
  random_(...bounds: [high: number] | [low: number, high: number]): this {
    const [low, high] = bounds.length === 1 ? [0, bounds[0]] : bounds;
    return this.update("random_", (x) => randint(x.backend, x.dtype, x.shape, low, high));
  }

  /** Sets each element to 1 with probability `p`, by default 0.5, and otherwise to 0. */
  bernoulli_(...args: [p?: number] | [options: { p?: number }]): this {
    const { p = 0.5 } = named("bernoulli_", args, ["p"]);
    return this.update("bernoulli_", (x) => randomMask(x.backend, x.dtype, x.shape, p));
  }

  /** Ones with the probabilities in this tensor, and otherwise zeros. */
  bernoulli(): Tensor {
    return this.derive("bernoulli", bernoulli);
  }

  /** `count` int64 indices drawn from each row of weights, which need not add up to 1. By default none repeats. */
  multinomial(count: number, options?: { replacement?: boolean }): Tensor {
    return this.derive(
      "multinomial",
      multinomial,
      count,
      checkOptions("multinomial", options, ["replacement"]).replacement,
    );
  }
}
