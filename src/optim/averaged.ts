// A running average of a model's weights.

import { checkNumber, checkOptions, checkSynchronous } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { withoutGradients } from "../core/mode.js";
import { Module } from "../nn/module.js";
import { buffer } from "../nn/parameter.js";
import { checkEntry, checkFlag } from "../nn/state.js";
import { zeros } from "../tensor/create.js";
import { where } from "../tensor/functions.js";
import { scope } from "../tensor/handle.js";
import type { Tensor } from "../tensor.js";

/** The next average, from the one so far, the model's tensor, and how many the average holds (an int64 scalar). */
export type AvgFn = (averaged: Tensor, current: Tensor, numAveraged: Tensor) => Tensor;

const WHO = "AveragedModel";

const plainMean: AvgFn = (averaged, current, numAveraged) =>
  averaged.add(current.sub(averaged).div(numAveraged.add(1)));

/** An `avgFn` for an exponential moving average, which keeps the share `decay` of itself at each update. */
export function getEmaAvgFn(decay = 0.999): AvgFn {
  checkNumber("getEmaAvgFn", "decay", decay, 0, 1);
  return (averaged, current) => averaged.lerp(current, 1 - decay);
}

/** A model whose weights are the mean of those that `updateParameters` was given, or another average of them. */
export class AveragedModel<Model extends Module> extends Module {
  module: Model;
  /** How many updates there have been. */
  nAveraged: Tensor;
  readonly #avgFn: AvgFn;
  readonly #useBuffers: boolean;

  /**
   * JavaScript cannot copy a module, so `module` is a second instance of the model, which this one owns from now on.
   * Buffers follow the model's, or with `useBuffers` the float ones are averaged too.
   */
  constructor(module: Model, options?: { avgFn?: AvgFn; useBuffers?: boolean }) {
    super();
    const { avgFn = plainMean, useBuffers = false } = checkOptions(WHO, options, ["avgFn", "useBuffers"]);
    if (!(module instanceof Module)) fail("ARGUMENT", `${WHO}: expected a module, not ${describe(module)}`);
    checkSynchronous(WHO, avgFn);
    this.#avgFn = avgFn;
    this.#useBuffers = checkFlag(WHO, "useBuffers", useBuffers);
    this.module = module;
    const device = module.parameters().at(0)?.device;
    this.nAveraged = scope(() => buffer(zeros([], { dtype: "int64", device })));
    this.built();
  }

  override forward(...inputs: Parameters<Model["forward"]>): ReturnType<Model["forward"]> {
    return this.module.forward(...inputs) as ReturnType<Model["forward"]>;
  }

  /** Takes the weights of `model` into the average. The first call copies them. It may be part of a compiled step. */
  updateParameters(model: Module): void {
    const pairs = this.#pairsWith(model);
    const parameters = new Set(this.module.parameters());
    const count = this.nAveraged;
    const update = (own: Tensor, given: Tensor): void => {
      const current = given.to({ device: own.device, dtype: own.dtype });
      const averages = isFloat(own.dtype) && (this.#useBuffers || parameters.has(own));
      own.copy_(averages ? where(count.eq(0), current, this.#avgFn(own, current, count)) : current);
    };
    for (const [own, given] of pairs) scope(() => withoutGradients(() => update(own, given)));
    count.add_(1);
  }

  /** Each tensor of the average, with the model's of the same name. */
  #pairsWith(model: Module): [own: Tensor, given: Tensor][] {
    const who = "updateParameters";
    if (!(model instanceof Module)) fail("ARGUMENT", `${who}: expected a module, not ${describe(model)}`);
    if (model === this.module) {
      fail("ARGUMENT", `${who}: the average is kept in this very model; give ${WHO} a second instance of it`);
    }
    const [own, given] = [this.module, model].map(
      (each) => new Map([...each.namedParameters(), ...each.namedBuffers()]),
    );
    const odd = [...own.keys(), ...given.keys()].find((key) => own.has(key) !== given.has(key));
    if (odd !== undefined) fail("ARGUMENT", `${who}: only one of the model and its average has ${describe(odd)}`);
    return [...own].map(([key, tensor]) => {
      checkEntry(who, key, given.get(key), tensor.shape);
      return [tensor, given.get(key) as Tensor];
    });
  }
}
