// Batches of sequences that differ in length.

import { checkValue } from "../core/apply.js";
import { checkChoice, checkNumber, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { type CtcSettings, ctcLoss as lossOfPaths } from "../ops/ctc.js";
import { padConstant, stack } from "../ops/join.js";
import { call, type Tensor } from "../tensor.js";
import { Module } from "./module.js";
import { checkFlag } from "./state.js";

/** Stacks sequences [L, ...] as [T, N, ...], or with `batchFirst` as [N, T, ...], padded to the longest with `paddingValue` (0). */
export function padSequence(
  sequences: readonly Tensor[],
  options?: { batchFirst?: boolean; paddingValue?: number; paddingSide?: "right" | "left" },
): Tensor {
  const who = "padSequence";
  const known = ["batchFirst", "paddingValue", "paddingSide"] as const;
  const { batchFirst = false, paddingValue = 0, paddingSide = "right" } = checkOptions(who, options, known);
  checkFlag(who, "batchFirst", batchFirst);
  checkChoice(who, "paddingSide", paddingSide, ["right", "left"]);
  if (!Number.isNaN(paddingValue)) checkNumber(who, "paddingValue", paddingValue);
  if (!Array.isArray(sequences) || sequences.length === 0) {
    fail("ARGUMENT", `${who}: expected an array of one or more tensors, not ${describe(sequences)}`);
  }
  const pad = (items: readonly Value[]): Value => {
    const [first] = items;
    const odd = items.find((x) => checkValue(who, x).rank === 0 || !sameShape(x.shape.slice(1), first.shape.slice(1)));
    if (odd) {
      const shapes = `${formatShape(first.shape)} and ${formatShape(odd.shape)}`;
      fail("SHAPE", `${who}: the sequences must be [L, ...], and differ only in L, not ${shapes}`);
    }
    const longest = items.reduce((most, x) => Math.max(most, x.shape[0]), 0);
    const none = first.shape.map(() => 0);
    const padded = items.map((x) => {
      const some = none.with(0, longest - x.shape[0]);
      return paddingSide === "left"
        ? padConstant(x, some, none, paddingValue)
        : padConstant(x, none, some, paddingValue);
    });
    return stack(padded, batchFirst ? 0 : 1);
  };
  return call(who, pad, sequences);
}

/** One for each item of the batch. */
type Lengths = Tensor | number | readonly number[];

const CTC_OPTIONS = ["blank", "reduction", "zeroInfinity"] as const;

/**
 * The loss of labels that are not aligned with the frames, for log probabilities [T, N, C] and padded targets [N, S], or
 * all the targets in one vector. N may be left out. The mean first divides each loss by its target's length.
 */
export function ctcLoss(
  logProbs: Tensor,
  targets: Tensor,
  inputLengths: Lengths,
  targetLengths: Lengths,
  options?: CtcSettings,
): Tensor {
  const settings = checkOptions("ctcLoss", options, CTC_OPTIONS);
  return call("ctcLoss", lossOfPaths, logProbs, targets, inputLengths, targetLengths, settings);
}

/** {@link ctcLoss} as a module. */
export class CTCLoss extends Module {
  readonly #settings: CtcSettings;

  constructor(options?: CtcSettings) {
    super();
    this.#settings = { ...checkOptions("CTCLoss", options, CTC_OPTIONS) };
    this.built(options);
  }

  override forward(logProbs: Tensor, targets: Tensor, inputLengths: Lengths, targetLengths: Lengths): Tensor {
    return ctcLoss(logProbs, targets, inputLengths, targetLengths, this.#settings);
  }
}
