import { checkChoice, checkInteger, checkNumber } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { checkFlag } from "../nn/state.js";
import { named } from "../tensor/methods.js";
import { groupsOf, LRScheduler, type RateRule, type Scheduled, type SchedulerState } from "./scheduler.js";
import { halfCosine } from "./schedules.js";

/** One number for all groups, or one for each. */
type PerGroup = number | readonly number[];

export interface OneCycleOptions {
  /** The length of the cycle. Without it, give `epochs` and `stepsPerEpoch`. */
  totalSteps?: number;
  epochs?: number;
  stepsPerEpoch?: number;
  /** The share of the steps in which the rate rises, by default 0.3. */
  pctStart?: number;
  /** By default "cos". */
  annealStrategy?: "cos" | "linear";
  /** Whether `momentum`, or the first of `betas`, falls as the rate rises and rises as it falls, as by default. */
  cycleMomentum?: boolean;
  /** By default 0.85. */
  baseMomentum?: PerGroup;
  /** By default 0.95. */
  maxMomentum?: PerGroup;
  /** The first rate is `maxLr` over this, by default 25. */
  divFactor?: number;
  /** The last rate is the first one over this, by default 1e4. */
  finalDivFactor?: number;
  /** Falls to the first rate as fast as it rose, and only then to the last. */
  threePhase?: boolean;
}

const WHO = "OneCycleLR";
const OPTIONS = [
  "totalSteps",
  "epochs",
  "stepsPerEpoch",
  "pctStart",
  "annealStrategy",
  "cycleMomentum",
  "baseMomentum",
  "maxMomentum",
  "divFactor",
  "finalDivFactor",
  "threePhase",
] as const;

function lengthOf({ totalSteps, epochs, stepsPerEpoch }: OneCycleOptions): number {
  if (totalSteps !== undefined) return checkInteger(WHO, "totalSteps", totalSteps, 1);
  if (epochs === undefined) fail("ARGUMENT", `${WHO}: give totalSteps, or epochs and stepsPerEpoch`);
  return checkInteger(WHO, "epochs", epochs, 1) * checkInteger(WHO, "stepsPerEpoch", stepsPerEpoch, 1);
}

/** From the number at the start, at the peak and at the end, the one at a step. */
function curveOf(options: OneCycleOptions): (step: number, first: number, peak: number, last: number) => number {
  const { pctStart = 0.3, annealStrategy = "cos", threePhase = false } = options;
  const total = lengthOf(options);
  const peakStep = checkNumber(WHO, "pctStart", pctStart, 0, 1) * total - 1;
  const ends = checkFlag(WHO, "threePhase", threePhase) ? [peakStep, 2 * peakStep, total - 1] : [peakStep, total - 1];
  checkChoice(WHO, "annealStrategy", annealStrategy, ["cos", "linear"]);
  return (step, first, peak, last) => {
    if (step > total) fail("ARGUMENT", `${WHO}: the cycle has ${total} steps, and this is step ${step}`);
    const levels = threePhase ? [first, peak, first, last] : [first, peak, last];
    const phase = ends.findIndex((end) => step <= end);
    if (phase < 0) return last;
    const start = ends[phase - 1] ?? 0;
    const progress = step === ends[phase] ? 1 : (step - start) / (ends[phase] - start);
    const left = annealStrategy === "cos" ? halfCosine(progress) : 1 - progress;
    return levels[phase + 1] + (levels[phase] - levels[phase + 1]) * left;
  };
}

/** The rule sets the momentum too, so that it does so as a part of a `SequentialLR`. */
function ruleOf(optimizer: Scheduled, options: OneCycleOptions & { maxLr?: PerGroup }): RateRule {
  const { cycleMomentum = true, divFactor = 25, finalDivFactor = 1e4 } = options;
  const groups: readonly { lr: number; momentum?: number; betas?: readonly number[] }[] = groupsOf(WHO, optimizer);
  const perGroup = (name: string, given: PerGroup | undefined): number[] => {
    const listed = Array.isArray(given) ? given : groups.map(() => given);
    if (listed.length === groups.length) return listed.map((each) => checkNumber(WHO, name, each, 0));
    return fail("ARGUMENT", `${WHO}: ${name} must be one number or ${groups.length}, not ${describe(given)}`);
  };
  const peaks = perGroup("maxLr", options.maxLr);
  const lows = perGroup("baseMomentum", options.baseMomentum ?? 0.85);
  const highs = perGroup("maxMomentum", options.maxMomentum ?? 0.95);
  checkNumber(WHO, "divFactor", divFactor, 0);
  checkNumber(WHO, "finalDivFactor", finalDivFactor, 0);
  if (checkFlag(WHO, "cycleMomentum", cycleMomentum) && groups[0].momentum === undefined && !groups[0].betas) {
    fail("ARGUMENT", `${WHO}: the optimizer has neither momentum nor betas; pass cycleMomentum: false`);
  }
  const curve = curveOf(options);
  return (step, _lr, _baseLr, index) => {
    const [group, first] = [groups[index], peaks[index] / divFactor];
    const momentum = curve(step, highs[index], lows[index], highs[index]);
    if (cycleMomentum && group.betas) group.betas = group.betas.with(0, momentum);
    else if (cycleMomentum) group.momentum = momentum;
    return curve(step, first, peaks[index], first / finalDivFactor);
  };
}

/** Takes the rate up to `maxLr`, and then down to far below where it began. Step it once a batch. */
export class OneCycleLR extends LRScheduler {
  constructor(
    optimizer: Scheduled,
    ...args: [maxLr: PerGroup, options: OneCycleOptions] | [options: OneCycleOptions & { maxLr: PerGroup }]
  ) {
    super(WHO, optimizer, ruleOf(optimizer, named(WHO, args, ["maxLr"], OPTIONS)));
  }

  /** Goes on from `state`, and sets the optimizer's rates and momenta to what they were then. */
  override loadStateDict(state: SchedulerState): void {
    super.loadStateDict(state);
    for (const [i, lr] of this.getLastLr().entries()) this.rule(this.lastEpoch, lr, lr, i);
  }
}
