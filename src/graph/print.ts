// A plan as text and as Graphviz.

import type { PlanBuffer } from "../core/backend.js";
import { isNodeOf, type Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { chainOp } from "../ops/chain.js";
import type { EpilogueAttrs } from "../ops/epilogue.js";

/** Names come from users' files, and a control character in one could drive a terminal or break a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, "\uFFFD");
}

function whereItRuns(node: Node): string {
  return node.outputs[0].backend.leavesDevice(node) ? " (on the CPU)" : "";
}

export function opNameOf(node: Node): string {
  return node.op.name + whereItRuns(node);
}

/** The op's name, with what was fused into it. */
export function titleOf(node: Node): string {
  if (isNodeOf(node, chainOp)) return `chain(${node.attrs.links.map((link) => link.op.name).join(" ")})`;
  const kind = (node.attrs as EpilogueAttrs | undefined)?.activation?.kind;
  return printable(kind ? `${node.op.name}+${kind}` : node.op.name) + whereItRuns(node);
}

type Buffers = ReadonlyMap<Storage, PlanBuffer>;

const PREFIXES = { input: "in", output: "out", temporary: "t", weight: "c", constant: "c", state: "w" };

function namer(buffers: Buffers): (storage: Storage) => string {
  return (storage) => {
    const { role, number } = buffers.get(storage) as PlanBuffer;
    return PREFIXES[role] + number;
  };
}

export function planToText(nodes: readonly Node[], buffers: Buffers): string {
  const nameOf = namer(buffers);
  const show = (value: Value | undefined): string =>
    value ? String(value.literal ?? `${nameOf(value.storage)}: ${value}`) : "_";
  const lines = nodes.map((node) => {
    const inputs = node.inputs.slice(0, node.inputs.findLastIndex(Boolean) + 1).map(show);
    const line = `${node.outputs.map(show).join(", ")} = ${titleOf(node)}(${inputs.join(", ")})`;
    return node.place ? `${line}  # ${printable(node.place)}` : line;
  });
  return lines.join("\n");
}

/** Graphviz reads backslash escapes and HTML entities in a label. */
function quoted(...lines: string[]): string {
  return `"${lines.map((line) => printable(line).replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;")).join("\\n")}"`;
}

/** Solid edges carry values. A dashed one orders a write after an earlier read or write of the same storage. */
export function planToDot(nodes: readonly Node[], buffers: Buffers): string {
  const nameOf = namer(buffers);
  const lines = new Set(["node [shape=box]"]);
  const states = new Map<Storage, { writer?: string; readers: string[] }>();
  nodes.forEach((node, index) => {
    const id = `n${index}`;
    lines.add(`${id} [label=${quoted(titleOf(node), ...(node.place ? [node.place] : []))}]`);
    for (const input of node.inputs) {
      if (!input || input.literal !== undefined) continue;
      const state = states.get(input.storage) ?? { readers: [] };
      if (!state.writer) lines.add(`${nameOf(input.storage)} [shape=ellipse]`);
      lines.add(`${state.writer ?? nameOf(input.storage)} -> ${id} [label=${quoted(`${input}`)}]`);
      state.readers.push(id);
      states.set(input.storage, state);
    }
    for (const { storage } of node.outputs) {
      const { writer, readers = [] } = states.get(storage) ?? {};
      for (const before of [writer, ...readers])
        if (before && before !== id) lines.add(`${before} -> ${id} [style=dashed]`);
      states.set(storage, { writer: id, readers: [] });
    }
  });
  for (const [storage, { role }] of buffers) {
    const writer = role === "output" && states.get(storage)?.writer;
    if (writer) lines.add(`${nameOf(storage)} [shape=ellipse]`).add(`${writer} -> ${nameOf(storage)}`);
  }
  return `digraph plan {\n${[...lines].map((line) => `  ${line};\n`).join("")}}\n`;
}
