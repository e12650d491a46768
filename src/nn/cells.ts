// One step of a recurrent layer, for loops of your own. Each is that layer on a sequence of one.

import { applyAll, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { formatShape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { GATE_COUNT, type RecurrentInputs, type RecurrentKind, recurrentOp } from "../ops/recurrent.js";
import { squeeze, unsqueeze } from "../ops/view.js";
import { call, type Tensor } from "../tensor.js";
import type { Optional } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

type CellOptions = Placement & { bias?: boolean };

const OPTIONS = ["bias", ...PLACEMENT] as const;

abstract class RecurrentCell extends Module {
  weightIh: Tensor;
  weightHh: Tensor;
  biasIh: Tensor | null;
  biasHh: Tensor | null;
  readonly #who: string;
  readonly #kind: RecurrentKind;

  /** @internal */
  constructor(
    who: string,
    kind: RecurrentKind,
    readonly inputSize: number,
    readonly hiddenSize: number,
    options: CellOptions,
  ) {
    super();
    this.#who = who;
    this.#kind = kind;
    checkInteger(who, "inputSize", inputSize, 1);
    const gates = GATE_COUNT[kind] * checkInteger(who, "hiddenSize", hiddenSize, 1);
    const bias = checkFlag(who, "bias", options.bias ?? true);
    const make = new Maker(who, options);
    this.weightIh = make.uniform([gates, inputSize], hiddenSize);
    this.weightHh = make.uniform([gates, hiddenSize], hiddenSize);
    this.biasIh = bias ? make.uniform([gates], hiddenSize) : null;
    this.biasHh = bias ? make.uniform([gates], hiddenSize) : null;
    this.built(inputSize, hiddenSize, options);
  }

  /** @internal Returns the parts of the next state. */
  protected step(input: Tensor, state: readonly Tensor[]): Tensor[] {
    const who = this.#who;
    const step = (x: Value, parts: readonly Value[], weights: (Value | undefined)[]): Value[] => {
      const { rank, shape } = checkValue(who, x);
      if ((rank !== 1 && rank !== 2) || shape.at(-1) !== this.inputSize) {
        fail(
          "SHAPE",
          `${who}: the input must be [N, ${this.inputSize}] or [${this.inputSize}], not ${formatShape(shape)}`,
        );
      }
      const wanted = shape.with(-1, this.hiddenSize);
      const wrong = parts.find((part) => !sameShape(checkValue(who, part).shape, wanted));
      if (wrong) fail("SHAPE", `${who}: the state must be ${formatShape(wanted)}, not ${formatShape(wrong.shape)}`);
      const [batch, hidden, memory] = [x, ...parts].map((value) => (rank === 1 ? unsqueeze(value, 0) : value));
      const [weightIh, weightHh, biasIh, biasHh] = weights as Value[];
      const inputs: RecurrentInputs = [
        unsqueeze(batch, 0),
        weightIh,
        weightHh,
        biasIh,
        biasHh,
        undefined,
        hidden,
        memory,
      ];
      const [, ...next] = applyAll(recurrentOp, inputs, { kind: this.#kind, reverse: false });
      return rank === 1 ? next.map((part) => squeeze(part, 0)) : next;
    };
    return call(who, step, input, state, [
      this.weightIh,
      this.weightHh,
      this.biasIh ?? undefined,
      this.biasHh ?? undefined,
    ]);
  }
}

/** One step of an {@link RNN}. */
export class RNNCell extends RecurrentCell {
  constructor(inputSize: number, hiddenSize: number, options?: CellOptions & { nonlinearity?: "tanh" | "relu" }) {
    const given = checkOptions("RNNCell", options, [...OPTIONS, "nonlinearity"]);
    const kind = checkChoice("RNNCell", "nonlinearity", given.nonlinearity ?? "tanh", ["tanh", "relu"] as const);
    super("RNNCell", kind, inputSize, hiddenSize, given);
  }

  /** The next state [N, H], from an input [N, inputSize] and the state, by default zeros. N may be left out. */
  override forward(input: Tensor, hidden?: Optional): Tensor {
    return this.step(input, hidden ? [hidden] : [])[0];
  }
}

/** One step of a {@link GRU}. */
export class GRUCell extends RecurrentCell {
  constructor(inputSize: number, hiddenSize: number, options?: CellOptions) {
    super("GRUCell", "gru", inputSize, hiddenSize, checkOptions("GRUCell", options, OPTIONS));
  }

  /** The next state [N, H], from an input [N, inputSize] and the state, by default zeros. N may be left out. */
  override forward(input: Tensor, hidden?: Optional): Tensor {
    return this.step(input, hidden ? [hidden] : [])[0];
  }
}

/** One step of an {@link LSTM}. */
export class LSTMCell extends RecurrentCell {
  constructor(inputSize: number, hiddenSize: number, options?: CellOptions) {
    super("LSTMCell", "lstm", inputSize, hiddenSize, checkOptions("LSTMCell", options, OPTIONS));
  }

  /** The next state, each part [N, H], from an input [N, inputSize] and the state, by default zeros. N may be left out. */
  override forward(input: Tensor, state?: readonly [Tensor, Tensor] | null): [hidden: Tensor, memory: Tensor] {
    if (state && (!Array.isArray(state) || state.length !== 2)) {
      fail("ARGUMENT", `LSTMCell: the state must be [hidden, memory], not ${describe(state)}`);
    }
    return this.step(input, state ?? []) as [Tensor, Tensor];
  }
}
