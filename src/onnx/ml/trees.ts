// Tree ensembles: TreeEnsemble, and the classifier and the regressor that came before it.

import { apply } from "../../core/apply.js";
import { describe, fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, mul } from "../../ops/arithmetic.js";
import { eq, gt, where } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { forestOp } from "../../ops/forest.js";
import { argmax } from "../../ops/reduce.js";
import { toNumbers } from "../../ops/transfer.js";
import { squeeze } from "../../ops/view.js";
import { type OnnxNode, type OperatorTable, operator } from "../operator.js";
import { COMPARISONS, forestTables, type TreeNode, type TreeVote } from "./forest-tables.js";
import { listOf, numbersOf, pickerOf, weightsOf } from "./lists.js";
import { bothClasses, rowsOf, TRANSFORMS, transformed, transformOf } from "./scores.js";

/** In the order of their numbers in TreeEnsemble. */
const AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"] as const;

/** A column's code is twice its feature's index, in an int32. */
const MOST_FEATURES = 2 ** 30;

/** A row's scores lie in each thread's scratch. */
const MOST_TARGETS = 2 ** 20;

interface Ensemble {
  readonly nodes: readonly TreeNode[];
  readonly roots: readonly number[];
  nameOf(index: number): string;
}

/** A function from rows to scores, which are float64 only if the rows are. */
function scorerOf(
  node: OnnxNode,
  { nodes, roots, nameOf }: Ensemble,
  targets: number,
  aggregate: (typeof AGGREGATES)[number],
  bases: readonly number[] = [],
): (x: Value) => Value {
  const { opType } = node;
  if (targets < 1 || targets > MOST_TARGETS)
    fail("LIMIT", `${opType}: has ${targets} targets, not 1 to ${MOST_TARGETS}`);
  const takesMaximum = aggregate === "MIN" || aggregate === "MAX";
  // The least vote is the greatest of their negatives.
  const factor = aggregate === "AVERAGE" ? 1 / roots.length : aggregate === "MIN" ? -1 : 1;
  let features = 1;
  const scaled = nodes.map((each, index): TreeNode => {
    const check = (name: string, value: number, limit: number): number =>
      value >= 0 && value < limit ? value : fail("FORMAT", `${opType}: ${nameOf(index)} has the ${name} ${value}`);
    if ("votes" in each) {
      return { votes: each.votes.map(([target, weight]) => [check("target", target, targets), weight * factor]) };
    }
    features = Math.max(features, check("feature", each.feature, MOST_FEATURES) + 1);
    return each;
  });
  const { trees, ...tables } = forestTables(opType, scaled, roots, takesMaximum ? -Infinity : 0, nameOf);
  const [columns, records] = [tables.columns, tables.records].map((table) =>
    weightsOf(node, "trees", table, undefined, "int32"),
  );
  const base = bases.length > 0 && weightsOf(node, "base_values", bases, [targets]);
  return (x) => {
    const rows = cast(rowsOf(opType, x), x.dtype === "float64" ? "float64" : "float32");
    const totals = apply(forestOp, [rows, columns, records], { trees, targets, features, takesMaximum });
    const scores = takesMaximum ? where(eq(totals, -Infinity), 0, mul(totals, factor)) : totals;
    return base ? add(scores, base) : scores;
  };
}

function checkParallel(who: string, prefix: string, first: readonly unknown[], ...lists: (readonly unknown[])[]): void {
  if (lists.every(({ length }) => length === first.length)) return;
  fail(
    "FORMAT",
    `${who}: the ${prefix}_ attributes differ in length: ${[first, ...lists].map(({ length }) => length).join(", ")}`,
  );
}

