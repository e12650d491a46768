// Arithmetic on shapes. Exporters spell one Reshape as a dozen nodes: Shape, Gather, Unsqueeze, Concat and so on. At load
// each such chain becomes one function of plain numbers, so that tracing a new shape makes no tensors for its links.

import type { Backend } from "../core/backend.js";
import { fail } from "../core/errors.js";
import type { Shape } from "../core/shape.js";
import { Value } from "../core/value.js";
import { constant, toNumbers } from "../ops/transfer.js";
import { DataType } from "./format/tensor-data.js";
import type { Item, OnnxNode } from "./operator.js";
import { MAX_KNOWN_ELEMENTS } from "./weights.js";

/** An int64 scalar or vector that depends only on the shapes of tensors. */
export interface Sizes {
  readonly rank: number;
  /** The slots of those tensors. */
  readonly sources: readonly number[];
  /** How many functions one evaluation calls. */
  readonly cost: number;
  evaluate(shapeAt: (slot: number) => Shape): readonly number[];
}

/** What is used twice is evaluated twice, so a chain that would cost more goes on as tensors. */
const MOST_COST = 64;

/** The result of a Shape node whose input is in `slot`. */
export function shapeSizes({ attributes }: OnnxNode, slot: number): Sizes {
  const [start, end] = [attributes.int("start", 0), attributes.optionalInt("end")];
  return { rank: 1, sources: [slot], cost: 1, evaluate: (shapeAt) => shapeAt(slot).slice(start, end) };
}

/** The result of a node, if `inputs` has sizes for some of its inputs, the others are constants, and it has a rule. */
export function derivedSizes(node: OnnxNode, inputs: readonly (Sizes | undefined)[]): Sizes | undefined {
  const rule = RULES.get(node.opType);
  if (!rule || !inputs.some(Boolean)) return undefined;
  const sizes = rule(
    node,
    inputs.map((input, i) => input ?? literalSizes(node.constant(i))),
  );
  return sizes && sizes.cost <= MOST_COST ? sizes : undefined;
}

/** Works the sizes out from a step's inputs, among which the sources begin at `first`. */
export function readerOf({ sources, evaluate }: Sizes, first: number): (items: readonly Item[]) => readonly number[] {
  return (items) =>
    evaluate((slot) => {
      const item = items[first + sources.indexOf(slot)];
      return item instanceof Value ? item.shape : fail("DTYPE", "Shape: input 0 must be a tensor");
    });
}

/** Makes a tensor of the sizes, from the sources. */
export function evaluatorOf(sizes: Sizes, backend: Backend): (items: Item[]) => Value[] {
  const read = readerOf(sizes, 0);
  return (items) => {
    const list = read(items);
    return [constant(backend, "int64", sizes.rank === 0 ? [] : [list.length], list)];
  };
}

function listOf(value: Value | undefined): number[] | undefined {
  const isList = value?.dtype === "int64" && value.rank <= 1 && value.numel <= MAX_KNOWN_ELEMENTS;
  return isList ? toNumbers("loadOnnx", value) : undefined;
}

function literalSizes(value: Value | undefined): Sizes | undefined {
  const list = listOf(value);
  if (!value || !list?.every(Number.isSafeInteger)) return undefined;
  return { rank: value.rank, sources: [], cost: 1, evaluate: () => list };
}

type Operands = readonly (Sizes | undefined)[];
type Rule = (node: OnnxNode, operands: Operands) => Sizes | undefined;

function combined(
  operands: Operands,
  rank: number,
  combine: (lists: (readonly number[])[]) => readonly number[],
): Sizes | undefined {
  if (!operands.every((operand) => operand !== undefined)) return undefined;
  return {
    rank,
    sources: [...new Set(operands.flatMap(({ sources }) => sources))],
    cost: operands.reduce((total, { cost }) => total + cost, 1),
    evaluate: (shapeAt) => combine(operands.map((operand) => operand.evaluate(shapeAt))),
  };
}

function isOnlyAxis(axes: readonly number[] | undefined): boolean {
  return axes?.length === 1 && (axes[0] === 0 || axes[0] === -1);
}

function sizeAt(list: readonly number[], index: number): number {
  return list.at(index) ?? fail("INDEX", `Gather: index ${index} is out of range for size ${list.length}`);
}

function axesOf(node: OnnxNode): readonly number[] | undefined {
  return node.opset < 13 ? node.attributes.optionalInts("axes") : listOf(node.constant(1));
}

function arithmetic(operate: (a: number, b: number) => number): Rule {
  return ({ opType }, operands) =>
    combined(operands, Math.max(...operands.map((operand) => operand?.rank ?? 0)), ([a, b]) => {
      if (a.length !== b.length && a.length !== 1 && b.length !== 1) {
        fail("SHAPE", `${opType}: [${a.length}] and [${b.length}] do not broadcast`);
      }
      const results = (a.length === 1 ? b : a).map((_, i) => operate(a[i % a.length], b[i % b.length]) + 0);
      if (results.every(Number.isSafeInteger)) return results;
      return fail("ARGUMENT", `${opType}: of the sizes [${a}] and [${b}], the result is undefined or past 2^53`);
    });
}

const RULES = new Map<string, Rule>(
  Object.entries<Rule>({
    Cast: ({ attributes }, [x]) => (attributes.int("to") === DataType.int64 ? x : undefined),
    Unsqueeze: (node, [x]) => (x?.rank === 0 && isOnlyAxis(axesOf(node)) ? { ...x, rank: 1 } : undefined),
    Squeeze(node, [x]) {
      if (x?.rank !== 1 || !isOnlyAxis(axesOf(node))) return undefined;
      return combined([x], 0, ([list]) =>
        list.length === 1 ? list : fail("SHAPE", `Squeeze: the axes [0] of [${list.length}] must have size 1`),
      );
    },
    Reshape(node, [x]) {
      const shape = listOf(node.constant(1));
      return x && shape?.length === 1 && shape[0] === -1 ? { ...x, rank: 1 } : undefined;
    },
    Concat({ attributes }, parts) {
      if (!isOnlyAxis([attributes.int("axis")]) || parts.some((part) => part?.rank !== 1)) return undefined;
      return combined(parts, 1, (lists) => ([] as number[]).concat(...lists));
    },
    Gather({ attributes }, [x, indices]) {
      if (x?.rank !== 1 || !indices || !isOnlyAxis([attributes.int("axis", 0)])) return undefined;
      return combined([x, indices], indices.rank, (lists) => lists[1].map((index) => sizeAt(lists[0], index)));
    },
    Slice(node, [x]) {
      const [starts, ends, axes, steps] = [1, 2, 3, 4].map((i) => listOf(node.constant(i)));
      const isPlain = (!node.hasInput(3) || isOnlyAxis(axes)) && (!node.hasInput(4) || `${steps}` === "1");
      if (x?.rank !== 1 || starts?.length !== 1 || ends?.length !== 1 || !isPlain) return undefined;
      return combined([x], 1, ([list]) => list.slice(starts[0], ends[0]));
    },
    Add: arithmetic((a, b) => a + b),
    Sub: arithmetic((a, b) => a - b),
    Mul: arithmetic((a, b) => a * b),
    Div: arithmetic((a, b) => Math.trunc(a / b)),
  }),
);
