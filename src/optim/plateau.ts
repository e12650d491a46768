import { checkChoice, checkInteger, checkNumber, checkOptions, isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { CommonOptions } from "./group.js";
import { groupsOf, type Scheduled, setRates } from "./scheduler.js";

/** The options of {@link ReduceLROnPlateau}. */
export interface PlateauOptions {
  /** Whether a lower or a higher metric is better. By default "min". */
  mode?: "min" | "max";
  /** What the rate is multiplied by. By default 0.1. */
  factor?: number;
  /** How many epochs without improvement are let pass. By default 10. */
  patience?: number;
  /** The least change that counts as an improvement. By default 1e-4. */
  threshold?: number;
  /** Whether the threshold is a share of the best metric, as by default, or an amount. */
  thresholdMode?: "rel" | "abs";
  /** Epochs after a reduction that do not count. By default 0. */
  cooldown?: number;
  /** By default 0. */
  minLr?: number;
  /** A smaller reduction than this is not made. By default 1e-8. */
  eps?: number;
}

export interface PlateauState {
  best: number;
  num_bad_epochs: number;
  cooldown_counter: number;
  _last_lr: number[];
}

const WHO = "ReduceLROnPlateau";

/** Lowers the rate when a metric, such as the validation loss, has stopped improving. */
export class ReduceLROnPlateau {
  readonly #groups: readonly CommonOptions[];
  readonly #options: Required<PlateauOptions>;
  #best: number;
  #badEpochs = 0;
  #cooling = 0;

  constructor(optimizer: Scheduled, options?: PlateauOptions) {
    const known = ["mode", "factor", "patience", "threshold", "thresholdMode", "cooldown", "minLr", "eps"] as const;
    const given = checkOptions(WHO, options, known);
    this.#groups = groupsOf(WHO, optimizer);
    this.#options = {
      mode: checkChoice(WHO, "mode", given.mode ?? "min", ["min", "max"] as const),
      factor: checkNumber(WHO, "factor", given.factor ?? 0.1, 0, 1),
      patience: checkInteger(WHO, "patience", given.patience ?? 10, 0),
      threshold: checkNumber(WHO, "threshold", given.threshold ?? 1e-4, 0),
      thresholdMode: checkChoice(WHO, "thresholdMode", given.thresholdMode ?? "rel", ["rel", "abs"] as const),
      cooldown: checkInteger(WHO, "cooldown", given.cooldown ?? 0, 0),
      minLr: checkNumber(WHO, "minLr", given.minLr ?? 0, 0),
      eps: checkNumber(WHO, "eps", given.eps ?? 1e-8, 0),
    };
    this.#best = this.#options.mode === "min" ? Infinity : -Infinity;
  }

  /** Takes the metric of one more epoch. NaN is no improvement. */
  step(metric: number): void {
    if (typeof metric !== "number") fail("ARGUMENT", `${WHO}.step: expected a number, not ${describe(metric)}`);
    const { factor, patience, cooldown, minLr, eps } = this.#options;
    const improves = this.#improves(metric);
    const badEpochs = improves || this.#cooling > 0 ? 0 : this.#badEpochs + 1;
    const reduces = badEpochs > patience;
    const reduced = (lr: number): number =>
      reduces && lr - Math.max(lr * factor, minLr) > eps ? Math.max(lr * factor, minLr) : lr;
    setRates(`${WHO}.step`, this.#groups, this.getLastLr().map(reduced));
    if (improves) this.#best = metric;
    this.#badEpochs = reduces ? 0 : badEpochs;
    this.#cooling = reduces ? cooldown : Math.max(this.#cooling - 1, 0);
  }

  /** The present rate of each group. */
  getLastLr(): number[] {
    return this.#groups.map((group) => group.lr);
  }

  stateDict(): PlateauState {
    return {
      best: this.#best,
      num_bad_epochs: this.#badEpochs,
      cooldown_counter: this.#cooling,
      _last_lr: this.getLastLr(),
    };
  }

  /** Goes on from `state`, and sets the optimizer's rates to what they were then. */
  loadStateDict(state: PlateauState): void {
    const who = `${WHO}.loadStateDict`;
    if (!isPlainObject(state)) fail("ARGUMENT", `${who}: expected a schedule's state, not ${describe(state)}`);
    const best = checkNumber(who, "best", state.best);
    const badEpochs = checkInteger(who, "num_bad_epochs", state.num_bad_epochs, 0);
    const cooling = checkInteger(who, "cooldown_counter", state.cooldown_counter, 0);
    setRates(who, this.#groups, state._last_lr);
    [this.#best, this.#badEpochs, this.#cooling] = [best, badEpochs, cooling];
  }

  #improves(metric: number): boolean {
    const { mode, threshold, thresholdMode } = this.#options;
    const margin = mode === "min" ? -threshold : threshold;
    const bar = thresholdMode === "rel" ? this.#best * (1 + margin) : this.#best + margin;
    return mode === "min" ? metric < bar : metric > bar;
  }
}
