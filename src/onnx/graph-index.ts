// Who gives and who reads each value of a graph, for matching patterns.

import type { GraphProto, NodeProto } from "./format/proto.js";
import { namesReadBy } from "./format/walk.js";

export function isStandard({ domain }: { readonly domain: string }): boolean {
  return domain === "" || domain === "ai.onnx";
}

export function intAttribute(node: NodeProto, name: string, fallback: number): number {
  const attribute = node.attribute.find((each) => each.name === name);
  return attribute ? Number(attribute.i ?? 0) : fallback;
}

export function floatAttribute(node: NodeProto, name: string, fallback: number): number {
  const attribute = node.attribute.find((each) => each.name === name);
  return attribute ? (attribute.f ?? 0) : fallback;
}

/** It describes the graph as it was when the index was made. */
export class GraphIndex {
  readonly #producers = new Map<string, NodeProto>();
  readonly #readers = new Map<string, NodeProto[]>();
  readonly #outputs: ReadonlySet<string>;
  readonly #names: Set<string>;

  constructor(graph: GraphProto) {
    this.#outputs = new Set(graph.output.map(({ name }) => name));
    for (const node of graph.node) {
      for (const name of node.output) if (name) this.#producers.set(name, node);
      for (const name of namesReadBy(node)) {
        if (!this.#readers.has(name)) this.#readers.set(name, []);
        this.#readers.get(name)?.push(node);
      }
    }
    const given = [...graph.input, ...graph.initializer].map(({ name }) => name);
    this.#names = new Set([...given, ...this.#producers.keys()]);
  }

  /** The node that gives `name`, if it is one of these standard operators. */
  producer(name: string, ...opTypes: string[]): NodeProto | undefined {
    return ifOneOf(this.#producers.get(name), opTypes);
  }

  /** The node that reads `name`, if it is one of these standard operators and nothing else needs the value. */
  soleReader(name: string, ...opTypes: string[]): NodeProto | undefined {
    const readers = this.#readers.get(name);
    return readers?.length === 1 && !this.#outputs.has(name) ? ifOneOf(readers[0], opTypes) : undefined;
  }

  /** A name that no value has yet. */
  freshName(wanted: string): string {
    let name = wanted;
    for (let copy = 2; this.#names.has(name); copy++) name = `${wanted}_${copy}`;
    this.#names.add(name);
    return name;
  }
}

function ifOneOf(node: NodeProto | undefined, opTypes: readonly string[]): NodeProto | undefined {
  return node && isStandard(node) && opTypes.includes(node.opType) ? node : undefined;
}
