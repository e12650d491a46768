// `softmax(q @ kᵀ * scale + mask) @ v` as exporters spell it out.

import type { Backend } from "../../core/backend.js";
import { isNodeOf, type Node } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import { unownedValue, type Value } from "../../core/value.js";
import { addOp } from "../../ops/arithmetic.js";
import { attentionOp } from "../../ops/attention.js";
import { eqOp, neOp, whereOp } from "../../ops/compare.js";
import { copyOp } from "../../ops/copy.js";
import { matmulOp } from "../../ops/matmul.js";
import { softmaxOp } from "../../ops/softmax.js";
import { laidOut } from "../descriptors.js";
import type { Graph, Rewrite } from "../graph.js";
import { asProduct, eitherWay, numberIn, operandsOf } from "./algebra.js";
import { sameElements } from "./copies.js";

interface Scores {
  readonly query: Value;
  /** [..., D, T] */
  readonly keys: Value;
  readonly scale: number;
}

function plainFactors(node: Node | undefined): readonly [Value, Value] | undefined {
  if (!isNodeOf(node, matmulOp) || node.attrs.activation || node.inputs.slice(2).some(Boolean)) return undefined;
  return [node.inputs[0], node.inputs[1]];
}

/** `[x, c]`, for a `value` that is `x * c` and that nothing else reads; otherwise `[value, 1]`. */
function unscaled(graph: Graph, value: Value): readonly [Value, number] {
  const product = graph.hasNoOtherReader(value) ? asProduct(graph, graph.producerOf(value)) : undefined;
  const isScaling = product?.factors.length === 1 && sameShape(product.factors[0].shape, value.shape);
  return isScaling && Number.isFinite(product.coefficient) ? [product.factors[0], product.coefficient] : [value, 1];
}

function scoresIn(graph: Graph, value: Value): Scores | undefined {
  const [product, scale] = unscaled(graph, value);
  const factors = graph.hasNoOtherReader(product) ? plainFactors(graph.producerOf(product)) : undefined;
  if (!factors) return undefined;
  const [[query, queryScale], [keys, keyScale]] = factors.map((factor) => unscaled(graph, factor));
  return { query, keys, scale: scale * queryScale * keyScale };
}

/** `hides` marks a bool mask that is true where a key is not seen. */
function maskedScoresIn(graph: Graph, value: Value): (Scores & { mask?: Value; hides?: boolean }) | undefined {
  if (!graph.hasNoOtherReader(value)) return undefined;
  const choice = operandsOf(graph, value, whereOp);
  const hides = numberIn(choice?.[1]) === -Infinity;
  const chosen = choice && (hides || numberIn(choice[2]) === -Infinity) ? [[choice[hides ? 2 : 1], choice[0]]] : [];
  for (const [unmasked, mask] of [[value], ...chosen, ...eitherWay(operandsOf(graph, value, addOp))]) {
    const scores = sameShape(unmasked.shape, value.shape) ? scoresIn(graph, unmasked) : undefined;
    if (scores) return { ...scores, mask, hides };
  }
  return undefined;
}

/** `p`, for `where(isnan(p), 0, p)`: how PyTorch's exporter gives a row that sees no key zeros. */
function beforeNanGuard(graph: Graph, weights: Value): Value | undefined {
  const [condition, zero, guarded] = operandsOf(graph, weights, whereOp) ?? [];
  if (numberIn(zero) !== 0 || !graph.hasNoOtherReader(guarded, 3) || !graph.hasNoOtherReader(condition))
    return undefined;
  return operandsOf(graph, condition, neOp)?.every((operand) => sameElements(operand, guarded)) ? guarded : undefined;
}

/** With leading dimensions of 1, up to the four that attention has. */
function withFourDims(value: Value): Value {
  const added = Array(4 - value.rank).fill(1);
  return laidOut(value, { shape: [...added, ...value.shape], strides: [...added, ...value.strides] });
}

function falseOn(backend: Backend): Value {
  const value = unownedValue(backend, { dtype: "bool", shape: [] });
  value.storage.known = { dtype: "bool", elements: [0] };
  value.storage.constant = true;
  // The plan takes the only count.
  value.storage.release();
  return value;
}

function transposed(value: Value): Value {
  const swap = ([batch, head, row, column]: readonly number[]): number[] => [batch, head, column, row];
  return laidOut(value, { shape: swap(value.shape), strides: swap(value.strides) });
}

export const recognizeAttention: Rewrite = (node, graph) => {
  if (node.op !== matmulOp) return undefined;
  const [weights, values] = plainFactors(node) ?? [];
  const [output] = node.outputs;
  if (!weights || !values || output.dtype !== "float32" || output.rank > 4 || !graph.hasNoOtherReader(weights))
    return undefined;
  const guarded = beforeNanGuard(graph, weights);
  const softmax = graph.producerOf(guarded ?? weights);
  if (!isNodeOf(softmax, softmaxOp) || softmax.attrs.dim !== weights.rank - 1) return undefined;
  const scores = maskedScoresIn(graph, softmax.inputs[0]);
  if (!scores || weights.numel === 0) return undefined;

  const [query, keys, value, result] = [scores.query, scores.keys, values, output].map(withFourDims);
  const hasAllHeads = ({ shape }: Value): boolean => sameShape(shape.slice(0, 2), result.shape.slice(0, 2));
  const attrs = { scale: scores.scale, causal: false, zeroNanRows: guarded !== undefined };
  const inputs = [query, transposed(keys), value, scores.mask] as const;
  if (![query, keys, value].every(hasAllHeads) || !graph.backend.supports(attentionOp, inputs, attrs)) return undefined;

  const mask =
    scores.mask && scores.hides ? graph.emit(eqOp, [scores.mask, falseOn(graph.backend)], undefined) : scores.mask;
  const attended = graph.emit(attentionOp, [inputs[0], inputs[1], value, mask], attrs, node.place);
  // The kernel has its own order. Merging the heads reads through this copy, which then dies.
  return { op: copyOp, inputs: [attended], attrs: result, outputs: [result], place: node.place };
};
