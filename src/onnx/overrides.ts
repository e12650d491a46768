// Inputs that have an initializer. The model is compiled with them as weights, and again for each set that is fed.

import { isPlainObject } from "../core/arguments.js";
import { releaseAll } from "../core/counted.js";
import type { Model } from "./format/file.js";
import type { GraphProto } from "./format/proto.js";
import { isFourBit } from "./format/tensor-data.js";
import type { LoadedModel } from "./model.js";
import { type ValueInfo, valueInfoOf } from "./signature.js";
import type { Weights } from "./weights.js";

/** Before this version of the format, every weight had to be listed as an input. onnxruntime lets none be fed there. */
const FIRST_IR_VERSION = 4;

/** Each has plans of its own. */
const MOST_VARIANTS = 8;

/** Passes edit a graph's nodes and lists in place, but never its tensors. */
function copyOf(graph: GraphProto): GraphProto {
  const node = graph.node.map((each) => ({
    ...each,
    input: [...each.input],
    output: [...each.output],
    attribute: each.attribute.map((attribute) => ({ ...attribute })),
  }));
  return { ...graph, node, input: [...graph.input], initializer: [...graph.initializer] };
}

export class Overrides {
  readonly #variants = new Map<string, LoadedModel>();

  private constructor(
    readonly inputs: readonly ValueInfo[],
    private readonly graph: GraphProto,
    private readonly weights: Weights,
    private readonly compile: (graph: GraphProto, weights: Weights) => LoadedModel,
  ) {}

  /** Keeps the graph and the weights as they are now, if any initializer can be fed. */
  static of({ graph, irVersion }: Model, weights: Weights, compile: Overrides["compile"]): Overrides | undefined {
    const given = new Set(graph.initializer.filter(({ dataType }) => !isFourBit(dataType)).map(({ name }) => name));
    const inputs = graph.input.filter(({ name, type }) => given.has(name) && type?.tensorType?.elemType);
    if (inputs.length === 0 || irVersion < FIRST_IR_VERSION) return undefined;
    const infos = Object.freeze(inputs.map((input) => valueInfoOf("input", input)));
    return new Overrides(infos, copyOf(graph), weights.copy(), compile);
  }

  /** Lends the model that takes these feeds, unless they override nothing. */
  modelFor(feeds: unknown): LoadedModel | undefined {
    const fed = this.inputs
      .map(({ name }) => name)
      .filter((name) => isPlainObject(feeds) && Object.hasOwn(feeds, name));
    if (fed.length === 0) return undefined;
    const key = JSON.stringify(fed);
    const variant = this.#variants.get(key) ?? this.#compileWithout(new Set(fed));
    this.#variants.delete(key);
    this.#variants.set(key, variant);
    if (this.#variants.size > MOST_VARIANTS) {
      const [[oldestKey, oldest]] = this.#variants;
      this.#variants.delete(oldestKey);
      oldest.release();
    }
    return variant;
  }

  release(): void {
    releaseAll([...this.#variants.values()]);
    this.weights.release();
  }

  #compileWithout(fed: ReadonlySet<string>): LoadedModel {
    const [graph, weights] = [copyOf(this.graph), this.weights.copy()];
    graph.initializer = graph.initializer.filter(({ name }) => !fed.has(name));
    try {
      return this.compile(graph, weights);
    } finally {
      weights.release();
    }
  }
}
