import { checkInteger, checkNumber, isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { refuseCapture } from "../nn/state.js";
import type { CommonOptions } from "./group.js";
import { Optimizer } from "./optimizer.js";

/** What a schedule needs of an optimizer. */
export interface Scheduled {
  readonly paramGroups: readonly CommonOptions[];
}

/** A schedule's state, under PyTorch's keys. */
export interface SchedulerState {
  last_epoch: number;
  base_lrs: number[];
  _last_lr: number[];
}

/** The rate of one group after `epoch` steps, from its rate so far and its rate before any schedule. */
export type RateRule = (epoch: number, lr: number, baseLr: number, group: number) => number;

/** Kept with the group, so that a second schedule does not take the first one's warm-up for the base. */
const baseRates = /* @__PURE__ */ new WeakMap<CommonOptions, number>();

export function groupsOf(who: string, optimizer: Scheduled): readonly CommonOptions[] {
  if (optimizer instanceof Optimizer) return optimizer.paramGroups;
  return fail("ARGUMENT", `${who}: expected an optimizer, not ${describe(optimizer)}`);
}

/** Sets every rate or, if one is wrong, none. */
export function setRates(who: string, groups: readonly CommonOptions[], rates: unknown): void {
  refuseCapture(who);
  for (const [i, rate] of checkRates(who, groups, rates).entries()) groups[i].lr = rate;
}

function checkRates(who: string, groups: readonly CommonOptions[], rates: unknown): number[] {
  if (!Array.isArray(rates) || rates.length !== groups.length) {
    fail("ARGUMENT", `${who}: expected a learning rate for each of ${groups.length} groups, not ${describe(rates)}`);
  }
  return rates.map((rate) => checkNumber(who, "a learning rate", rate, 0, Number.MAX_VALUE));
}

/** Sets an optimizer's learning rates as training goes on. Making one sets the rates of epoch 0. */
export abstract class LRScheduler {
  readonly #name: string;
  readonly #groups: readonly CommonOptions[];
  /** @internal */
  readonly rule: RateRule;
  #baseLrs: number[];
  #lastEpoch = 0;

  /** @internal */
  constructor(
    name: string,
    readonly optimizer: Scheduled,
    rule: RateRule,
  ) {
    this.#name = name;
    this.#groups = groupsOf(name, optimizer);
    this.rule = rule;
    this.#baseLrs = this.#groups.map((group) => baseRates.get(group) ?? group.lr);
    this.#moveTo(0);
    for (const [i, group] of this.#groups.entries()) baseRates.set(group, this.#baseLrs[i]);
  }

  /** How many times it has stepped. */
  get lastEpoch(): number {
    return this.#lastEpoch;
  }

  /** Moves on by one epoch, or one batch: whichever its arguments count. Call it between calls of a compiled step. */
  step(): void {
    this.#moveTo(this.#lastEpoch + 1);
  }

  /** The present rate of each group. */
  getLastLr(): number[] {
    return this.#groups.map((group) => group.lr);
  }

  stateDict(): SchedulerState {
    return { last_epoch: this.#lastEpoch, base_lrs: [...this.#baseLrs], _last_lr: this.getLastLr() };
  }

  /** Goes on from `state`, and sets the optimizer's rates to what they were then. */
  loadStateDict(state: SchedulerState): void {
    const who = `${this.#name}.loadStateDict`;
    if (!isPlainObject(state)) fail("ARGUMENT", `${who}: expected a schedule's state, not ${describe(state)}`);
    const lastEpoch = checkInteger(who, "last_epoch", state.last_epoch, 0);
    const baseLrs = checkRates(who, this.#groups, state.base_lrs);
    setRates(who, this.#groups, state._last_lr);
    this.#lastEpoch = lastEpoch;
    this.#baseLrs = baseLrs;
  }

  #moveTo(epoch: number): void {
    const rates = this.#groups.map((group, i) => this.rule(epoch, group.lr, this.#baseLrs[i], i));
    setRates(`${this.#name}.step`, this.#groups, rates);
    this.#lastEpoch = epoch;
  }
}
