// Support vector machines, as libsvm defines them.

import { apply } from "../../core/apply.js";
import { fail } from "../../core/errors.js";
import type { NumberArray } from "../../core/host-array.js";
import type { Op } from "../../core/op.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { sigmoid } from "../../ops/activation.js";
import { add, clamp, mul, neg, square, sub } from "../../ops/arithmetic.js";
import { gt, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { indexSelect } from "../../ops/indexing.js";
import { cat, split } from "../../ops/join.js";
import { linear } from "../../ops/matmul.js";
import { argmax, sum } from "../../ops/reduce.js";
import { exp, pow, tanh } from "../../ops/unary.js";
import { reshape } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { checkLength } from "../operators/arguments.js";
import { linearScores } from "./linear.js";
import { listOf, pickerOf, weightsOf } from "./lists.js";
import { bothClasses, rowsOf, transformed, transformOf } from "./scores.js";

/** Past this, gamma × |vector|² would leave an RBF kernel an error over 1e-5 in float32. */
const MOST_NARROW_EXPONENT = 100;

/** A function from rows to their kernel with each of `count` support vectors. */
function kernelOf(node: OnnxNode, count: number): (x: Value) => Value {
  const { attributes, opType } = node;
  const type = attributes.choice("kernel_type", ["LINEAR", "POLY", "RBF", "SIGMOID"]);
  const [gamma = 0, offset = 0, degree = 0] = attributes.floats("kernel_params", []);
  const elements = attributes.floats("support_vectors");
  const features = elements.length / count;
  if (!Number.isInteger(features)) fail("FORMAT", `${opType}: support_vectors does not hold ${count} vectors`);
  const rows = (x: Value): Value => cast(rowsOf(opType, x, features), "float32");
  if (type === "RBF") {
    const radial = radialKernelOf(node, elements, [count, features], gamma);
    return (x) => radial(rows(x));
  }
  const vectors = weightsOf(node, "support_vectors", elements, [count, features]);
  return (x) => {
    const products = linear(rows(x), vectors);
    if (type === "LINEAR") return products;
    const scaled = add(mul(products, gamma), offset);
    return type === "POLY" ? pow(scaled, degree) : tanh(scaled);
  };
}

/** Distances come from one matrix product. It cancels large terms, so both sides are first moved to the vectors' mean. */
function radialKernelOf(
  node: OnnxNode,
  elements: readonly number[],
  [count, features]: readonly number[],
  gamma: number,
): (rows: Value) => Value {
  const sums = new Float64Array(features);
  for (const [i, element] of elements.entries()) sums[i % features] += element;
  const mean = Float32Array.from(sums, (total) => total / count);
  const centred = elements.map((element, i) => element - mean[i % features]);
  const exponents = new Float64Array(count);
  for (const [i, element] of centred.entries()) exponents[Math.floor(i / features)] -= gamma * element ** 2;

  const dtype = exponents.some((exponent) => -exponent > MOST_NARROW_EXPONENT) ? "float64" : "float32";
  const centre = weightsOf(node, "the mean", mean, undefined, dtype);
  const doubled = centred.map((element) => 2 * gamma * element);
  const weight = weightsOf(node, "support_vectors", doubled, [count, features], dtype);
  const bias = weightsOf(node, "the norms", exponents, undefined, dtype);
  return (rows) => {
    const x = sub(cast(rows, dtype), centre);
    return exp(cast(sub(linear(x, weight, bias), mul(sum(square(x), 1, true), gamma)), "float32"));
  };
}

/** Each class with each later one, in the order of their decisions. */
function pairsOf(classes: number): [first: number, second: number][] {
  return range(classes).flatMap((i) => range(classes - i - 1).map((step): [number, number] => [i, i + 1 + step]));
}

/**
 * The classes' probabilities from those of each pair's first class, by the second method of Wu, Lin and Weng (2004). It
 * stops where libsvm does, at a tolerance that shows in the third digit.
 */
const couplePairsOp: Op<readonly [Value], { readonly classes: number }> = {
  name: "couplePairs",
  infer: ([{ dtype, shape }], { classes }) => ({ dtype, shape: [shape[0], classes] }),
  host([{ data, shape }], [result], { classes }) {
    const pairs = pairsOf(classes);
    const form = range(classes).map(() => new Float64Array(classes));
    const p = new Float64Array(classes);
    const dot = (row: Float64Array): number => row.reduce((total, element, i) => total + element * p[i], 0);
    for (let row = 0; row < shape[0]; row++) {
      for (const each of form) each.fill(0);
      pairs.forEach(([i, j], pair) => {
        const wins = Number(data[row * pairs.length + pair]);
        form[i][i] += (1 - wins) ** 2;
        form[j][j] += wins ** 2;
        form[i][j] = form[j][i] = -wins * (1 - wins);
      });
      p.fill(1 / classes);
      for (let sweep = 0; sweep < 100; sweep++) {
        const slopes = Float64Array.from(form, dot);
        let level = dot(slopes);
        if (slopes.every((slope) => Math.abs(slope - level) < 0.005 / classes)) break;
        form.forEach((line, i) => {
          const step = (level - slopes[i]) / line[i];
          p[i] += step;
          for (let j = 0; j < classes; j++) {
            slopes[j] = (slopes[j] + step * line[j]) / (1 + step);
            p[j] /= 1 + step;
          }
          level = dot(slopes);
        });
      }
      (result.data as NumberArray).set(p, row * classes);
    }
  },
};

/** A function from rows to the decision of each pair of classes, which is positive for the first. */
function decisionsOf(node: OnnxNode, counts: readonly number[]): (x: Value) => Value {
  const { attributes, opType } = node;
  const total = counts.reduce((a, b) => a + b);
  const [kernel, rivals, pairs] = [kernelOf(node, total), counts.length - 1, pairsOf(counts.length)];
  const coefficients = attributes.floats("coefficients");
  checkLength(opType, "coefficients", coefficients, rivals * total);
  let start = 0;
  const blocks = counts.map((count) => {
    const block = range(rivals).flatMap((row) => coefficients.slice(row * total + start, row * total + start + count));
    start += count;
    return weightsOf(node, "coefficients", block, [rivals, count]);
  });
  const places = (place: (pair: number[]) => number): Value =>
    weightsOf(node, "pairs", pairs.map(place), undefined, "int32");
  const [firsts, seconds] = [places(([i, j]) => i * rivals + j - 1), places(([i, j]) => j * rivals + i)];
  const rho = weightsOf(node, "rho", attributes.floats("rho"), [pairs.length]);
  return (x) => {
    // Each class's vectors have their say against each of its rivals.
    const says = cat(
      split(kernel(x), counts, 1).map((part, i) => linear(part, blocks[i])),
      1,
    );
    return add(add(indexSelect(says, 1, firsts), indexSelect(says, 1, seconds)), rho);
  };
}

const classifier = operator(1, (node) => {
  const { attributes, opType } = node;
  const labels = listOf(node, "classlabels_strings", "classlabels_ints");
  const [classes, labelsAt, transform] = [labels.cells.length, pickerOf(node, labels), transformOf(attributes)];
  const counts = attributes.ints("vectors_per_class", []);
  const [slopes, offsets] = [attributes.floats("prob_a", []), attributes.floats("prob_b", [])];
  if (!counts.some(Boolean)) {
    attributes.ignore("kernel_type", "kernel_params", "support_vectors");
    const scoresOf = linearScores(node, classes, Array(classes).fill(attributes.floats("rho")[0]));
    return ([x]) => {
      const scores = scoresOf(x);
      return [labelsAt(argmax(scores, 1)), transformed(scores, transform)];
    };
  }

  checkLength(opType, "vectors_per_class", counts, classes);
  const [decide, pairs] = [decisionsOf(node, counts), pairsOf(classes)];
  // For each class, where its wins stand among those of the pairs' first classes and then of their second.
  const winsByClass = range(classes).map((): number[] => []);
  for (const [at, pair] of pairs.entries())
    for (const side of [0, 1]) winsByClass[pair[side]].push(side * pairs.length + at);
  const wins = weightsOf(node, "pairs", winsByClass.flat(), undefined, "int32");
  const platt =
    slopes.length > 0 && [slopes, offsets].map((each) => weightsOf(node, "prob_a or prob_b", each, [pairs.length]));
  return ([x]) => {
    const decisions = decide(x);
    const won = cast(gt(decisions, 0), "float32");
    const votes = indexSelect(cat([won, sub(1, won)], 1), 1, wins);
    const label = labelsAt(argmax(sum(reshape(votes, [votes.shape[0], classes, classes - 1]), 2), 1));
    if (!platt)
      return [label, classes === 2 ? bothClasses(decisions, false, transform) : transformed(decisions, transform)];
    const chances = clamp(sigmoid(neg(add(mul(decisions, platt[0]), platt[1]))), 1e-7, 1 - 1e-7);
    return [label, transformed(apply(couplePairsOp, [chances], { classes }), transform)];
  };
});

const regressor = operator(1, (node) => {
  const { attributes } = node;
  const [count, rho] = [attributes.int("n_supports", 0), attributes.floats("rho").slice(0, 1)];
  const [isOneClass, transform] = [attributes.flag("one_class"), transformOf(attributes)];
  if (count === 0) attributes.ignore("kernel_type", "kernel_params", "support_vectors");
  const [kernel, scoresOf] = [count > 0 ? kernelOf(node, count) : undefined, linearScores(node, 1, rho)];
  return ([x]) => {
    const scores = scoresOf(kernel ? kernel(x) : x);
    return isOneClass ? cast(where(gt(scores, 0), 1, -1), "float32") : transformed(scores, transform);
  };
});

export const SVM: OperatorTable = { SVMClassifier: classifier, SVMRegressor: regressor };
