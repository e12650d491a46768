// All that follows the matrix products in a step of an LSTM or a GRU, as one op each way.

import { applyAll } from "../core/apply.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { sigmoid } from "./activation.js";
import { add, mul, square, sub } from "./arithmetic.js";
import { scalar } from "./copy.js";
import { cat, chunk, split } from "./join.js";
import { tanh } from "./unary.js";
import { narrow } from "./view.js";

export type GateActivation = (x: Value) => Value;

const throughSigmoid = (grad: Value, y: Value): Value => mul(grad, mul(y, sub(1, y)));
const throughTanh = (grad: Value, y: Value): Value => mul(grad, sub(1, square(y)));

/** The gates [input, forget, cell, output], and the next memory. */
function openLstm(sums: Value, memory: Value): Value[] {
  const [taken, kept, fresh, emitted] = chunk(sums, 4, 1).map((sum, i) => (i === 2 ? tanh(sum) : sigmoid(sum)));
  return [taken, kept, fresh, emitted, add(mul(kept, memory), mul(taken, fresh))];
}

/** From the gates' sums [N, 4 * H] and the memory [N, H], the next output and the next memory. */
export const lstmGatesOp: Op<readonly [sums: Value, memory: Value], undefined> = {
  name: "lstmGates",
  infer: ([, { dtype, shape }]) => [
    { dtype, shape },
    { dtype, shape },
  ],
  expand([sums, memory]) {
    const [, , , emitted, next] = openLstm(sums, memory);
    return [mul(emitted, tanh(next)), next];
  },
  saves: [
    [0, 1],
    [0, 1],
  ],
  gradient: ({ grad, grads, inputs }) => applyAll(lstmGatesBackwardOp, [...inputs, grad, grads[1]], undefined),
  flops: ([, memory]) => 9 * memory.numel,
};

/** The gradients of the sums and of the memory. It opens the gates again, so that the forward pass saves no more. */
export const lstmGatesBackwardOp: Op<
  readonly [sums: Value, memory: Value, gradOutput: Value, gradNext: Value | undefined],
  undefined
> = {
  name: "lstmGatesBackward",
  infer: ([sums, memory]) => [sums, memory].map(({ dtype, shape }) => ({ dtype, shape })),
  expand([sums, memory, gradOutput, gradNext]) {
    const [taken, kept, fresh, emitted, next] = openLstm(sums, memory);
    const shown = tanh(next);
    const fromOutput = throughTanh(mul(gradOutput, emitted), shown);
    const total = gradNext ? add(fromOutput, gradNext) : fromOutput;
    const gates = [
      throughSigmoid(mul(total, fresh), taken),
      throughSigmoid(mul(total, memory), kept),
      throughTanh(mul(total, taken), fresh),
      throughSigmoid(mul(gradOutput, shown), emitted),
    ];
    return [cat(gates, 1), mul(total, kept)];
  },
  flops: ([, memory]) => 28 * memory.numel,
};

/**
 * The input's projection [N, 3 * H], the last output [N, H], and its projection [N, 3 * H]. Where the reset gate comes
 * before the product, the last third of that is given apart, and the gate is not applied again.
 */
export type GruInputs = readonly [projected: Value, hidden: Value, recalled: Value, recalledNew: Value | undefined];

/** The gates [reset, update, new], and what the reset gate scales. */
function openGru([projected, hidden, recalled, recalledNew]: GruInputs, gate = sigmoid, candidate = tanh) {
  const part = (x: Value, index: number): Value => narrow(x, 1, index * hidden.shape[1], hidden.shape[1]);
  const open = (index: number): Value => gate(add(part(recalled, index), part(projected, index)));
  const [reset, scaled] = recalledNew
    ? [scalar(hidden.backend, hidden.dtype, 1), recalledNew]
    : [open(0), part(recalled, 2)];
  return { reset, kept: open(1), fresh: candidate(add(part(projected, 2), mul(reset, scaled))), scaled };
}

/** A GRU's next output, in separate ops. */
export function gruOutput(inputs: GruInputs, gate?: GateActivation, candidate?: GateActivation): Value {
  const { kept, fresh } = openGru(inputs, gate, candidate);
  return add(fresh, mul(kept, sub(inputs[1], fresh)));
}

export const gruGatesOp: Op<GruInputs, undefined> = {
  name: "gruGates",
  infer: ([, { dtype, shape }]) => ({ dtype, shape }),
  expand: (inputs) => gruOutput(inputs),
  saves: "inputs",
  gradient({ grad, inputs }) {
    const [gradProjected, gradHidden, gradRecalled] = applyAll(gruGatesBackwardOp, [...inputs, grad], undefined);
    const parts = inputs[3] ? split(gradRecalled, inputs[2].shape[1], 1) : [gradRecalled];
    return [gradProjected, gradHidden, ...parts];
  },
  flops: ([, hidden]) => 10 * hidden.numel,
};

/** The gradients of the input's projection, of the last output, and of all three parts of its projection. */
export const gruGatesBackwardOp: Op<readonly [...GruInputs, gradOutput: Value], undefined> = {
  name: "gruGatesBackward",
  infer: ([projected, hidden]) => [projected, hidden, projected].map(({ dtype, shape }) => ({ dtype, shape })),
  expand([projected, hidden, recalled, recalledNew, gradOutput]) {
    const { reset, kept, fresh, scaled } = openGru([projected, hidden, recalled, recalledNew]);
    const gradHidden = mul(gradOutput, kept);
    const gradNew = throughTanh(sub(gradOutput, gradHidden), fresh);
    const gates = [
      throughSigmoid(mul(gradNew, scaled), reset),
      throughSigmoid(mul(gradOutput, sub(hidden, fresh)), kept),
    ];
    return [cat([...gates, gradNew], 1), gradHidden, cat([...gates, mul(gradNew, reset)], 1)];
  },
  flops: ([, hidden]) => 24 * hidden.numel,
};
