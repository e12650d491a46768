// What each storage is to a list of nodes, and from when to when.

import type { BufferRole, PlanBuffer } from "../core/backend.js";
import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";

/** The traced storages that stand for what a run is given. All other traced storages are temporaries. */
export interface Boundary {
  readonly inputs: readonly Storage[];
  readonly outputs: readonly Storage[];
  readonly weights: readonly Storage[];
}

type Growing = { -readonly [Field in keyof PlanBuffer]: PlanBuffer[Field] };

/** A buffer for each storage of the boundary and of the nodes. Those of one role are numbered from 0. */
export function buffersOf(nodes: readonly Node[], { inputs, outputs, weights }: Boundary): Map<Storage, PlanBuffer> {
  const buffers = new Map<Storage, Growing>();
  const counts = { input: 0, output: 0, weight: 0, constant: 0, state: 0, temporary: 0 };
  const add = (storage: Storage, role: BufferRole): Growing => {
    const buffer = { role, number: counts[role]++, first: Infinity, last: -1, isWritten: false };
    buffers.set(storage, buffer);
    return buffer;
  };
  const use = (storage: Storage, index: number): Growing => {
    const buffer = buffers.get(storage) ?? add(storage, roleWithin(storage));
    buffer.first = Math.min(buffer.first, index);
    buffer.last = index;
    return buffer;
  };

  for (const storage of inputs) add(storage, "input");
  for (const storage of outputs) add(storage, "output");
  for (const storage of weights) add(storage, "weight");
  nodes.forEach(({ inputs, outputs }, index) => {
    for (let i = 0; i < inputs.length; i++) if (inputs[i]) use((inputs[i] as Value).storage, index);
    for (let i = 0; i < outputs.length; i++) use(outputs[i].storage, index).isWritten = true;
  });
  return buffers;
}

function roleWithin({ traced, constant }: Storage): BufferRole {
  if (traced) return "temporary";
  return constant ? "constant" : "state";
}
