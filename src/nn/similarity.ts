import { cosineSimilarity as cosineOf } from "../ops/distance.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import { Module } from "./module.js";

type CosineArgs = [dim?: number, options?: { eps?: number }] | [options: { dim?: number; eps?: number }];

/** The cosine of the angle between vectors along `dim` (1). The two broadcast, and a norm below `eps` (1e-8) counts as that. */
export function cosineSimilarity(x1: Tensor, x2: Tensor, ...args: CosineArgs): Tensor {
  const { dim, eps } = named("cosineSimilarity", args, ["dim"], ["eps"]);
  return call("cosineSimilarity", cosineOf, x1, x2, dim, eps);
}

/** {@link cosineSimilarity} as a module. */
export class CosineSimilarity extends Module {
  readonly #settings: { dim?: number; eps?: number };

  constructor(...args: CosineArgs) {
    super();
    this.#settings = named("CosineSimilarity", args, ["dim"], ["eps"]);
    this.built(...args);
  }

  override forward(x1: Tensor, x2: Tensor): Tensor {
    return cosineSimilarity(x1, x2, this.#settings);
  }
}
