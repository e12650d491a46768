// A graph as it runs: instructions over numbered slots.

import { releaseAll } from "../core/counted.js";
import { fail, locate } from "../core/errors.js";
import { closeFrame, openFrame } from "../core/frame.js";
import { mode } from "../core/mode.js";
import { Value } from "../core/value.js";
import { isKnown } from "../ops/transfer.js";
import { fold } from "./fold.js";
import type { Flow, Item, Pausing, Planner } from "./operator.js";
import { mustPause } from "./pacing.js";

/** The slot of an input that is left out. It always holds undefined. */
export const ABSENT = 0;

/** One node of the graph. */
export interface Instruction {
  readonly opType: string;
  readonly place: string;
  /** Two instructions with one identity compute the same function of their inputs. */
  readonly identity: string;
  readonly isRandom?: boolean;
  /** How many bytes of constants it reads, those that its operator took at load too. */
  readonly constantBytes: number;
  readonly inputs: readonly number[];
  /** What its subgraphs read from this graph. */
  readonly captured: readonly number[];
  readonly outputs: readonly number[];
  /** The computed slots that no later instruction reads. */
  readonly dead: number[];
  /** It has one of these. `evaluate` runs in a frame; `flow` may pause, and retains its results. */
  readonly evaluate?: (inputs: Item[]) => readonly Item[];
  readonly flow?: Flow;
}

export interface GraphProgram {
  /** The slots as a run begins: the constants, and undefined elsewhere. */
  readonly initial: readonly Item[];
  readonly inputs: readonly number[];
  readonly outputs: readonly number[];
  readonly instructions: readonly Instruction[];
}

/**
 * Borrows `inputs`. The caller must release the results. Without a planner it applies each node's ops in turn, as
 * autograd and an enclosing trace need.
 */
export function* runProgram(program: GraphProgram, inputs: readonly Item[], planner?: Planner): Pausing<Item[]> {
  const { initial, instructions } = program;
  const slots = initial.slice();
  for (let i = 0; i < inputs.length; i++) slots[program.inputs[i]] = inputs[i]?.retain();
  try {
    for (let next = 0; next < instructions.length; ) {
      if (next > 0 && mustPause()) yield;
      const instruction = instructions[next];
      if (instruction.flow) {
        store(instruction, yield* runFlow(instruction, slots, planner), slots);
        next++;
      } else if (planner) next = yield* planner.runSegment(program, next, slots);
      else {
        execute(instruction, slots);
        next++;
      }
    }
    return program.outputs.map((slot) => slots[slot]?.retain());
  } finally {
    for (let slot = 0; slot < slots.length; slot++) if (slots[slot] !== initial[slot]) slots[slot]?.release();
  }
}

/** Applies one instruction's ops. */
export function execute(instruction: Instruction, slots: Item[]): void {
  const mark = openFrame();
  try {
    const results = evaluate(instruction, gather(slots, instruction.inputs));
    store(
      instruction,
      instruction.outputs.map((_, i) => results[i]?.retain()),
      slots,
    );
  } finally {
    closeFrame(mark);
  }
}

/** The results of one instruction, in the current frame. Arithmetic on shapes is done at once, even during a trace. */
export function evaluate({ place, isRandom, evaluate }: Instruction, inputs: Item[]): readonly Item[] {
  const outerPlace = mode.place;
  mode.place = place;
  try {
    // An export must see this arithmetic, to write it out for every size.
    const folds = !isRandom && !mode.tracer?.lowering && inputs.every(isKnownOrAbsent);
    return (folds && evaluate ? fold(evaluate, inputs) : evaluate?.(inputs)) ?? [];
  } catch (error) {
    throw locate(error, place);
  } finally {
    mode.place = outerPlace;
  }
}

function isKnownOrAbsent(item: Item): boolean {
  return item === undefined || (item instanceof Value && isKnown(item));
}

/** Takes over one count of each result. */
function store({ outputs, dead }: Instruction, results: readonly Item[], slots: Item[]): void {
  for (let i = 0; i < outputs.length; i++) slots[outputs[i]] = results[i];
  clear(slots, dead);
}

export function clear(slots: Item[], dead: readonly number[]): void {
  for (let i = 0; i < dead.length; i++) {
    slots[dead[i]]?.release();
    slots[dead[i]] = undefined;
  }
}

function* runFlow(instruction: Instruction, slots: readonly Item[], planner: Planner | undefined): Pausing<Item[]> {
  const { place, inputs, captured, outputs, flow } = instruction;
  try {
    const results = flow ? yield* flow(gather(slots, inputs), { captured: gather(slots, captured), planner }) : [];
    releaseAll(results.splice(outputs.length));
    if (results.length === outputs.length) return results;
    releaseAll(results);
    return fail("FORMAT", `ONNX: the node has ${outputs.length} outputs, but its graph gives ${results.length}`);
  } catch (error) {
    throw locate(error, place);
  }
}

export function gather(slots: readonly Item[], indices: readonly number[]): Item[] {
  return indices.map((slot) => slots[slot]);
}
