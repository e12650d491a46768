// Reads a piece of a graph as arithmetic, so that a pattern holds however an exporter grouped or ordered its terms.

import { isNodeOf, type Node, type Op } from "../../core/op.js";
import type { Value } from "../../core/value.js";
import { addOp, divOp, mulOp } from "../../ops/arithmetic.js";
import type { Graph } from "../graph.js";
import { sameElements } from "./copies.js";

/** No pattern here is deeper. */
const MOST_DEPTH = 6;

export function numberIn(value: Value | undefined): number | undefined {
  const literal = value?.literal;
  return typeof literal === "number" ? literal : undefined;
}

/** Equal but for the digits that exporters drop from their constants. */
export function isNear(actual: number | undefined, expected: number): boolean {
  return actual !== undefined && Math.abs(actual - expected) <= 2e-6 * Math.abs(expected);
}

/** The operands of the node that made `value`, if that applied `op`. */
export function operandsOf(graph: Graph, value: Value, op: Op): readonly Value[] | undefined {
  const node = graph.producerOf(value);
  return node?.op === op ? (node.inputs as readonly Value[]) : undefined;
}

/** Both orders of a commutative op's operands. */
export function eitherWay(operands: readonly (Value | undefined)[] | undefined): (readonly [Value, Value])[] {
  if (!operands) return [];
  const [a, b] = operands as readonly Value[];
  return [
    [a, b],
    [b, a],
  ];
}

/** `x`, for a `value` that is `x + number`. */
export function lessNumber(graph: Graph, value: Value): { rest: Value; number: number } | undefined {
  const [rest, term] = eitherWay(operandsOf(graph, value, addOp)).find(([, b]) => numberIn(b) !== undefined) ?? [];
  return rest && { rest, number: numberIn(term) as number };
}

export interface Product {
  coefficient: number;
  readonly factors: Value[];
}

/** A multiplication, or a division by a number, with the products among its operands that nothing else reads. */
export function asProduct(graph: Graph, node: Node | undefined, depth = 0): Product | undefined {
  const divisor = isNodeOf(node, divOp) ? numberIn(node.inputs[1]) : undefined;
  if (!node || (node.op !== mulOp && divisor === undefined)) return undefined;
  const product: Product = { coefficient: 1 / (divisor ?? 1), factors: [] };
  for (const operand of (divisor === undefined ? node.inputs : node.inputs.slice(0, 1)) as readonly Value[]) {
    const isInner = depth < 2 && graph.hasNoOtherReader(operand);
    const inner = isInner ? asProduct(graph, graph.producerOf(operand), depth + 1) : undefined;
    product.coefficient *= inner?.coefficient ?? numberIn(operand) ?? 1;
    if (inner) product.factors.push(...inner.factors);
    else if (numberIn(operand) === undefined) product.factors.push(operand);
  }
  return product;
}

/** The coefficients, lowest power first, of `value` as a polynomial in `x`. */
function polynomialIn(graph: Graph, x: Value, value: Value, depth: number): number[] | undefined {
  if (sameElements(value, x)) return [0, 1];
  const number = numberIn(value);
  if (number !== undefined) return [number];
  const node = depth < MOST_DEPTH ? graph.producerOf(value) : undefined;
  if (!node || (node.op !== addOp && node.op !== mulOp && node.op !== divOp)) return undefined;
  const [a, b] = node.inputs.map((operand) => polynomialIn(graph, x, operand as Value, depth + 1));
  if (!a || !b) return undefined;
  if (node.op === divOp) return b.length === 1 ? a.map((term) => term / b[0]) : undefined;
  if (node.op === addOp) return (a.length > b.length ? a : b).map((_, power) => (a[power] ?? 0) + (b[power] ?? 0));
  const terms: number[] = Array(a.length + b.length - 1).fill(0);
  for (const [i, left] of a.entries()) for (const [j, right] of b.entries()) terms[i + j] += left * right;
  return terms;
}

export function isPolynomial(graph: Graph, value: Value, x: Value, coefficients: readonly number[]): boolean {
  const terms = polynomialIn(graph, x, value, 0);
  return terms?.length === coefficients.length && terms.every((term, power) => isNear(term, coefficients[power]));
}
