// Metrics of predictions that are numbers and not classes, as scikit-learn defines them.

import { checkChoice, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape, range, sameShape } from "../core/shape.js";
import { checkTensor } from "../io/tensors.js";
import type { Tensor } from "../tensor.js";

/** The columns of `[n]` or `[n, k]`. */
function columnsOf(who: string, name: string, table: Tensor): Float64Array[] {
  const [rows, width = 1] = table.shape;
  const data = table.dataSync();
  return range(width).map((column) =>
    new Float64Array(rows).map((_, row) => {
      const element = Number(data[row * width + column]);
      return Number.isFinite(element)
        ? element
        : fail("ARGUMENT", `${who}: the ${name} of sample ${row} hold ${element}`);
    }),
  );
}

function meanOf(numbers: Iterable<number> & { length: number }): number {
  let total = 0;
  for (const each of numbers) total += each;
  return total / numbers.length;
}

/** The chance that a positive sample outscores a negative one, where a tie counts half. */
function areaUnderCurve(positives: Float64Array, negatives: Float64Array): number {
  negatives.sort();
  let [below, notAbove, wins] = [0, 0, 0];
  for (const score of positives.sort()) {
    while (below < negatives.length && negatives[below] < score) below++;
    while (notAbove < negatives.length && negatives[notAbove] <= score) notAbove++;
    wins += (below + notAbove) / 2;
  }
  return wins / (positives.length * negatives.length);
}

/** Wide enough for probabilities that were rounded to 16 bits. */
const PROBABILITY_TOLERANCE = 0.02;

/**
 * The area under the ROC curve, for scores `[n]` of class 1, or for probabilities `[n, classes]`. Those set each class
 * against the rest, and `average` is "macro", the default, or "weighted" by the labels.
 */
export function rocAuc(scores: Tensor, labels: Tensor, options?: { average?: "macro" | "weighted" }): number {
  const who = "rocAuc";
  const { average = "macro" } = checkOptions(who, options, ["average"]);
  checkChoice(who, "average", average, ["macro", "weighted"]);
  const [given, { shape }] = [checkTensor(who, "scores", scores).shape, checkTensor(who, "labels", labels)];
  if (shape.length !== 1 || given.length > 2 || given[0] !== shape[0] || given[1] === 0) {
    const shapes = `${formatShape(given)} and ${formatShape(shape)}`;
    fail("SHAPE", `${who}: expected scores of [n] or [n, classes] and labels of [n], not ${shapes}`);
  }
  const [columns, [classes]] = [columnsOf(who, "scores", scores), columnsOf(who, "labels", labels)];
  const count = Math.max(columns.length, 2);
  for (const [row, label] of classes.entries()) {
    if (!Number.isInteger(label) || label < 0 || label >= count) {
      fail("INDEX", `${who}: the label ${label} is not a class from 0 to ${count - 1}`);
    }
    // One column of logits does not order the samples as that class's probabilities do.
    const total = columns.length > 1 ? columns.reduce((sum, column) => sum + column[row], 0) : 1;
    if (Math.abs(total - 1) > PROBABILITY_TOLERANCE) {
      fail("ARGUMENT", `${who}: the scores of sample ${row} add up to ${total}, not 1; pass logits.softmax(1)`);
    }
  }
  const parts = columns.map((column, i) => {
    const own = columns.length > 1 ? i : 1;
    const [positives, negatives] = [true, false].map((is) => column.filter((_, row) => (classes[row] === own) === is));
    if (positives.length === 0 || negatives.length === 0) {
      fail("ARGUMENT", `${who}: it is not defined when ${positives.length ? "every" : "no"} label is ${own}`);
    }
    return { area: areaUnderCurve(positives, negatives), weight: average === "macro" ? 1 : positives.length };
  });
  return meanOf(parts.map(({ area, weight }) => area * weight)) / meanOf(parts.map(({ weight }) => weight));
}

/**
 * The share of the targets' variance that the predictions explain, for two tensors of `[n]`, or the mean of that over the
 * columns of `[n, k]`. Constant targets give 1 if they are met exactly, and otherwise 0.
 */
export function r2Score(predictions: Tensor, targets: Tensor): number {
  const who = "r2Score";
  const [given, { shape }] = [checkTensor(who, "predictions", predictions).shape, checkTensor(who, "targets", targets)];
  if (!sameShape(given, shape) || shape.length > 2 || !(shape[0] >= 2) || shape[1] === 0) {
    const shapes = `${formatShape(given)} and ${formatShape(shape)}`;
    fail("SHAPE", `${who}: expected both of [n] or both of [n, k], with n at least 2, not ${shapes}`);
  }
  const predicted = columnsOf(who, "predictions", predictions);
  const scores = columnsOf(who, "targets", targets).map((actual, column) => {
    const error = meanOf(actual.map((target, row) => (target - predicted[column][row]) ** 2));
    if (actual.every((target) => target === actual[0])) return Number(error === 0);
    const center = meanOf(actual);
    return 1 - error / meanOf(actual.map((target) => (target - center) ** 2));
  });
  return meanOf(scores);
}
