// A graph as it runs: steps over numbered slots.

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
    for (let i = 0; i < steps.length; i++) {
      const step = steps[i];
      const results = step.flow ? yield* runFlow(step, slots) : evaluateStep(step, gather(slots, step.inputs));
      for (let j = 0; j < step.outputs.length; j++) slots[step.outputs[j]] = results[j];
      for (const slot of step.dead) {
        slots[slot]?.release();
        slots[slot] = undefined;
      }
      if (i % STEPS_PER_PAUSE === STEPS_PER_PAUSE - 1) yield;
    }
    return program.outputs.map((slot) => slots[slot]?.retain());
  } finally {
    for (const step of steps) for (const slot of step.outputs) slots[slot]?.release();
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

function gather(slots: readonly Item[], indices: readonly number[]): Item[] {
  return indices.map((slot) => slots[slot]);
}

export function releaseAll(items: readonly Item[]): void {
  for (const item of items) item?.release();
}
