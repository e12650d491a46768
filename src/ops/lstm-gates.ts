// All of an LSTM's step that follows its matrix product, as one op each way.

import { applyAll } from "../core/apply.js";
import type { Op } from "../core/op.js";
import type { Value } from "../core/value.js";
import { sigmoid } from "./activation.js";
import { add, mul, square, sub } from "./arithmetic.js";
import { cat, chunk } from "./join.js";
import { tanh } from "./unary.js";

/** The gates [input, forget, cell, output], and the next memory. */
function opened(sums: Value, memory: Value): Value[] {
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
    const [, , , emitted, next] = opened(sums, memory);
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
    const [taken, kept, fresh, emitted, next] = opened(sums, memory);
    const shown = tanh(next);
    const throughSigmoid = (grad: Value, y: Value): Value => mul(grad, mul(y, sub(1, y)));
    const throughTanh = (grad: Value, y: Value): Value => mul(grad, sub(1, square(y)));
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
