// A plan as text and as Graphviz.

import { isNodeOf, type Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { chainOp } from "../ops/chain.js";
import type { EpilogueAttrs } from "../ops/epilogue.js";
import type { Boundary } from "./liveness.js";

/** Names come from users' files, and a control character in one could drive a terminal or break a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, "\uFFFD");
}

/** The op's name, with what was fused into it. */
export function titleOf(node: Node): string {
  if (isNodeOf(node, chainOp)) return `chain(${node.attrs.links.map((link) => link.op.name).join(" ")})`;
  const kind = (node.attrs as EpilogueAttrs | undefined)?.activation?.kind;
  return printable(kind ? `${node.op.name}+${kind}` : node.op.name);
}

/** `in0` and `out0` at the boundary, `t0` in the arena, `c0` for a constant and `w0` for other state. */
function namer({ inputs, outputs }: Boundary): (storage: Storage) => string {
  const names = new Map<Storage, string>();
  for (const [i, storage] of inputs.entries()) names.set(storage, `in${i}`);
  for (const [i, storage] of outputs.entries()) names.set(storage, `out${i}`);
  const counts = { t: 0, c: 0, w: 0 };
  return (storage) => {
    const kind = storage.traced ? "t" : storage.constant ? "c" : "w";
    if (!names.has(storage)) names.set(storage, `${kind}${counts[kind]++}`);
    return names.get(storage) as string;
  };
}

export function planToText(nodes: readonly Node[], boundary: Boundary): string {
  const nameOf = namer(boundary);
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
export function planToDot(nodes: readonly Node[], boundary: Boundary): string {
  const nameOf = namer(boundary);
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
  for (const storage of boundary.outputs) {
    const writer = states.get(storage)?.writer;
    if (writer) lines.add(`${nameOf(storage)} [shape=ellipse]`).add(`${writer} -> ${nameOf(storage)}`);
  }
  return `digraph plan {\n${[...lines].map((line) => `  ${line};\n`).join("")}}\n`;
}
