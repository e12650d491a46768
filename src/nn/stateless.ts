import type { Value } from "../core/value.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { Module } from "./module.js";

/** An op whose settings are already checked and bound. */
export type Operation = (x: Value) => Value;

/** A layer with no parameters, which does the same in training and in evaluation. */
export abstract class Stateless extends Module {
  readonly #operation: Operation;

  /** @internal */
  constructor(operation: Operation, args: readonly unknown[] = []) {
    super();
    this.#operation = operation;
    this.built(...args);
  }

  override forward(input: Tensor): Tensor {
    const who = this.constructor.name;
    const x = unwrap(input, who);
    return call(who, () => this.#operation(x));
  }
}
