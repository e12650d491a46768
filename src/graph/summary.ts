// What users see of the plans that a call ran, as if they were one.

import type { Node } from "../core/op.js";
import type { Storage } from "../core/storage.js";
import type { Value } from "../core/value.js";
import { buffersOf } from "./buffers.js";
import { mapValues, movedTo, tracedStorage } from "./descriptors.js";
import type { BoundPlan } from "./plan.js";
import { opNameOf, planToDot, planToText } from "./print.js";

/** What a compiled function or a model runs, for one set of input shapes. */
export interface PlanSummary {
  /** The name of each op, in the order that they run. */
  readonly ops: readonly string[];
  /** The memory that all intermediate values share. */
  readonly arenaBytes: number;
  /** The most bytes of intermediate values that are needed at once: no arena could be smaller. */
  readonly liveBytes: number;
  /** One line for each node. */
  toString(): string;
  /** The graph in Graphviz's DOT language. */
  toDot(): string;
}

/**
 * One run of a plan, or of a node that has none. A storage that two calls have among their parameters carries a value
 * from one to the other.
 */
export interface PlanCall {
  readonly ran: BoundPlan | Node;
  readonly parameters: readonly Storage[];
}

/** `inputs` and `outputs` are those of the whole. The storages and the plans may have been freed. */
export function summarize(
  calls: readonly PlanCall[],
  inputs: readonly Storage[],
  outputs: readonly Storage[],
): PlanSummary {
  const standIn = standIns();
  const nodesByCall = calls.map(({ ran, parameters }) => {
    if ("op" in ran) {
      const passed = (value: Value): Value =>
        parameters.includes(value.storage) ? movedTo(value, standIn(value.storage)) : value;
      return [{ ...ran, inputs: mapValues(ran.inputs, passed), outputs: mapValues(ran.outputs, passed) }];
    }
    const { plan, weights, placeOf } = ran;
    const temporary = standIns();
    const renamed = (value: Value): Value => {
      const buffer = plan.buffers.get(value.storage);
      if (buffer?.role === "input" || buffer?.role === "output") {
        return movedTo(value, standIn(parameters[plan.parameterIndexOf(buffer)]));
      }
      if (buffer?.role === "weight") return movedTo(value, weights[buffer.number]);
      return buffer?.role === "temporary" ? movedTo(value, temporary(value.storage)) : value;
    };
    return plan.nodes.map((node) => ({
      ...node,
      inputs: mapValues(node.inputs, renamed),
      outputs: mapValues(node.outputs, renamed),
      place: placeOf(node),
    }));
  });
  const nodes = nodesByCall.flat();
  const buffers = buffersOf(nodes, { inputs: inputs.map(standIn), outputs: outputs.map(standIn), weights: [] });

  // What passes from one call to another lies beside the arena, from the call that writes it to the last that reads it.
  const [born, died] = [new Float64Array(nodes.length), new Float64Array(nodes.length)];
  for (const storage of new Set(calls.flatMap(({ parameters }) => parameters.map(standIn)))) {
    const buffer = buffers.get(storage);
    if (buffer?.role !== "temporary") continue;
    born[buffer.first] += storage.bytes;
    died[buffer.last] += storage.bytes;
  }
  let [start, beside, arenaBytes, liveBytes] = [0, 0, 0, 0];
  for (const [call, { ran }] of calls.entries()) {
    const executable = "op" in ran ? { arenaBytes: 0, liveBytes: 0 } : ran.plan.executable;
    const end = start + nodesByCall[call].length;
    for (let i = start; i < end; i++) beside += born[i];
    arenaBytes = Math.max(arenaBytes, beside + executable.arenaBytes);
    liveBytes = Math.max(liveBytes, beside + executable.liveBytes);
    for (; start < end; start++) beside -= died[start];
  }
  return {
    ops: nodes.map(opNameOf),
    arenaBytes,
    liveBytes,
    toString: () => planToText(nodes, buffers),
    toDot: () => planToDot(nodes, buffers),
  };
}

/** Gives each storage a traced one to stand for it, the same each time. */
function standIns(): (storage: Storage) => Storage {
  const known = new Map<Storage, Storage>();
  return (storage) => {
    if (!known.has(storage)) known.set(storage, tracedStorage(storage.backend, storage.bytes));
    return known.get(storage) as Storage;
  };
}
