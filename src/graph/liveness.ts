// One walk from the end of a trace, which drops dead code and gives each generation of a storage a name of its own.

import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import { coversStorage, type Value } from "../core/value.js";
import { copyOp } from "../ops/copy.js";
import type { Boundary } from "./buffers.js";
import { mapValues, movedTo, tracedStorage, withValues } from "./descriptors.js";

/**
 * Keeps the nodes whose writes are seen. Where a copy overwrites all of a traced storage, as the in-place ops do,
 * what was there before becomes another storage: both are then written once, and rewrites can work on them.
 */
export function keepLive(nodes: readonly Node[], boundary: Boundary): Node[] {
  const inputs = new Set(boundary.inputs);
  const live = new Set<Storage>([...inputs, ...boundary.outputs]);
  const earlierNames = new Map<Storage, Storage>();
  const nameOf = (storage: Storage): Storage => earlierNames.get(storage) ?? storage;
  const rename = (value: Value): Value =>
    earlierNames.has(value.storage) ? movedTo(value, nameOf(value.storage)) : value;
  const isSeen = ({ storage }: Value): boolean => !storage.traced || live.has(nameOf(storage));

  const kept: Node[] = [];
  for (let index = nodes.length - 1; index >= 0; index--) {
    const node = nodes[index];
    if (!node.outputs.some(isSeen)) continue;
    const outputs = mapValues(node.outputs, rename);
    const [target] = node.outputs;
    const { storage } = target;
    if (node.op === copyOp && storage.version > 0 && storage.traced && !inputs.has(storage) && coversStorage(target)) {
      earlierNames.set(storage, tracedStorage(storage.backend, storage.bytes));
    }
    const renamed = withValues(node, mapValues(node.inputs, rename), outputs);
    for (const input of renamed.inputs) if (input) live.add(input.storage);
    kept.push(renamed);
  }
  return kept.reverse();
}