/** The older operators name a node by its tree and its id. `targetOf` renumbers the votes. */
function numberedEnsemble(node: OnnxNode, prefix: "class" | "target", targetOf = (id: number) => id): Ensemble {
  const { attributes, opType } = node;
  attributes.ignore("nodes_hitrates", "nodes_hitrates_as_tensor");
  const lists = (start: string, ...ends: string[]) => ends.map((end) => attributes.ints(`${start}_${end}ids`));
  const [trees, ids, features, trues, falses] = lists("nodes", "tree", "node", "feature", "truenode", "falsenode");
  const [modes, thresholds] = [attributes.strings("nodes_modes"), numbersOf(node, "nodes_values")];
  const missing = attributes.ints("nodes_missing_value_tracks_true", []);
  checkParallel(
    opType,
    "nodes",
    trees,
    ids,
    features,
    trues,
    falses,
    modes,
    thresholds,
    missing.length > 0 ? missing : ids,
  );
  const [voteTrees, voteNodes, targets] = lists(prefix, "tree", "node", "");
  const weights = numbersOf(node, `${prefix}_weights`);
  checkParallel(opType, prefix, voteTrees, voteNodes, targets, weights);

  const nameOf = (index: number): string => `node ${ids[index]} of tree ${trees[index]}`;
  const byTree = new Map<number, Map<number, number>>();
  trees.forEach((tree, index) => {
    const byId = byTree.get(tree) ?? new Map<number, number>();
    if (byId.has(ids[index])) fail("FORMAT", `${opType}: ${nameOf(index)} is given twice`);
    byTree.set(tree, byId.set(ids[index], index));
  });
  const indexOf = (tree: number, id: number, role: string): number =>
    byTree.get(tree)?.get(id) ?? fail("FORMAT", `${opType}: tree ${tree} has no node ${id}, which is ${role}`);

  const votes = ids.map((): TreeVote[] => []);
  for (const [i, tree] of voteTrees.entries()) {
    votes[indexOf(tree, voteNodes[i], "given a weight")].push([targetOf(targets[i]), weights[i]]);
  }
  const isChild = new Uint8Array(ids.length);
  const nodes = modes.map((mode, index): TreeNode => {
    if (mode === "LEAF") return { votes: votes[index] };
    const comparison =
      COMPARISONS.find((each) => each !== "MEMBER" && mode === `BRANCH_${each}`) ??
      fail("FORMAT", `${opType}: ${nameOf(index)} has the mode ${describe(mode)}`);
    const [yes, no] = [trues, falses].map((side) =>
      indexOf(trees[index], side[index], `a child of node ${ids[index]}`),
    );
    isChild[yes] = isChild[no] = 1;
    const missingIsTrue = Boolean(missing[index]);
    return { feature: features[index], comparison, values: [thresholds[index]], missingIsTrue, children: [yes, no] };
  });
  // A tree with no root has a cycle, which the tables refuse.
  const roots = [...byTree.values()].flatMap((byId) => [...byId.values()].find((index) => !isChild[index]) ?? []);
  return { nodes, roots, nameOf };
}

/** TreeEnsemble lists its branches and its leaves apart. Here the leaves come after the branches. */
function indexedEnsemble(node: OnnxNode): Ensemble {
  const { attributes, load, opType } = node;
  attributes.ignore("nodes_hitrates");
  const numbers = (name: string): number[] => toNumbers(opType, load(attributes.tensor(name)));
  const [modes, splits, weights] = ["nodes_modes", "nodes_splits", "leaf_weights"].map(numbers);
  const [features, trues, trueLeaves, falses, falseLeaves] = [
    "featureids",
    "truenodeids",
    "trueleafs",
    "falsenodeids",
    "falseleafs",
  ].map((name) => attributes.ints(`nodes_${name}`));
  const [missing, targets] = [
    attributes.ints("nodes_missing_value_tracks_true", []),
    attributes.ints("leaf_targetids"),
  ];
  checkParallel(
    opType,
    "nodes",
    modes,
    splits,
    features,
    trues,
    trueLeaves,
    falses,
    falseLeaves,
    missing.length > 0 ? missing : modes,
  );
  checkParallel(opType, "leaf", targets, weights);

  const members = attributes.has("membership_values") ? numbers("membership_values") : [];
  let membersRead = 0;
  const nextSet = (): number[] => {
    const start = membersRead;
    while (membersRead < members.length && !Number.isNaN(members[membersRead])) membersRead++;
    if (start >= members.length) fail("FORMAT", `${opType}: membership_values has too few sets`);
    return members.slice(start, membersRead++);
  };
  const nameOf = (index: number): string => (index < modes.length ? `node ${index}` : `leaf ${index - modes.length}`);
  const indexOf = (id: number, isLeaf: number, role: string): number => {
    if (id >= 0 && id < (isLeaf ? targets : modes).length) return isLeaf ? modes.length + id : id;
    return fail("FORMAT", `${opType}: there is no ${isLeaf ? "leaf" : "node"} ${id}, which is ${role}`);
  };
  const branches = modes.map((mode, i): TreeNode => {
    const comparison = COMPARISONS[mode] ?? fail("FORMAT", `${opType}: node ${i} has the mode ${mode}`);
    const role = `a child of node ${i}`;
    return {
      feature: features[i],
      comparison,
      values: comparison === "MEMBER" ? nextSet() : [splits[i]],
      missingIsTrue: Boolean(missing[i]),
      children: [indexOf(trues[i], trueLeaves[i], role), indexOf(falses[i], falseLeaves[i], role)],
    };
  });
  const leaves = targets.map((target, i): TreeNode => ({ votes: [[target, weights[i]]] }));
  return {
    nodes: [...branches, ...leaves],
    roots: attributes.ints("tree_roots").map((id) => indexOf(id, 0, "a root")),
    nameOf,
  };
}

