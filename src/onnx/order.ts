// Checks that a graph is well formed, drops what its outputs do not need and orders the rest.

import { describe, fail } from "../core/errors.js";
import type { GraphProto, NodeProto } from "./format/proto.js";
import { namesReadBy, subgraphsOf } from "./format/walk.js";

/** How messages and profiles refer to a node. */
export function placeOf({ name, opType, output }: NodeProto): string {
  return name ? `node ${describe(name)}` : `the ${opType} node that gives ${describe(output.find(Boolean) ?? "")}`;
}

export function initializerNames({ initializer, sparseInitializer }: GraphProto): string[] {
  return [...initializer.map(({ name }) => name), ...sparseInitializer.map(({ values }) => values?.name ?? "")];
}

/** Edits `graph` and its subgraphs in place. Nodes that are in a valid order keep it. Returns the names in use. */
export function orderGraph(graph: GraphProto, isOuter: (name: string) => boolean = () => false): Set<string> {
  const given = new Set([...graph.input.map(({ name }) => name), ...initializerNames(graph)]);
  const producers = producersOf(graph, given);
  const isDefined = (name: string): boolean => producers.has(name) || given.has(name) || isOuter(name);

  const used = new Set<string>();
  for (const { name } of graph.output) {
    if (!isDefined(name)) fail("FORMAT", `ONNX: no node, input or initializer gives the output ${describe(name)}`);
    used.add(name);
  }
  // A set's iteration also visits what is added on the way.
  const sources = new Map<NodeProto, NodeProto[]>();
  for (const wanted of used) {
    const node = producers.get(wanted);
    if (!node || sources.has(node)) continue;
    for (const subgraph of subgraphsOf(node)) orderGraph(subgraph, isDefined);
    const names = namesReadBy(node);
    for (const name of names) {
      if (!isDefined(name)) {
        fail("FORMAT", `ONNX: no node, input or initializer gives ${describe(name)}, in ${placeOf(node)}`);
      }
      used.add(name);
    }
    sources.set(
      node,
      names.flatMap((name) => producers.get(name) ?? []),
    );
  }

  graph.node = inDependencyOrder(
    graph.node.filter((node) => sources.has(node)),
    sources,
  );
  // An initializer that is also listed as an input is that input's default, so it has to stay or go with it.
  const unused = new Set(initializerNames(graph).filter((name) => !used.has(name)));
  graph.input = graph.input.filter(({ name }) => !unused.has(name));
  graph.initializer = graph.initializer.filter(({ name }) => used.has(name));
  graph.sparseInitializer = graph.sparseInitializer.filter(({ values }) => used.has(values?.name ?? ""));
  return used;
}

function producersOf(graph: GraphProto, given: ReadonlySet<string>): Map<string, NodeProto> {
  const producers = new Map<string, NodeProto>();
  for (const node of graph.node) {
    for (const name of node.output) {
      if (name === "") continue;
      if (producers.has(name) || given.has(name)) {
        fail("FORMAT", `ONNX: ${describe(name)} is given a second time, in ${placeOf(node)}`);
      }
      producers.set(name, node);
    }
  }
  return producers;
}

/** A depth-first search with a stack of its own, since a chain of nodes may be of any length. */
function inDependencyOrder(nodes: readonly NodeProto[], sources: ReadonlyMap<NodeProto, NodeProto[]>): NodeProto[] {
  const ordered = new Set<NodeProto>();
  const begun = new Set<NodeProto>();
  const stack = nodes.toReversed();
  while (stack.length > 0) {
    const node = stack[stack.length - 1];
    if (begun.has(node)) {
      ordered.add(node);
      stack.pop();
      continue;
    }
    begun.add(node);
    for (const source of sources.get(node) ?? []) {
      if (ordered.has(source)) continue;
      if (begun.has(source)) fail("FORMAT", `ONNX: the graph has a cycle, through ${placeOf(node)}`);
      stack.push(source);
    }
  }
  return [...ordered];
}
