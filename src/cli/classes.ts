// From scores and a file of labels to the best classes.

import { isPlainObject } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { range } from "../core/shape.js";
import { withSource } from "../io/source.js";
import { readText } from "../io/text.js";
import type { Tensor } from "../tensor.js";

export interface RankedClass {
  readonly index: number;
  readonly label: string;
  readonly probability: number;
}

/** One name a line, a JSON array, a JSON object by index, or a Hugging Face config.json with `id2label`. */
export function readLabels(path: string): Promise<string[]> {
  return withSource("labels", path, {}, async (file) => {
    const text = (await readText(file)).trim();
    if (text === "") fail("FORMAT", `${file.label}: is empty`);
    const isJson = /\.json$/i.test(path) || /^(\{|\[\s*["[])/.test(text);
    if (!isJson) return text.split("\n").flatMap((line) => line.trim() || []);
    let json: Record<string, unknown>;
    try {
      json = JSON.parse(text);
    } catch (error) {
      return fail("FORMAT", `${file.label}: is not valid JSON: ${(error as Error).message}`, error);
    }
    if (typeof json !== "object" || json === null) fail("FORMAT", `${file.label}: holds no list of names`);
    const byIndex = isPlainObject(json.id2label) ? json.id2label : json;
    return range(Object.keys(byIndex).length).map((index) => {
      // Keras's index gives each class as [id, name].
      const name = [byIndex[index]].flat().at(-1);
      return typeof name === "string" ? name : fail("FORMAT", `${file.label}: has no name for class ${index}`);
    });
  });
}

/** The best classes of each sample. Scores that are not probabilities already go through softmax. */
export function rankClasses(scores: Tensor, labels: readonly string[], count: number): RankedClass[][] {
  const rows = scores.to("float32").reshape([-1, labels.length]);
  const data = rows.dataSync() as Float32Array;
  const sums = rows.sum(1).dataSync() as Float32Array;
  const areProbabilities = data.every((score) => score >= 0) && sums.every((sum) => Math.abs(sum - 1) < 1e-2);
  const { values, indices } = (areProbabilities ? rows : rows.softmax(1)).topk(Math.min(count, labels.length), 1);
  const probabilities = values.toArray() as number[][];
  return (indices.toArray() as number[][]).map((best, row) =>
    best.map((index, rank) => ({ index, label: labels[index], probability: probabilities[row][rank] })),
  );
}
