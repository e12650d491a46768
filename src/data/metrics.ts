// Scores for classifiers, as scikit-learn defines them. `predictions` are classes, `[n]`, or scores, `[n, classes]`.

import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape, range } from "../core/shape.js";
import { checkTensor } from "../io/tensors.js";
import { tensor } from "../tensor/create.js";
import type { Tensor } from "../tensor.js";

export interface ClassOptions {
  /** How many classes there are. By default, the scores' width, or one more than the greatest class seen. */
  numClasses?: number;
}

export interface AverageOptions extends ClassOptions {
  /**
   * "macro", the default, is the mean over the classes that occur, and "weighted" weighs those by their labels.
   * "micro" pools all samples, "binary" is class 1 alone, and "none" gives each class's own.
   */
  average?: "macro" | "weighted" | "micro" | "binary" | "none";
}

/** The share of samples whose predicted class is the label. */
export function accuracy(predictions: Tensor, labels: Tensor): number {
  const { predicted, actual } = classesOf("accuracy", predictions, labels, undefined);
  return actual.filter((label, i) => label === predicted[i]).length / actual.length;
}

/** The share of samples whose label is among the `k` best scores. Of equal scores, the lower class is the better. */
export function topKAccuracy(scores: Tensor, labels: Tensor, k = 5): number {
  const who = "topKAccuracy";
  checkInteger(who, "k", k, 1);
  const { actual, count } = classesOf(who, scores, labels, undefined);
  if (scores.shape.length !== 2) fail("SHAPE", `${who}: scores must be [n, classes], not ${formatShape(scores.shape)}`);
  const data = scores.dataSync();
  const isHit = (label: number, row: number): boolean => {
    const own = data[row * count + label];
    let better = 0;
    for (let other = 0; other < count; other++) {
      const score = data[row * count + other];
      if (score > own || (score === own && other < label)) better++;
    }
    return better < k;
  };
  return actual.filter(isHit).length / actual.length;
}

/** int64 `[classes, classes]`: a row for each label and a column for each prediction. Add those of batches together. */
export function confusionMatrix(predictions: Tensor, labels: Tensor, options?: ClassOptions): Tensor {
  const who = "confusionMatrix";
  const { predicted, actual, count } = classesOf(
    who,
    predictions,
    labels,
    checkOptions(who, options, ["numClasses"]).numClasses,
  );
  if (count > MAX_MATRIX_CLASSES) fail("LIMIT", `${who}: ${count} classes are past the limit of ${MAX_MATRIX_CLASSES}`);
  const cells = new BigInt64Array(count * count);
  for (let i = 0; i < actual.length; i++) cells[actual[i] * count + predicted[i]]++;
  return tensor(cells, { shape: [count, count], device: labels.device });
}

/** Of the samples predicted to be a class, the share that are. It is 0 for a class that is never predicted. */
export function precision(predictions: Tensor, labels: Tensor, options: AverageOptions & { average: "none" }): number[];
export function precision(predictions: Tensor, labels: Tensor, options?: AverageOptions): number;
export function precision(predictions: Tensor, labels: Tensor, options?: AverageOptions): number | number[] {
  return averagedShare("precision", (predicted) => predicted, predictions, labels, options);
}

/** Of the samples of a class, the share that are predicted to be. It is 0 for a class that has none. */
export function recall(predictions: Tensor, labels: Tensor, options: AverageOptions & { average: "none" }): number[];
export function recall(predictions: Tensor, labels: Tensor, options?: AverageOptions): number;
export function recall(predictions: Tensor, labels: Tensor, options?: AverageOptions): number | number[] {
  return averagedShare("recall", (_, actual) => actual, predictions, labels, options);
}

