// A graph as it runs: steps over numbered slots.

import { releaseAll } from "../core/counted.js";
import { fail, locate } from "../core/errors.js";
import { closeFrame, openFrame } from "../core/frame.js";
import { mode } from "../core/mode.js";
import type { Item, Pausing } from "./operator.js";

/** The slot of an input that is left out. It always holds undefined. */
export const ABSENT = 0;

/** Tracing this many nodes takes well under a millisecond. */
const STEPS_PER_PAUSE = 64;

export interface Step {
  readonly place: string;
  readonly inputs: readonly number[];
  /** What its subgraphs read from this graph. */
  readonly captured: readonly number[];
  readonly outputs: readonly number[];
  /** The computed slots that no later step reads. */
  readonly dead: number[];
  /** It has one of these. `evaluate` runs in a frame; `flow` may pause, and retains its results. */
  readonly evaluate?: (inputs: Item[]) => readonly Item[];
  readonly flow?: (inputs: Item[], captured: Item[]) => Pausing<Item[]>;
}

export interface Program {
  /** The slots as a run begins: the constants, and undefined elsewhere. */
  readonly initial: readonly Item[];
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  readonly steps: readonly Step[];
}

/** Borrows `inputs`. The caller must release the results. */
export function* runProgram(program: Program, inputs: readonly Item[]): Pausing<Item[]> {
  const slots = program.initial.slice();
  const { steps } = program;
  program.inputs.forEach((slot, i) => {
    slots[slot] = inputs[i];
  });
  try {
    for (let next = 0; next < steps.length; ) {
      const step = steps[next];
      if (step.flow) {
        store(step, yield* runFlow(step, slots), slots);
        next++;
      } else next = runStretch(steps, next, slots);
      if (next < steps.length) yield;
    }
    return program.outputs.map((slot) => slots[slot]?.retain());
  } finally {
    releaseComputed(steps, slots);
  }
}

/** Runs steps up to the next pause, and returns where it stopped. It is no generator, which engines optimize late. */
function runStretch(steps: readonly Step[], first: number, slots: Item[]): number {
  const end = Math.min(first + STEPS_PER_PAUSE, steps.length);
  let next = first;
  for (; next < end && !steps[next].flow; next++) {
    const step = steps[next];
    store(step, evaluateStep(step, gather(slots, step.inputs)), slots);
  }
  return next;
}

function store({ outputs, dead }: Step, results: readonly Item[], slots: Item[]): void {
  for (let i = 0; i < outputs.length; i++) slots[outputs[i]] = results[i];
  for (let i = 0; i < dead.length; i++) {
    slots[dead[i]]?.release();
    slots[dead[i]] = undefined;
  }
}

/** One retained result for each of the step's outputs. */
export function evaluateStep(
  { place, outputs, evaluate }: Pick<Step, "place" | "outputs" | "evaluate">,
  inputs: Item[],
): Item[] {
  const mark = openFrame();
  const outerPlace = mode.place;
  mode.place = place;
  try {
    const results = evaluate?.(inputs) ?? [];
    return outputs.map((_, i) => results[i]?.retain());
  } catch (error) {
    throw locate(error, place);
  } finally {
    mode.place = outerPlace;
    closeFrame(mark);
  }
}

function* runFlow({ place, inputs, captured, outputs, flow }: Step, slots: readonly Item[]): Pausing<Item[]> {
  try {
    const results = flow ? yield* flow(gather(slots, inputs), gather(slots, captured)) : [];
    releaseAll(results.splice(outputs.length));
    if (results.length === outputs.length) return results;
    releaseAll(results);
    return fail("FORMAT", `ONNX: the node has ${outputs.length} outputs, but its graph gives ${results.length}`);
  } catch (error) {
    throw locate(error, place);
  }
}

function releaseComputed(steps: readonly Step[], slots: readonly Item[]): void {
  for (const { outputs } of steps) for (let i = 0; i < outputs.length; i++) slots[outputs[i]]?.release();
}

function gather(slots: readonly Item[], indices: readonly number[]): Item[] {
  return indices.map((slot) => slots[slot]);
}
