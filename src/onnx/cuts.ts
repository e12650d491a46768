// Where a graph is cut into segments, each of which is planned by itself. Layers that repeat must be cut alike, so that
// they share plans, and no cut may fall inside what a rewrite would fuse.

import type { GraphProgram, Instruction } from "./program.js";

/** Nothing that comes before these is fused into them, so a segment may begin with one. */
const PRODUCTS = /Conv|MatMul|Gemm|Linear$|LSTM|GRU|RNN|Attention|MoE/;

/** Tests lower these, so that small graphs are cut too. */
export const cutLimits = {
  /** A product with smaller weights costs little more than the call of one more plan does. */
  leastWeightBytes: 8192,
  /** A segment is planned without a pause, which for this many nodes takes some 20 ms. */
  mostInstructions: 512,
};

export function isLargeProduct({ opType, constantBytes }: Instruction): boolean {
  return constantBytes >= cutLimits.leastWeightBytes && PRODUCTS.test(opType) && !opType.endsWith("QuantizeLinear");
}

/** The indices of the instructions that begin a segment. One with graphs inside belongs to none. */
export function cutsOf({ instructions, initial, outputs }: GraphProgram): Set<number> {
  const readers = new Map<number, Set<Instruction>>();
  for (const instruction of instructions) {
    for (const slot of [...instruction.inputs, ...instruction.captured]) {
      readers.set(slot, (readers.get(slot) ?? new Set<Instruction>()).add(instruction));
    }
  }
  const results = new Set(outputs);
  /** A value with one reader may never exist in memory, unless that reader is a product, which wants it there. */
  const mayBeFused = (slot: number): boolean => {
    const [reader, other] = [...(readers.get(slot) ?? [])].filter((each) => !readsOnlyShape(each));
    return reader !== undefined && !other && !reader.flow && !isLargeProduct(reader) && !results.has(slot);
  };

  const cuts = new Set([0, instructions.length]);
  let first = 0;
  let wasHeldBack = false;
  /** Of the present segment: what its products read, what follows from their results, and which of that is in mid-fusion. */
  const [operands, following, open] = [new Set<number>(), new Set<number>(), new Set<number>()];
  instructions.forEach((instruction, index) => {
    const { inputs, flow } = instruction;
    const isProduct = isLargeProduct(instruction);
    // Products of one operand, such as a query's and a key's, stay together: fewer plans run sooner.
    const mayBegin = isProduct && !operands.has(inputs[0]);
    // A fusion may hold back one cut but not two, or a residual that only the next sum reads would join all the layers.
    const begins = mayBegin && (open.size === 0 || wasHeldBack);
    wasHeldBack ||= mayBegin;
    if (begins || flow || instructions[index - 1]?.flow || index - first >= cutLimits.mostInstructions) {
      cuts.add(index);
      first = index;
      wasHeldBack = false;
      for (const slots of [operands, following, open]) slots.clear();
    }
    if (readsOnlyShape(instruction)) return;
    for (const slot of inputs) open.delete(slot);
    if (isProduct && !initial[inputs[0]]) operands.add(inputs[0]);
    if (!isProduct && !inputs.some((slot) => following.has(slot))) return;
    for (const slot of instruction.outputs) {
      following.add(slot);
      if (mayBeFused(slot)) open.add(slot);
    }
  });
  return cuts;
}

function readsOnlyShape({ opType }: Instruction): boolean {
  return opType === "Shape" || opType === "Size";
}
