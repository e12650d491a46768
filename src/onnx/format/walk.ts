// What lies inside a graph, at any depth.

import type { GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto } from "./proto.js";

export function subgraphsOf(node: NodeProto): GraphProto[] {
  return node.attribute.flatMap(({ g }) => g ?? []);
}

/** The nodes, and those of their subgraphs. */
export function* allNodes(nodes: readonly NodeProto[]): Generator<NodeProto> {
  for (const node of nodes) {
    yield node;
    for (const graph of subgraphsOf(node)) yield* allNodes(graph.node);
  }
}

/** Every initializer and tensor attribute of a model, with those of its subgraphs and functions. */
export function allTensors({ graph, functions }: ModelProto): TensorProto[] {
  const nodes = [...allNodes([...(graph?.node ?? []), ...functions.flatMap(({ node }) => node)])];
  const graphs = [...(graph ? [graph] : []), ...nodes.flatMap(subgraphsOf)];
  const attributes = [...nodes.flatMap((node) => node.attribute), ...functions.flatMap((f) => f.attributeProto)];
  const partsOf = (sparse?: SparseTensorProto) => [sparse?.values, sparse?.indices];
  return [
    ...graphs.flatMap((each) => [...each.initializer, ...each.sparseInitializer.flatMap(partsOf)]),
    ...attributes.flatMap(({ t, sparseTensor }) => [t, ...partsOf(sparseTensor)]),
  ].filter((tensor) => tensor !== undefined);
}

/** The names that a node reads: its inputs, and what its subgraphs take from the graphs around them. */
export function namesReadBy(node: NodeProto): string[] {
  const names = node.input.filter((name) => name !== "");
  return node.attribute.some(({ g }) => g) ? [...names, ...subgraphsOf(node).flatMap(capturesOf)] : names;
}

/** The names that a subgraph uses and does not define. */
export function capturesOf(graph: GraphProto): string[] {
  const used = new Set([...graph.node.flatMap(namesReadBy), ...graph.output.map(({ name }) => name)]);
  for (const { name } of [...graph.input, ...graph.initializer]) used.delete(name);
  for (const { values } of graph.sparseInitializer) used.delete(values?.name ?? "");
  for (const node of graph.node) for (const name of node.output) used.delete(name);
  return [...used];
}