function numbered<Choice>(
  { attributes, opType }: OnnxNode,
  name: string,
  choices: readonly Choice[],
  usual: number,
): Choice {
  const number = attributes.int(name, usual);
  return (
    choices[number] ?? fail("FORMAT", `${opType}: ${name} is ${number}, not one of ${range(choices.length).join(", ")}`)
  );
}

export const TREES: OperatorTable = {
  TreeEnsemble: operator(1, (node) => {
    const aggregate = numbered(node, "aggregate_function", AGGREGATES, 1);
    const scoresOf = scorerOf(node, indexedEnsemble(node), node.attributes.int("n_targets"), aggregate);
    const transform = numbered(node, "post_transform", TRANSFORMS, 0);
    return ([x]) => cast(transformed(scoresOf(x), transform), x.dtype);
  }),
  TreeEnsembleRegressor: operator(1, (node) => {
    const { attributes } = node;
    const aggregate = attributes.choice("aggregate_function", ["SUM", "AVERAGE", "MIN", "MAX"]);
    const [targets, bases] = [attributes.int("n_targets", 1), numbersOf(node, "base_values")];
    const scoresOf = scorerOf(node, numberedEnsemble(node, "target"), targets, aggregate, bases);
    const transform = transformOf(attributes);
    return ([x]) => cast(transformed(scoresOf(x), transform), "float32");
  }),
  TreeEnsembleClassifier: operator(1, (node) => {
    const { attributes } = node;
    const labels = listOf(node, "classlabels_strings", "classlabels_int64s");
    const [labelsAt, transform, bases] = [
      pickerOf(node, labels),
      transformOf(attributes),
      numbersOf(node, "base_values"),
    ];
    const [voted, ...others] = new Set(attributes.ints("class_ids"));
    if (labels.cells.length !== 2 || others.length > 0) {
      const scoresOf = scorerOf(node, numberedEnsemble(node, "class"), labels.cells.length, "SUM", bases);
      return ([x]) => {
        const scores = cast(scoresOf(x), "float32");
        return [labelsAt(argmax(scores, 1)), transformed(scores, transform)];
      };
    }

    // Converters give two classes one score, the second's: a probability for a forest, and a margin for boosted trees.
    const base = bases.length === 2 ? bases.slice(voted, voted + 1) : bases;
    const scoreOf = scorerOf(
      node,
      numberedEnsemble(node, "class", () => 0),
      1,
      "SUM",
      base,
    );
    const isProbability = transform !== "LOGISTIC" && numbersOf(node, "class_weights").every((weight) => weight >= 0);
    return ([x]) => {
      const score = cast(scoreOf(x), "float32");
      const isSecond = gt(squeeze(score, 1), isProbability ? 0.5 : 0);
      return [labelsAt(cast(isSecond, "int32")), bothClasses(score, isProbability, transform)];
    };
  }),
};