/** The harmonic mean of a class's precision and recall. It is 0 for a class that never occurs. */
export function f1Score(predictions: Tensor, labels: Tensor, options: AverageOptions & { average: "none" }): number[];
export function f1Score(predictions: Tensor, labels: Tensor, options?: AverageOptions): number;
export function f1Score(predictions: Tensor, labels: Tensor, options?: AverageOptions): number | number[] {
  return averagedShare("f1Score", (predicted, actual) => (predicted + actual) / 2, predictions, labels, options);
}

const MAX_CLASSES = 2 ** 24;
const MAX_MATRIX_CLASSES = 2 ** 14;

/** Each class's hits are divided by what `divisor` makes of its counts. */
function averagedShare(
  who: string,
  divisor: (predicted: number, actual: number) => number,
  predictions: Tensor,
  labels: Tensor,
  options?: AverageOptions,
): number | number[] {
  const { average = "macro", numClasses } = checkOptions(who, options, ["average", "numClasses"]);
  checkChoice(who, "average", average, ["macro", "weighted", "micro", "binary", "none"]);
  const { predicted, actual, count } = classesOf(who, predictions, labels, numClasses);
  if (count > MAX_CLASSES) fail("LIMIT", `${who}: ${count} classes are past the limit of 2^24`);
  const tally = (classes: readonly number[]): Uint32Array => {
    const counts = new Uint32Array(count);
    for (const each of classes) counts[each]++;
    return counts;
  };
  const correct = actual.filter((label, i) => label === predicted[i]);
  const [hits, totals] = [tally(correct), { predicted: tally(predicted), actual: tally(actual) }];
  const shares = range(count).map((each) => hits[each] / (divisor(totals.predicted[each], totals.actual[each]) || 1));

  if (average === "none") return shares;
  if (average === "micro") return correct.length / actual.length;
  if (average === "binary")
    return count <= 2 ? (shares[1] ?? 0) : fail("ARGUMENT", `${who}: "binary" needs 2 classes, not ${count}`);
  const weights = totals.actual.map((size, each) =>
    average === "weighted" ? size : Math.sign(size + totals.predicted[each]),
  );
  return shares.reduce((sum, share, each) => sum + share * weights[each], 0) / weights.reduce((a, b) => a + b);
}

function classesOf(who: string, predictions: Tensor, labels: Tensor, numClasses: number | undefined) {
  const [rows, width] = checkTensor(who, "predictions", predictions).shape;
  const { shape } = checkTensor(who, "labels", labels);
  if (shape.length !== 1 || shape[0] !== rows || rows === 0 || predictions.shape.length > 2 || width < 2) {
    const given = `${formatShape(predictions.shape)} and ${formatShape(shape)}`;
    fail("SHAPE", `${who}: expected predictions of [n] or [n, 2 or more classes] and labels of [n], not ${given}`);
  }
  const stated = numClasses === undefined ? width : checkInteger(who, "numClasses", numClasses, width ?? 1);
  const indicesIn = (name: string, classes: Tensor): number[] =>
    Array.from<number | bigint, number>(classes.dataSync(), (element) => {
      const index = Number(element);
      if (Number.isInteger(index) && index >= 0 && index < (stated ?? Infinity)) return index;
      return fail("INDEX", `${who}: the ${name} ${element} is not a class${stated ? ` from 0 to ${stated - 1}` : ""}`);
    });
  const actual = indicesIn("label", labels);
  const predicted = width === undefined ? indicesIn("prediction", predictions) : bestClasses(who, predictions);
  return {
    predicted,
    actual,
    count: stated ?? 1 + actual.reduce((most, label, i) => Math.max(most, label, predicted[i]), 0),
  };
}

function bestClasses(who: string, scores: Tensor): number[] {
  const [rows, width] = scores.shape;
  const data = scores.dataSync();
  return range(rows).map((row) => {
    let best = 0;
    for (let each = 0; each < width; each++) {
      const score = data[row * width + each];
      if (Number.isNaN(score)) fail("ARGUMENT", `${who}: the scores of sample ${row} hold NaN`);
      if (score > data[row * width + best]) best = each;
    }
    return best;
  });
}
