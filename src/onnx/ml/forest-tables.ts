// From the nodes of decision trees to the tables of src/ops/forest.ts.

import { fail } from "../../core/errors.js";
import { RECORD_BYTES } from "../../ops/forest.js";

/** In the order of their numbers in TreeEnsemble. */
export const COMPARISONS = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"] as const;

export interface TreeBranch {
  readonly feature: number;
  readonly comparison: (typeof COMPARISONS)[number];
  /** The threshold, or the members of the set. */
  readonly values: readonly number[];
  readonly missingIsTrue: boolean;
  /** The indices of the nodes for true and for false. */
  readonly children: readonly [number, number];
}

export type TreeVote = readonly [target: number, weight: number];

export type TreeNode = TreeBranch | { readonly votes: readonly TreeVote[] };

/** A test, with the index of its record for "above", or a leaf, with the index of its first vote and column 0. */
interface Step {
  readonly threshold: number;
  readonly column: number;
  readonly next: number;
}

const QUIET_NAN_HIGH_WORD = 0x7ff80000;

const bits = new DataView(new ArrayBuffer(8));

/** The greatest float64 under `x`. There is none under -Infinity, and nothing is at most NaN. */
function justUnder(x: number): number {
  if (x === 0) return -Number.MIN_VALUE;
  bits.setFloat64(0, x);
  bits.setBigInt64(0, bits.getBigInt64(0) + (x > 0 ? -1n : 1n));
  return bits.getFloat64(0);
}

class TableWriter {
  /** The column of each code. The first is the leaves'. */
  readonly #columns = new Map<number, number>([[-1, 0]]);
  readonly #steps: Step[] = [];
  readonly #votes: (readonly [...TreeVote, hasNext: boolean])[] = [];

  /** `noVote` is the weight that changes no score. */
  constructor(private readonly noVote: number) {}

  leaf(votes: readonly TreeVote[]): Step {
    const cast = votes.filter(([, weight]) => weight !== this.noVote);
    if (cast.length === 0) cast.push([0, this.noVote]);
    const next = this.#votes.length;
    for (const [i, vote] of cast.entries()) this.#votes.push([...vote, i + 1 < cast.length]);
    return { threshold: Number.NaN, column: 0, next };
  }

  branch({ feature, comparison, values, missingIsTrue }: TreeBranch, yes: Step, no: Step): Step {
    const [plain, negated] = [2 * feature, 2 * feature + 1];
    const numbers = values.filter((value) => !Number.isNaN(value)).sort((a, b) => a - b);
    if (comparison === "NEQ") return this.#among(plain, numbers, no, yes);
    if (comparison === "EQ" || comparison === "MEMBER" || numbers.length === 0) {
      const known = this.#among(plain, numbers, yes, no);
      return missingIsTrue ? this.#test(plain, Infinity, known, yes) : known;
    }
    const isStrict = !comparison.includes("E");
    const [code, limit] = comparison.startsWith("L") ? [plain, values[0]] : [negated, -values[0]];
    if (!missingIsTrue) return this.#test(code, isStrict ? justUnder(limit) : limit, yes, no);
    return this.#test(code ^ 1, isStrict ? -limit : justUnder(-limit), no, yes);
  }

  finish(roots: readonly Step[]): { columns: number[]; records: Int32Array } {
    const steps = [...roots, ...this.#steps];
    const records = new Int32Array(4 * (steps.length + this.#votes.length));
    const floats = new Float64Array(records.buffer);
    steps.forEach(({ threshold, column, next }, i) => {
      floats[2 * i] = threshold;
      if (column > 0) records.set([8 * column, RECORD_BYTES * (roots.length + next)], 4 * i + 2);
      else records.set([RECORD_BYTES * (steps.length + next), QUIET_NAN_HIGH_WORD, 0, RECORD_BYTES * i], 4 * i);
    });
    this.#votes.forEach(([target, weight, hasNext], i) => {
      floats[2 * (steps.length + i)] = weight;
      records.set([8 * target, Number(hasNext)], 4 * (steps.length + i) + 2);
    });
    return { columns: [0, ...[...this.#columns.keys()].slice(1)], records };
  }

  /** A NaN counts as above. */
  #test(code: number, threshold: number, atMost: Step, above: Step): Step {
    const column = this.#columns.get(code) ?? this.#columns.set(code, this.#columns.size).size - 1;
    return { threshold, column, next: this.#steps.push(atMost, above) - 1 };
  }

  /** A binary search of the sorted `members`. */
  #among(code: number, members: readonly number[], yes: Step, no: Step): Step {
    if (members.length === 0) return no;
    const middle = members.length >> 1;
    const [lower, upper] = [members.slice(0, middle), members.slice(middle + 1)].map((half) =>
      this.#among(code, half, yes, no),
    );
    return this.#test(code, justUnder(members[middle]), lower, this.#test(code, members[middle], yes, upper));
  }
}

/** Nodes may share children. `nameOf` words a node's index for an error. */
export function forestTables(
  who: string,
  nodes: readonly TreeNode[],
  roots: readonly number[],
  noVote: number,
  nameOf: (index: number) => string,
): { trees: number; columns: number[]; records: Int32Array } {
  const writer = new TableWriter(noVote);
  const steps = new Array<Step>(nodes.length);
  const isBegun = new Uint8Array(nodes.length);
  // Children come before their parents, by a stack of its own, since a tree may be of any depth.
  const stack = [...nodes.keys()].reverse();
  for (let index = stack.pop(); index !== undefined; index = stack.pop()) {
    if (steps[index]) continue;
    const node = nodes[index];
    isBegun[index] = 1;
    if ("votes" in node) {
      steps[index] = writer.leaf(node.votes);
      continue;
    }
    const child = node.children.find((each) => !steps[each]);
    if (child === undefined) steps[index] = writer.branch(node, steps[node.children[0]], steps[node.children[1]]);
    else if (isBegun[child]) fail("FORMAT", `${who}: a tree has a cycle, through ${nameOf(child)}`);
    else stack.push(index, child);
  }
  const tops = roots.map((root) => steps[root]);
  while (tops.length % 4 !== 0) tops.push(writer.leaf([]));
  return { trees: tops.length, ...writer.finish(tops) };
}
