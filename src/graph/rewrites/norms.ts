// Layer norm, RMS norm and instance norm as exporters spell them out.

import { channelsLastStrides, hasStrides, isContiguous } from "../../core/layout.js";
import { isNodeOf, type Node } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import type { Spec, Value } from "../../core/value.js";
import { addOp, divOp, mulOp, subOp } from "../../ops/arithmetic.js";
import { channelNormOp } from "../../ops/channel-norm.js";
import { layerNormOp, type NormAttrs, type NormInputs, rmsNormOp } from "../../ops/norm.js";
import { meanOp } from "../../ops/reduce.js";
import { rsqrtOp, sqrtOp } from "../../ops/unary.js";
import { laidOut, tracedValue } from "../descriptors.js";
import type { Graph, Rewrite } from "../graph.js";
import { eitherWay, lessNumber, numberIn, operandsOf } from "./algebra.js";
import { sameElements } from "./copies.js";

/** `[a, b]`, for a node that computes `a / √b`. */
function overRoot(graph: Graph, node: Node): readonly [Value, Value] | undefined {
  const radicand = (root: Value): Value | undefined => operandsOf(graph, root, sqrtOp)?.[0];
  if (isNodeOf(node, divOp)) {
    const under = radicand(node.inputs[1]);
    return under && [node.inputs[0], under];
  }
  for (const [a, inverse] of eitherWay(node.op === mulOp ? node.inputs : undefined)) {
    const [one, root] = operandsOf(graph, inverse, divOp) ?? [];
    const under = numberIn(one) === 1 ? radicand(root) : operandsOf(graph, inverse, rsqrtOp)?.[0];
    if (under) return [a, under];
  }
  return undefined;
}

/** What `value` is the mean of, and over how many of its last dimensions. */
function meanOverLastDims(graph: Graph, value: Value): { of: Value; dims: number } | undefined {
  const node = graph.producerOf(value);
  if (!isNodeOf(node, meanOp) || !node.attrs.keepdim) return undefined;
  const [{ dims }, [of]] = [node.attrs, node.inputs];
  return dims[0] === of.rank - dims.length ? { of, dims: dims.length } : undefined;
}

/** `d / √(mean(d²) + eps)`, which is a layer norm when `d` is `x - mean(x)`. */
export const recognizeNorm: Rewrite = (node, graph) => {
  if (node.op !== divOp && node.op !== mulOp) return undefined;
  const [output] = node.outputs;
  const [deviation, radicand] = (output.dtype === "float32" && overRoot(graph, node)) || [];
  if (!deviation || !radicand || !sameShape(deviation.shape, output.shape)) return undefined;
  const padded = lessNumber(graph, radicand);
  const variance = padded && meanOverLastDims(graph, padded.rest);
  const squared = variance && operandsOf(graph, variance.of, mulOp);
  if (!squared?.every((factor) => sameElements(factor, deviation)) || !variance || !padded) return undefined;

  const [x, center] = operandsOf(graph, deviation, subOp) ?? [];
  const mean = center && meanOverLastDims(graph, center);
  const isCentered = mean?.dims === variance.dims && sameElements(mean.of, x);
  if (!isContiguous(output))
    return isCentered ? asInstanceNorm(graph, node, x, variance.dims, padded.number) : undefined;
  return {
    op: isCentered ? layerNormOp : rmsNormOp,
    inputs: [isCentered ? x : deviation],
    attrs: { dims: variance.dims, eps: padded.number },
    outputs: node.outputs,
    place: node.place,
  };
};

/** After a convolution the channels lie last in memory, so a norm over all the places has no rows to work on. */
function asInstanceNorm(graph: Graph, node: Node, x: Value, dims: number, eps: number): Node | undefined {
  const [output] = node.outputs;
  if (dims !== x.rank - 2 || !hasStrides(output, channelsLastStrides(x.shape))) return undefined;
  const attrs = { groups: x.shape[1], acrossBatch: false, eps };
  if (!graph.backend.supports(channelNormOp, [x], attrs)) return undefined;
  const [, ...moments] = channelNormOp.infer([x], attrs) as Spec[];
  const outputs = [output, ...moments.map((moment) => tracedValue(graph.backend, moment))];
  return { op: channelNormOp, inputs: [x], attrs, outputs, place: node.place };
}

function isNorm(graph: Graph, value: Value | undefined): boolean {
  const op = value && graph.producerOf(value)?.op;
  return op === layerNormOp || op === rmsNormOp;
}

/** `norm * weight`, and then `+ bias`. */
export const absorbAffine: Rewrite = (node, graph) => {
  if ((node.op !== mulOp && node.op !== addOp) || !node.inputs.some((input) => isNorm(graph, input))) return undefined;
  const [output] = node.outputs;
  for (const [normalized, operand] of eitherWay(node.inputs)) {
    if (!isNorm(graph, normalized)) continue;
    const norm = graph.producerOf(normalized) as Node<NormInputs, NormAttrs>;
    const [x, weight, bias] = norm.inputs;
    const { dims } = norm.attrs;
    const shape = output.shape.slice(-dims);
    const fits =
      sameShape(operand.shape.slice(-dims), shape) && operand.shape.slice(0, -dims).every((size) => size === 1);
    if (!fits || bias || (weight && node.op === mulOp) || !graph.hasNoOtherReader(normalized)) continue;
    if (output.dtype !== "float32" || !isContiguous(output) || !sameShape(output.shape, normalized.shape)) continue;
    const parameter = laidOut(operand, { shape, strides: operand.strides.slice(-dims) });
    const inputs = node.op === mulOp ? [x, parameter] : [x, weight, parameter];
    return { ...norm, inputs, outputs: node.outputs };
  }
  return undefined;
};
