// Recurrent cells, and the loop that runs one along a sequence. A cell gets its input already projected, so that one
// matrix product serves every step. Gates lie in PyTorch's order: [reset, update, new] and [input, forget, cell, output].
// The projection holds the hidden bias too, but for a GRU, whose reset gate scales a part of that bias.

import { apply, applyAll } from "../core/apply.js";
import { fail } from "../core/errors.js";
import { framed } from "../core/frame.js";
import type { Op } from "../core/op.js";
import { range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { relu, sigmoid } from "./activation.js";
import { add, mul, sub } from "./arithmetic.js";
import { gt, where } from "./compare.js";
import { full } from "./copy.js";
import { type GateActivation, gruGatesOp, gruOutput, lstmGatesOp } from "./gates.js";
import { chunk, split, stack, unbind } from "./join.js";
import { linear } from "./matmul.js";
import { tanh } from "./unary.js";
import { narrow, unsqueeze } from "./view.js";

/** One step: from the projected input [N, gates * H] and the state, the next state. Its first part is the output. */
export type Cell = (projected: Value, state: readonly Value[]) => Value[];

export function rnnCell(weight: Value, activation: GateActivation = tanh): Cell {
  return (projected, [hidden]) => [activation(add(linear(hidden, weight), projected))];
}

export interface GruSettings {
  readonly gate?: GateActivation;
  readonly candidate?: GateActivation;
  /** Resets the state before its product with the weight, as ONNX does by default, rather than after, as PyTorch does. */
  readonly resetsFirst?: boolean;
}

export function gruCell(weight: Value, bias?: Value, settings: GruSettings = {}): Cell {
  const { gate = sigmoid, candidate = tanh, resetsFirst = false } = settings;
  const size = weight.shape[1];
  const inParts = (whole?: Value): readonly Value[] => (whole && resetsFirst ? split(whole, [2 * size, size]) : []);
  const [[gateWeight = weight, newWeight], [gateBias = bias, newBias]] = [weight, bias].map(inParts);
  return (projected, [hidden]) => {
    const recalled = linear(hidden, gateWeight, gateBias);
    const reset = newWeight && gate(add(narrow(recalled, 1, 0, size), narrow(projected, 1, 0, size)));
    const inputs = [projected, hidden, recalled, reset && linear(mul(reset, hidden), newWeight, newBias)] as const;
    const isUsual = gate === sigmoid && candidate === tanh && projected.dtype === hidden.dtype;
    return [isUsual ? apply(gruGatesOp, inputs, undefined) : gruOutput(inputs, gate, candidate)];
  };
}

export interface LstmSettings {
  readonly gate?: GateActivation;
  readonly candidate?: GateActivation;
  /** Applied to the memory on its way out. */
  readonly output?: GateActivation;
  /** Vectors of H, through which the gates see the memory. */
  readonly peepholes?: readonly [input: Value, forget: Value, output: Value];
  /** Forgets as much as it takes in, so the forget gate goes unused. */
  readonly coupled?: boolean;
}

/** Its state is the output and the memory. */
export function lstmCell(weight: Value, settings: LstmSettings = {}): Cell {
  const { gate = sigmoid, candidate = tanh, output = tanh, peepholes, coupled = false } = settings;
  const isUsual = gate === sigmoid && candidate === tanh && output === tanh && !peepholes && !coupled;
  const open = (sum: Value, memory: Value, peephole?: Value): Value =>
    gate(peephole ? add(sum, mul(memory, peephole)) : sum);
  return (projected, [hidden, memory]) => {
    const sums = add(linear(hidden, weight), projected);
    if (isUsual && memory.dtype === sums.dtype) return [...applyAll(lstmGatesOp, [sums, memory], undefined)];
    const [input, forget, fresh, emit] = chunk(sums, 4, -1);
    const taken = open(input, memory, peepholes?.[0]);
    const kept = coupled ? sub(1, taken) : open(forget, memory, peepholes?.[1]);
    const next = add(mul(kept, memory), mul(taken, candidate(fresh)));
    return [mul(open(emit, next, peepholes?.[2]), output(next)), next];
  };
}

/** Passes the lengths on, or refuses them, without a read that would end a plan. */
const checkedLengthsOp: Op<readonly [Value], { readonly steps: number }> = {
  name: "checkedLengths",
  infer: ([{ dtype, shape }]) => ({ dtype, shape }),
  host([{ data }], [output], { steps }) {
    for (let i = 0; i < data.length; i++) {
      if (!(data[i] >= 0 && data[i] <= steps)) {
        fail("ARGUMENT", `recurrent layer: a length must be from 0 to the ${steps} steps of the input, not ${data[i]}`);
      }
      output.data[i] = data[i];
    }
  },
};

export interface UnrollSettings {
  readonly reverse?: boolean;
  /** Integers [N], from 0 to T. Past its length an item keeps its state, and its outputs are zeros. */
  readonly lengths?: Value;
}

/** Runs `cell` along `projected` [T, N, gates * H], with T at least 1. Returns the outputs [T, N, H], then the last state. */
export function unroll(
  cell: Cell,
  projected: Value,
  initial: readonly Value[],
  settings: UnrollSettings = {},
): Value[] {
  const inputs = unbind(projected, 0);
  const lengths =
    settings.lengths && unsqueeze(apply(checkedLengthsOp, [settings.lengths], { steps: inputs.length }), 1);
  const times = range(inputs.length);
  const outputs = inputs.slice();
  let state = initial;
  for (const time of settings.reverse ? times.reverse() : times) {
    [outputs[time], ...state] = framed(() => {
      const next = cell(inputs[time], state);
      if (!lengths) return [next[0], ...next];
      const isRunning = gt(lengths, time);
      return [where(isRunning, next[0], 0), ...next.map((part, i) => where(isRunning, part, state[i]))];
    });
  }
  return [stack(outputs), ...state];
}

/** "tanh" and "relu" are the plain cell with that activation. */
export type RecurrentKind = "lstm" | "gru" | "tanh" | "relu";

export const GATE_COUNT: Readonly<Record<RecurrentKind, number>> = { lstm: 4, gru: 3, tanh: 1, relu: 1 };

function cellOf(kind: RecurrentKind, weight: Value, bias?: Value): Cell {
  if (kind === "lstm") return lstmCell(weight);
  return kind === "gru" ? gruCell(weight, bias) : rnnCell(weight, kind === "relu" ? relu : tanh);
}

export type RecurrentInputs = readonly [
  x: Value,
  inputWeight: Value,
  hiddenWeight: Value,
  inputBias: Value | undefined,
  hiddenBias: Value | undefined,
  lengths: Value | undefined,
  hidden?: Value,
  memory?: Value,
];

/**
 * One direction of one of PyTorch's layers, along [T, N, I]. The state is [N, H], and zeros if it is absent. The
 * results are the outputs [T, N, H], then the last state.
 */
export const recurrentOp: Op<RecurrentInputs, { readonly kind: RecurrentKind; readonly reverse: boolean }> = {
  name: "recurrent",
  infer([{ dtype, shape }, , hiddenWeight], { kind }) {
    const state = { dtype, shape: [shape[1], hiddenWeight.shape[1]] };
    return [{ dtype, shape: [shape[0], ...state.shape] }, state, ...(kind === "lstm" ? [state] : [])];
  },
  expand([x, inputWeight, hiddenWeight, inputBias, hiddenBias, lengths, hidden, memory], { kind, reverse }) {
    const zeros = (): Value => full(x.backend, { dtype: x.dtype, shape: [x.shape[1], hiddenWeight.shape[1]] }, 0);
    const initial = (kind === "lstm" ? [hidden, memory] : [hidden]).map((part) => part ?? zeros());
    const bias = kind === "gru" ? inputBias : inputBias && hiddenBias && add(inputBias, hiddenBias);
    const projected = linear(x, inputWeight, bias);
    return unroll(cellOf(kind, hiddenWeight, hiddenBias), projected, initial, { reverse, lengths });
  },
};
