// A run of instructions that is planned as one function of the slots that it reads.

import type { Storage } from "../core/storage.js";
import { Value } from "../core/value.js";
import type { BoundPlan } from "../graph/plan.js";
import { signatureOf } from "../graph/plan-cache.js";
import { keyOf, type PurePlan } from "../graph/pure-plan.js";
import { isKnown } from "../ops/transfer.js";
import { ABSENT, type GraphProgram, type Instruction } from "./program.js";

/** The small float and 8-bit constants of these differ from layer to layer, and no rewrite reads them. */
const TAKES_SMALL_WEIGHTS = /Conv|MatMul|Gemm|Quantiz|QLinear|Norm/;

/** What a constant is to a plan that has it built in. */
export function identityOf(constant: Value): string {
  return isKnown(constant)
    ? keyOf(constant)
    : `${signatureOf(constant)} ${constant.offset} #${constant.storage.serial}`;
}

/** The plan that a segment ran last. It stays until it is released, whatever the cache evicts. */
export interface LatestPlan {
  readonly pure: PurePlan;
  readonly bound: BoundPlan;
  release(): void;
}

export class Segment {
  readonly instructions: readonly Instruction[];
  /** The computed slots that it reads and does not write. */
  readonly inputs: number[] = [];
  /** The slots of the constants that its plans are bound to. The others are built in. */
  readonly weights: number[] = [];
  readonly weightStorages: Storage[];
  /** The slots that it writes and that are read after it. */
  readonly outputs: number[];
  /** The inputs that nothing after it reads. */
  readonly dead: number[];
  /** The indices of the inputs whose elements it reads on the host. A plan holds for those elements alone. */
  readonly guards: number[];
  /** Segments with the same structure are twins: they differ only in their weights, and share their plans. */
  readonly structure: string;
  /** How many plans were traced for its guards. */
  traces = 0;
  latest: LatestPlan | undefined;

  /** `results` has the program's outputs, and `guarded` the slots that it is known to read on the host. */
  constructor(
    readonly program: GraphProgram,
    readonly first: number,
    readonly end: number,
    readonly results: ReadonlySet<number>,
    guarded: readonly number[],
  ) {
    const instructions = program.instructions.slice(first, end);
    const written = instructions.flatMap(({ outputs }) => outputs);
    const dead = new Set(instructions.flatMap(({ dead }) => dead));
    const mayDiffer = new Set(
      instructions.flatMap(({ opType, inputs }) => (TAKES_SMALL_WEIGHTS.test(opType) ? inputs : [])),
    );

    const names = new Map<number, string>([[ABSENT, ""]]);
    for (const [i, slot] of written.entries()) names.set(slot, `t${i}`);
    const nameOutside = (slot: number): string => {
      const constant = program.initial[slot];
      if (!constant) return `in${this.inputs.push(slot)}`;
      if (!(constant instanceof Value)) return `#${constant.serial}`;
      const isSetting = isKnown(constant) && (!mayDiffer.has(slot) || /int(32|64)|bool/.test(constant.dtype));
      if (isSetting || guarded.includes(slot)) return identityOf(constant);
      return `w${this.weights.push(slot)} ${signatureOf(constant)} ${constant.offset} ${constant.storage.bytes}`;
    };
    const nameOf = (slot: number): string => {
      if (!names.has(slot)) names.set(slot, nameOutside(slot));
      return names.get(slot) as string;
    };
    const fateOf = (slot: number): string => (dead.has(slot) ? "" : results.has(slot) ? "result" : "kept");
    this.structure = JSON.stringify(
      instructions.map(({ identity, inputs, outputs }) => [identity, inputs.map(nameOf), outputs.map(fateOf)]),
    );

    this.instructions = instructions;
    this.weightStorages = this.weights.map((slot) => (program.initial[slot] as Value).storage);
    this.outputs = written.filter((slot) => !dead.has(slot));
    this.dead = this.inputs.filter((slot) => dead.has(slot));
    this.guards = this.inputs.flatMap((slot, i) => (guarded.includes(slot) ? i : []));
  }
}
