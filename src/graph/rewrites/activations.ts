// Activations that exporters spell out. Each is `coefficient * x * gate(x)`.

import type { Op } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { GELU_TANH, geluOp, geluTanhOp, hardswishOp, sigmoidOp, siluOp } from "../../ops/activation.js";
import { clampOp } from "../../ops/arithmetic.js";
import { erfOp, tanhOp } from "../../ops/unary.js";
import type { Graph, Rewrite } from "../graph.js";
import { asProduct, isNear, isPolynomial, lessNumber, numberIn, operandsOf } from "./algebra.js";

function activationOf(graph: Graph, coefficient: number, x: Value, gate: Value): Op | undefined {
  const isOfX = (value: Value, op: Op, polynomial: readonly number[]): boolean => {
    const operands = operandsOf(graph, value, op);
    return operands !== undefined && isPolynomial(graph, operands[0], x, polynomial);
  };

  // x σ(x)
  if (coefficient === 1 && isOfX(gate, sigmoidOp, [0, 1])) return siluOp;

  // x clamp(x + 3, 0, 6) / 6, with the division inside the clamp or outside it
  const [, low, high] = operandsOf(graph, gate, clampOp)?.map(numberIn) ?? [];
  if (low === 0 && high && isNear(coefficient * high, 1) && high > 0) {
    return isOfX(gate, clampOp, [high / 2, high / 6]) ? hardswishOp : undefined;
  }

  // x (1 + erf(x / √2)) / 2, and its approximation by tanh
  const sum = coefficient === 0.5 ? lessNumber(graph, gate) : undefined;
  if (sum?.number !== 1) return undefined;
  if (isOfX(sum.rest, erfOp, [0, Math.SQRT1_2])) return geluOp;
  const { scale, cubic } = GELU_TANH;
  return isOfX(sum.rest, tanhOp, [0, scale, 0, scale * cubic]) ? geluTanhOp : undefined;
}

export const recognizeActivation: Rewrite = (node, graph) => {
  const product = asProduct(graph, node);
  const output = node.outputs[0];
  if (product?.factors.length !== 2 || output.dtype !== "float32") return undefined;
  for (const [x, gate] of [product.factors, product.factors.toReversed()]) {
    const op = sameShape(x.shape, output.shape) ? activationOf(graph, product.coefficient, x, gate) : undefined;
    if (op) return { op, inputs: [x], attrs: undefined, outputs: node.outputs, place: node.place };
  }
  return undefined;
};
