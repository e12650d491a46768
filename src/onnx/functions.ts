// Replaces calls of a model's own functions with their bodies.

import { describe, fail } from "../core/errors.js";
import type { Model } from "./format/file.js";
import type { AttributeProto, FunctionProto, GraphProto, NodeProto } from "./format/proto.js";
import { create } from "./format/schema.js";
import { placeOf } from "./order.js";

/** Of calls and subgraphs, one inside another. */
const MAX_DEPTH = 64;

/** A few functions that each call the next twice would otherwise make more nodes than memory holds. */
const MAX_NODES = 200_000;

/** One call: how the names and attributes of the body translate. */
interface Call {
  readonly name: string;
  rename(name: string): string;
  readonly attributes: ReadonlyMap<string, AttributeProto>;
}

export function inlineFunctions(model: Model): void {
  if (model.functions.length === 0) return;
  const keyOf = (domain: string, name: string, overload: string): string => `${domain}\0${name}\0${overload}`;
  const functions = new Map(model.functions.map((each) => [keyOf(each.domain, each.name, each.overload), each]));
  let calls = 0;
  let inlined = 0;

  function expand(nodes: readonly NodeProto[], call: Call | undefined, depth: number): NodeProto[] {
    return nodes.flatMap((original) => {
      const node = call ? instantiate(original, call) : original;
      if (depth > MAX_DEPTH) {
        fail("LIMIT", `ONNX: functions recurse, or nest past the limit of ${MAX_DEPTH}, in ${placeOf(node)}`);
      }
      if (depth > 0 && ++inlined > MAX_NODES) {
        fail("LIMIT", `ONNX: functions expand past the limit of ${MAX_NODES} nodes, in ${placeOf(node)}`);
      }
      node.attribute = node.attribute.flatMap((attribute) => {
        if (call && attribute.refAttrName) {
          const given = call.attributes.get(attribute.refAttrName);
          return given ? { ...given, name: attribute.name } : [];
        }
        return attribute.g ? { ...attribute, g: expandGraph(attribute.g, call, depth + 1) } : attribute;
      });
      const callee = functions.get(keyOf(node.domain, node.opType, node.overload));
      return callee ? expandCall(node, callee, depth + 1) : node;
    });
  }

  function expandGraph(graph: GraphProto, call: Call | undefined, depth: number): GraphProto {
    const renamed = <Named extends { name: string }>(named: Named): Named =>
      call ? { ...named, name: call.rename(named.name) } : named;
    return {
      ...graph,
      node: expand(graph.node, call, depth),
      input: graph.input.map(renamed),
      output: graph.output.map(renamed),
      initializer: graph.initializer.map(renamed),
      sparseInitializer: graph.sparseInitializer.map((each) => ({
        ...each,
        values: each.values && renamed(each.values),
      })),
    };
  }

  function expandCall(node: NodeProto, callee: FunctionProto, depth: number): NodeProto[] {
    if (node.input.length > callee.input.length || node.output.length > callee.output.length) {
      fail("FORMAT", `ONNX: too many inputs or outputs for the function ${describe(callee.name)}, in ${placeOf(node)}`);
    }
    const prefix = `${callee.name}#${calls++}/`;
    const bound = new Map(callee.input.map((name, i) => [name, node.input[i] ?? ""]));
    const call: Call = {
      name: node.name || prefix.slice(0, -1),
      rename: (name) => name && (bound.get(name) ?? prefix + name),
      attributes: new Map([...callee.attributeProto, ...node.attribute].map((each) => [each.name, each])),
    };
    // A function may return an input, or one value twice, so each result gets a node of its own.
    const results = node.output.map((name, i) =>
      create("node", { name: call.name, opType: "Identity", input: [call.rename(callee.output[i])], output: [name] }),
    );
    return [...expand(callee.node, call, depth), ...results];
  }

  model.graph = expandGraph(model.graph, undefined, 0);
  // The model's own imports come last, and so win.
  model.opsetImport = [...model.functions.flatMap(({ opsetImport }) => opsetImport), ...model.opsetImport];
  model.functions = [];
}

function instantiate(node: NodeProto, call: Call): NodeProto {
  const name = `${call.name}/${node.name || node.opType}`;
  return { ...node, name, input: node.input.map(call.rename), output: node.output.map(call.rename) };
}
