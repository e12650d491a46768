// Joins elementwise nodes into chains, which pass over memory once.

import { sameLayout } from "../../core/layout.js";
import { isNodeOf, type Node, type Op } from "../../core/op.js";
import { sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { chainOp, type Link } from "../../ops/chain.js";
import { bitwiseAndOp, bitwiseOrOp, bitwiseXorOp, eqOp, leOp, ltOp, neOp } from "../../ops/compare.js";
import { copyOp } from "../../ops/copy.js";
import type { Graph, Rewrite } from "../graph.js";
import { sameElements } from "./copies.js";

/** Each input takes a register of the kernel, and those should stay in the cache. */
const MOST_INPUTS = 16;
const MOST_LINKS = 48;

const LOGIC: readonly Op[] = [bitwiseAndOp, bitwiseOrOp, bitwiseXorOp];
const GIVE_BOOL: readonly Op[] = [eqOp, neOp, ltOp, leOp, bitwiseAndOp, bitwiseOrOp, bitwiseXorOp];

/** With no links, the result is the only input. */
interface Chain {
  readonly inputs: readonly Value[];
  readonly links: readonly Link[];
}

/** A node that computes in float32, where a bool is 0 or 1. */
function asChain(node: Node | undefined): Chain | undefined {
  if (isNodeOf(node, chainOp)) return { inputs: node.inputs, links: node.attrs.links };
  if (!node?.op.elementwise) return undefined;
  const inputs = node.inputs as readonly Value[];
  const { dtype } = inputs[inputs.length - 1];
  if (node.op === copyOp)
    return dtype === "float32" || node.outputs[0].dtype === "float32" ? { inputs, links: [] } : undefined;
  const isLogic = dtype === "bool" && LOGIC.includes(node.op);
  return dtype === "float32" || isLogic
    ? { inputs, links: [{ op: node.op, operands: [...inputs.keys()] }] }
    : undefined;
}

/** Whether a register holds what `node` would have stored. A cast to anything but float32 happens only in the store. */
function keepsRegister({ outputs: [{ dtype }] }: Node, { links }: Chain): boolean {
  return (
    dtype === "float32" || (dtype === "bool" && links.length > 0 && GIVE_BOOL.includes(links[links.length - 1].op))
  );
}

/** `outer`, with `inner` in place of its input `result`. */
function join(inner: Chain, result: Value, outer: Chain): Chain {
  const inputs: Value[] = [];
  const place = (value: Value): number => {
    const found = inputs.findIndex((input) => sameElements(input, value));
    return found < 0 ? inputs.push(value) - 1 : found;
  };
  const innerPlaces = inner.inputs.map(place);
  const outerPlaces = outer.inputs.map((input) => (sameElements(input, result) ? -1 : place(input)));

  const links: Link[] = [];
  const append = (chain: Chain, places: number[]): number => {
    for (const { op, operands } of chain.links) {
      links.push({ op, operands: operands.map((operand) => places[operand]) });
      places.push(inputs.length + links.length - 1);
    }
    return places[places.length - 1];
  };
  const innerResult = append(inner, innerPlaces);
  append(
    outer,
    outerPlaces.map((index) => (index < 0 ? innerResult : index)),
  );
  return { inputs, links };
}

function joinedWith(graph: Graph, outer: Chain, input: Value, output: Value): Chain | undefined {
  const producer = graph.producerOf(input);
  const inner = asChain(producer);
  if (!producer || !inner || !keepsRegister(producer, inner)) return undefined;
  const reads = outer.inputs.filter((other) => sameElements(other, input)).length;
  // A smaller operand would be computed again for each element that it is broadcast to.
  if (!graph.hasNoOtherReader(input, reads) || (inner.links.length > 0 && !sameShape(input.shape, output.shape)))
    return undefined;
  if (inner.inputs.some((other) => other.storage === output.storage && !sameLayout(other, output))) return undefined;
  const chain = join(inner, input, outer);
  return chain.inputs.length <= MOST_INPUTS && chain.links.length <= MOST_LINKS ? chain : undefined;
}

export const fuseChain: Rewrite = (node, graph) => {
  const outer = asChain(node);
  if (!outer) return undefined;
  const [output] = node.outputs;
  for (const input of outer.inputs) {
    const chain = joinedWith(graph, outer, input, output);
    if (!chain) continue;
    const attrs = { links: chain.links, dtype: output.dtype };
    if (!graph.backend.supports(chainOp, chain.inputs, attrs)) continue;
    return { op: chainOp, inputs: chain.inputs, attrs, outputs: node.outputs, place: node.place };
  }
  return undefined;
};
