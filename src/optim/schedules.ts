// PyTorch's schedules. Those that scale the rate so far, as most do, can be stepped together on one optimizer.

import { checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { named } from "../tensor/methods.js";
import { groupsOf, LRScheduler, type Scheduled } from "./scheduler.js";

/** A required argument, by position or by name, and then options. */
type Leading<Key extends string, Type, Options = unknown> =
  [first: Type, options?: Options] | [options: Options & Record<Key, Type>];

function checkMilestones(who: string, milestones: unknown): number[] {
  if (!Array.isArray(milestones)) fail("ARGUMENT", `${who}: milestones must be a list, not ${describe(milestones)}`);
  return milestones.map((milestone) => checkInteger(who, "a milestone", milestone, 0));
}

/** Falls from 1 to 0 as `progress` goes from 0 to 1. */
export function halfCosine(progress: number): number {
  return (1 + Math.cos(Math.PI * progress)) / 2;
}

/** Multiplies the rate by `gamma`, by default 0.1, every `stepSize` epochs. */
export class StepLR extends LRScheduler {
  constructor(optimizer: Scheduled, ...args: Leading<"stepSize", number, { gamma?: number }>) {
    const { stepSize, gamma = 0.1 } = named("StepLR", args, ["stepSize", "gamma"]);
    const period = checkInteger("StepLR", "stepSize", stepSize, 1);
    checkNumber("StepLR", "gamma", gamma, 0);
    super("StepLR", optimizer, (epoch, lr) => (epoch > 0 && epoch % period === 0 ? lr * gamma : lr));
  }
}

/** Multiplies the rate by `gamma`, by default 0.1, at each of the epochs in `milestones`. */
export class MultiStepLR extends LRScheduler {
  constructor(optimizer: Scheduled, ...args: Leading<"milestones", readonly number[], { gamma?: number }>) {
    const { milestones, gamma = 0.1 } = named("MultiStepLR", args, ["milestones", "gamma"]);
    const epochs = checkMilestones("MultiStepLR", milestones);
    checkNumber("MultiStepLR", "gamma", gamma, 0);
    super("MultiStepLR", optimizer, (epoch, lr) => lr * gamma ** epochs.filter((other) => other === epoch).length);
  }
}

/** Multiplies the rate by `gamma` at every epoch. */
export class ExponentialLR extends LRScheduler {
  constructor(optimizer: Scheduled, ...args: [gamma: number] | [options: { gamma: number }]) {
    const given = typeof args[0] === "object" ? checkOptions("ExponentialLR", args[0], ["gamma"]).gamma : args[0];
    const gamma = checkNumber("ExponentialLR", "gamma", given, 0);
    super("ExponentialLR", optimizer, (epoch, lr) => (epoch > 0 ? lr * gamma : lr));
  }
}

/** A warm-up: a factor that goes evenly from `startFactor` (1/3) to `endFactor` (1) in `totalIters` (5) epochs. */
export class LinearLR extends LRScheduler {
  constructor(optimizer: Scheduled, options?: { startFactor?: number; endFactor?: number; totalIters?: number }) {
    const who = "LinearLR";
    const known = ["startFactor", "endFactor", "totalIters"] as const;
    const { startFactor = 1 / 3, endFactor = 1, totalIters = 5 } = checkOptions(who, options, known);
    if (checkNumber(who, "startFactor", startFactor, 0, 1) === 0)
      fail("ARGUMENT", `${who}: startFactor must be above 0`);
    checkNumber(who, "endFactor", endFactor, 0, 1);
    checkInteger(who, "totalIters", totalIters, 1);
    const factor = (epoch: number): number =>
      epoch < 0 ? 1 : startFactor * (1 - epoch / totalIters) + (endFactor * epoch) / totalIters;
    super(who, optimizer, (epoch, lr) => (epoch > totalIters ? lr : (lr * factor(epoch)) / factor(epoch - 1)));
  }
}

/** Holds the rate at `factor` (1/3) of itself for the first `totalIters` (5) epochs. */
export class ConstantLR extends LRScheduler {
  constructor(optimizer: Scheduled, options?: { factor?: number; totalIters?: number }) {
    const who = "ConstantLR";
    const { factor = 1 / 3, totalIters = 5 } = checkOptions(who, options, ["factor", "totalIters"]);
    if (checkNumber(who, "factor", factor, 0, 1) === 0) fail("ARGUMENT", `${who}: factor must be above 0`);
    checkInteger(who, "totalIters", totalIters, 1);
    super(who, optimizer, (epoch, lr) => (epoch === 0 ? lr * factor : epoch === totalIters ? lr / factor : lr));
  }
}

/** Takes the rate down half a cosine, to `etaMin` (0) in `tMax` epochs. */
export class CosineAnnealingLR extends LRScheduler {
  constructor(optimizer: Scheduled, ...args: Leading<"tMax", number, { etaMin?: number }>) {
    const who = "CosineAnnealingLR";
    const { tMax, etaMin = 0 } = named(who, args, ["tMax", "etaMin"]);
    const length = checkInteger(who, "tMax", tMax, 1);
    checkNumber(who, "etaMin", etaMin, 0);
    super(who, optimizer, (epoch, lr, baseLr) => {
      if (epoch === 0) return lr;
      const [before, now] = [halfCosine((epoch - 1) / length), halfCosine(epoch / length)];
      return before === 0 ? lr + (baseLr - etaMin) * now : etaMin + ((lr - etaMin) * now) / before;
    });
  }
}

/** Anneals to `etaMin` (0) over `t0` epochs, and starts again, each time for `tMult` (1) times as long. */
export class CosineAnnealingWarmRestarts extends LRScheduler {
  constructor(optimizer: Scheduled, ...args: Leading<"t0", number, { tMult?: number; etaMin?: number }>) {
    const who = "CosineAnnealingWarmRestarts";
    const { t0, tMult = 1, etaMin = 0 } = named(who, args, ["t0", "tMult", "etaMin"]);
    const firstLength = checkInteger(who, "t0", t0, 1);
    checkInteger(who, "tMult", tMult, 1);
    checkNumber(who, "etaMin", etaMin, 0);
    super(who, optimizer, (epoch, _lr, baseLr) => {
      let [elapsed, length] = [tMult === 1 ? epoch % firstLength : epoch, firstLength];
      for (; elapsed >= length; length *= tMult) elapsed -= length;
      return etaMin + (baseLr - etaMin) * halfCosine(elapsed / length);
    });
  }
}

/** Sets the rate to its first value times `lrLambda(epoch)`. Give one function, or one for each group. */
export class LambdaLR extends LRScheduler {
  constructor(optimizer: Scheduled, lrLambda: ((epoch: number) => number) | readonly ((epoch: number) => number)[]) {
    const groups = groupsOf("LambdaLR", optimizer);
    const factors = Array.isArray(lrLambda) ? [...lrLambda] : groups.map(() => lrLambda);
    if (factors.length !== groups.length || factors.some((factor) => typeof factor !== "function")) {
      fail(
        "ARGUMENT",
        `LambdaLR: expected a function, or one for each of ${groups.length} groups, not ${describe(lrLambda)}`,
      );
    }
    super("LambdaLR", optimizer, (epoch, _lr, baseLr, group) => baseLr * factors[group](epoch));
  }
}

/** Follows one schedule after another, and changes at each of `milestones`. Step only this one. */
export class SequentialLR extends LRScheduler {
  constructor(
    optimizer: Scheduled,
    schedulers: readonly LRScheduler[],
    milestones: readonly number[] | { milestones: readonly number[] },
  ) {
    const who = "SequentialLR";
    const given = named(who, [milestones] as [{ milestones: readonly number[] }], ["milestones"]);
    const starts = [0, ...checkMilestones(who, given.milestones)];
    if (
      !Array.isArray(schedulers) ||
      !schedulers.every((each) => each instanceof LRScheduler && each.optimizer === optimizer)
    ) {
      fail("ARGUMENT", `${who}: expected a list of schedules of the same optimizer, not ${describe(schedulers)}`);
    }
    if (starts.length !== schedulers.length || starts.some((start, i) => start < starts[i - 1])) {
      fail(
        "ARGUMENT",
        `${who}: ${schedulers.length} schedules need ${schedulers.length - 1} ascending milestones, not ${describe(given.milestones)}`,
      );
    }
    const rules = schedulers.map((scheduler: LRScheduler) => scheduler.rule);
    super(who, optimizer, (epoch, lr, baseLr, group) => {
      const current = starts.findLastIndex((start) => start <= epoch);
      const elapsed = epoch - starts[current];
      return rules[current](elapsed, elapsed === 0 ? baseLr : lr, baseLr, group);
    });
  }
}
