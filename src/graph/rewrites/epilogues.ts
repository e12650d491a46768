// Moves what follows a matrix product or a convolution into its epilogue:
// activation(product * scale + bias + residual). A batch norm arrives here as a multiplication and an addition.

import { broadcastStrides, hasStrides, isContiguous, reshapedStrides, sameLayout } from "../../core/layout.js";
import { isNodeOf, type Node, type Op } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import { coversStorage, type Value } from "../../core/value.js";
import { geluOp, geluTanhOp, hardswishOp, reluOp, sigmoidOp, siluOp } from "../../ops/activation.js";
import { addOp, clampOp, mulOp } from "../../ops/arithmetic.js";
import { type ConvAttrs, convOp, convTransposeOp } from "../../ops/conv.js";
import { copyOp } from "../../ops/copy.js";
import type { Activation, EpilogueAttrs, ProductInputs } from "../../ops/epilogue.js";
import { matmulOp, storedLinearOp } from "../../ops/matmul.js";
import { tanhOp } from "../../ops/unary.js";
import { laidOut } from "../descriptors.js";
import type { Graph, Rewrite } from "../graph.js";
import { eitherWay, numberIn } from "./algebra.js";

type ProductNode = Node<ProductInputs, EpilogueAttrs>;

const MATRIX_PRODUCTS: readonly Op[] = [matmulOp, storedLinearOp];

const CURVES: readonly Op[] = [geluOp, geluTanhOp, siluOp, sigmoidOp, tanhOp, hardswishOp];

function activationOf({ op, inputs }: Node): Activation | undefined {
  if (CURVES.includes(op)) return { kind: op.name } as Activation;
  const [low, high] = op === reluOp ? [0, Infinity] : op === clampOp ? [numberIn(inputs[1]), numberIn(inputs[2])] : [];
  return low !== undefined && high !== undefined && low <= high ? { kind: "clamp", low, high } : undefined;
}

/** The product that made `value`, if `result` can take the place of its output: as it is, or through a reshape. */
function openProduct(graph: Graph, value: Value, result: Value): ProductNode | undefined {
  const node = graph.writerOf(value) as ProductNode | undefined;
  if (!node || ![...MATRIX_PRODUCTS, convOp, convTransposeOp].includes(node.op)) return undefined;
  if (node.attrs.activation || !graph.hasNoOtherReader(value)) return undefined;
  const [product] = node.outputs;
  const isSame = sameLayout(product, value) || (isContiguous(product) && isContiguous(value) && coversStorage(value));
  return isSame && sameShape(value.shape, result.shape) && hasStrides(result, value.strides) ? node : undefined;
}

/** `operand`, broadcast to `result`, in the shape of the product. */
function alignedTo(product: Value, result: Value, operand: Value): Value | undefined {
  const broadcast = { shape: result.shape, strides: broadcastStrides(operand, result.shape), offset: 0 };
  const strides = sameShape(product.shape, result.shape)
    ? broadcast.strides
    : reshapedStrides(broadcast, product.shape);
  return strides && laidOut(operand, { shape: product.shape, strides });
}

/** An aligned operand as a vector, if it varies along the channels alone. */
function perChannel(node: ProductNode, aligned: Value): Value | undefined {
  const channelDim = MATRIX_PRODUCTS.includes(node.op) ? aligned.rank - 1 : 1;
  if (aligned.shape.some((size, dim) => dim !== channelDim && size > 1 && aligned.strides[dim] !== 0)) return undefined;
  return laidOut(aligned, { shape: [aligned.shape[channelDim]], strides: [aligned.strides[channelDim]] });
}

function withOperand(graph: Graph, node: ProductNode, op: Op, aligned: Value): ProductInputs | undefined {
  const [a, b, scale, bias, residual] = node.inputs;
  if (op === mulOp && residual) return undefined;
  // The device is asked first, since the nodes that are emitted below must be used.
  const supports = (inputs: ProductInputs): boolean => graph.backend.supports(node.op, inputs, node.attrs);
  const combined = (before: Value | undefined, vector: Value): Value =>
    before ? graph.emit(op, [before, vector], undefined) : vector;
  // With one row a residual looks like a second bias, and to add the two would be a node more at every run.
  const isComputed = aligned.storage.traced && !graph.isInvariant(aligned);
  const isResidual = op === addOp && bias && !residual && isComputed && isContiguous(aligned);
  const strided = isResidual ? undefined : perChannel(node, aligned);
  if (!strided) {
    const inputs = [a, b, scale, bias, aligned] as const;
    return op === addOp && !residual && supports(inputs) ? inputs : undefined;
  }
  if (!supports(op === mulOp ? [a, b, strided, bias] : [a, b, scale, strided, residual])) return undefined;
  const { dtype, shape } = strided;
  const vector = isContiguous(strided) ? strided : graph.emit(copyOp, [strided], { dtype, shape });
  if (op === mulOp) return [a, b, combined(scale, vector), bias && combined(bias, vector)];
  return [a, b, scale, combined(bias, vector), residual];
}

export const fuseEpilogue: Rewrite = (node, graph) => {
  const result = node.outputs[0];
  if (!node.op.elementwise || result.dtype !== "float32" || result.numel === 0) return undefined;
  const finish = (product: ProductNode, inputs: ProductInputs, attrs: EpilogueAttrs): Node => {
    const { shape, strides } = product.outputs[0];
    return { op: product.op, inputs, attrs, outputs: [laidOut(result, { shape, strides })], place: product.place };
  };

  const activation = activationOf(node);
  if (activation) {
    const product = openProduct(graph, node.inputs[0] as Value, result);
    const attrs = { ...product?.attrs, activation };
    const isSupported = product && graph.backend.supports(product.op, product.inputs, attrs);
    return isSupported ? finish(product, product.inputs, attrs) : undefined;
  }
  for (const [value, operand] of eitherWay(node.op === addOp || node.op === mulOp ? node.inputs : undefined)) {
    const product = Number.isFinite(numberIn(operand) ?? 0) ? openProduct(graph, value, result) : undefined;
    const aligned = product && alignedTo(product.outputs[0], result, operand);
    const inputs = aligned && withOperand(graph, product, node.op, aligned);
    if (inputs) return finish(product, inputs, product.attrs);
  }
  return undefined;
};

/** Has a convolution write its channels one after another, where a copy would only have put them so. */
export const fusePlanarCopy: Rewrite = (node, graph) => {
  if (!isNodeOf(node, copyOp)) return undefined;
  const [[original], [copy]] = [node.inputs, node.outputs];
  const conv = graph.producerOf(original) as Node<ProductInputs, ConvAttrs> | undefined;
  if (!conv || (conv.op !== convOp && conv.op !== convTransposeOp) || !graph.hasNoOtherReader(original))
    return undefined;
  const isTransposing = sameShape(original.shape, copy.shape) && isContiguous(copy) && !isContiguous(original);
  if (!isTransposing || copy.dtype !== "float32" || !graph.isDefinedByWrite(copy)) return undefined;
  const attrs = { ...conv.attrs, planar: true };
  return graph.backend.supports(conv.op, conv.inputs, attrs) ? { ...conv, attrs, outputs: node.outputs } : undefined;
};
