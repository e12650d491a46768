import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { countPossible, sampleWithoutReplacement, sampleWithReplacement } from "../ops/random.js";
import { isTypedArray } from "../tensor/elements.js";
import { Tensor } from "../tensor.js";
import { checkSeed, indexGenerator } from "./shuffle.js";

const WHO = "WeightedRandomSampler";

/** A `sampler` that draws `numSamples` indices in each epoch, with chances in proportion to their weights. */
export class WeightedRandomSampler {
  readonly length: number;
  /** Fixes the draws. By default it comes from the device's generator. A loader keeps it in its state. */
  readonly seed: number;
  readonly #weights: Float64Array;
  readonly #replacement: boolean;

  /** With `replacement`, as by default, an index may come several times in an epoch. */
  constructor(
    weights: Tensor | ArrayLike<number>,
    numSamples: number,
    options?: { replacement?: boolean; seed?: number },
  ) {
    const { replacement = true, seed } = checkOptions(WHO, options, ["replacement", "seed"]);
    const listed = weights instanceof Tensor && weights.ndim === 1 ? weights.dataSync() : weights;
    if (!Array.isArray(listed) && !isTypedArray(listed)) {
      fail("ARGUMENT", `${WHO}: the weights must be a list or a vector, not ${describe(weights)}`);
    }
    this.#weights = Float64Array.from(listed as ArrayLike<number>, Number);
    this.#replacement = checkChoice(WHO, "replacement", replacement, [true, false]);
    this.length = checkInteger(WHO, "numSamples", numSamples, 1);
    const possible = countPossible(WHO, this.#weights);
    if (possible < (replacement ? 1 : numSamples)) {
      fail("ARGUMENT", `${WHO}: cannot draw ${numSamples} where ${possible} weights are above zero`);
    }
    this.seed = checkSeed(WHO, seed);
  }

  indices(epoch: number, seed = this.seed): number[] {
    const below = indexGenerator(seed, checkInteger(WHO, "epoch", epoch, 0));
    const uniforms = (length: number): Float64Array => Float64Array.from({ length }, () => below(2 ** 32) / 2 ** 32);
    if (this.#replacement) return sampleWithReplacement(this.#weights, uniforms(this.length));
    return sampleWithoutReplacement(this.#weights, uniforms(this.#weights.length)).slice(0, this.length);
  }
}
