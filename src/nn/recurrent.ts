import { applyAll, checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { formatShape, range, type Shape, sameShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { dropout } from "../ops/dropout.js";
import { asIndices } from "../ops/indexing.js";
import { cat, stack } from "../ops/join.js";
import { GATE_COUNT, type RecurrentKind, recurrentOp } from "../ops/recurrent.js";
import { select, squeeze, transpose, unsqueeze } from "../ops/view.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import type { Optional } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

interface RecurrentOptions extends Placement {
  numLayers?: number;
  bias?: boolean;
  /** Takes and gives [N, T, ...] instead of [T, N, ...]. The state keeps its shape. */
  batchFirst?: boolean;
  /** Applied between the layers, in training. */
  dropout?: number;
  bidirectional?: boolean;
}

interface SequenceOptions {
  /** Integers [N], for a padded batch. Past its length an item keeps its state, and its outputs are zeros. */
  lengths?: Tensor;
}

const OPTIONS = ["numLayers", "bias", "batchFirst", "dropout", "bidirectional", ...PLACEMENT] as const;

/** The fields of one layer and direction, such as `weightIhL0Reverse`, whose key is `weight_ih_l0_reverse`. */
function fieldsOf(layer: number, direction: number): string[] {
  return ["weightIh", "weightHh", "biasIh", "biasHh"].map((part) => `${part}L${layer}${direction ? "Reverse" : ""}`);
}

abstract class Recurrent extends Module {
  readonly numLayers: number;
  readonly batchFirst: boolean;
  readonly dropout: number;
  readonly bidirectional: boolean;
  readonly #who: string;
  readonly #kind: RecurrentKind;

  /** @internal */
  constructor(
    who: string,
    kind: RecurrentKind,
    readonly inputSize: number,
    readonly hiddenSize: number,
    options: RecurrentOptions,
  ) {
    super();
    const { numLayers = 1, bias = true, batchFirst = false, dropout = 0, bidirectional = false } = options;
    this.#who = who;
    this.#kind = kind;
    this.numLayers = checkInteger(who, "numLayers", numLayers, 1);
    this.batchFirst = checkFlag(who, "batchFirst", batchFirst);
    this.dropout = checkNumber(who, "dropout", dropout, 0, 1);
    this.bidirectional = checkFlag(who, "bidirectional", bidirectional);
    checkInteger(who, "inputSize", inputSize, 1);
    const gates = GATE_COUNT[kind] * checkInteger(who, "hiddenSize", hiddenSize, 1);
    const biases = checkFlag(who, "bias", bias) ? [[gates], [gates]] : [];
    const make = new Maker(who, options);
    for (const layer of range(numLayers)) {
      const width = layer === 0 ? inputSize : hiddenSize * this.#directions;
      const shapes = [[gates, width], [gates, hiddenSize], ...biases];
      for (const direction of range(this.#directions)) {
        const fields = fieldsOf(layer, direction);
        for (const [i, shape] of shapes.entries()) Reflect.set(this, fields[i], make.uniform(shape, hiddenSize));
      }
    }
    this.built(inputSize, hiddenSize, options);
  }

  get #directions(): number {
    return this.bidirectional ? 2 : 1;
  }

  /** @internal Returns the outputs, then the parts of the last state. */
  protected run(input: Tensor, state: readonly Tensor[], options: SequenceOptions | undefined): Tensor[] {
    const { lengths } = checkOptions(this.#who, options, ["lengths"]);
    const run = (x: Value, parts: readonly Value[], counts?: Value): Value[] => this.#run(x, parts, counts);
    return call(this.#who, run, input, state, lengths);
  }

  #run(x: Value, state: readonly Value[], lengths: Value | undefined): Value[] {
    this.#checkShapes(x, state, lengths);
    if (x.rank === 2) {
      const [batch, ...parts] = [x, ...state].map((value) => unsqueeze(value, 1));
      return this.#runLayers(batch, parts, lengths).map((result) => squeeze(result, 1));
    }
    if (!this.batchFirst) return this.#runLayers(x, state, lengths);
    const [outputs, ...last] = this.#runLayers(transpose(x, 0, 1), state, lengths);
    return [transpose(outputs, 0, 1), ...last];
  }

  #runLayers(sequence: Value, state: readonly Value[], lengths: Value | undefined): Value[] {
    const lastStates: Value[][] = [];
    let x = sequence;
    for (const layer of range(this.numLayers)) {
      const input = layer > 0 && this.training ? dropout(x, this.dropout) : x;
      const outputs = range(this.#directions).map((direction) => {
        const [weightIh, weightHh, biasIh, biasHh] = fieldsOf(layer, direction).map((field) => {
          const parameter = Reflect.get(this, field) as Optional;
          return parameter && unwrap(parameter, this.#who);
        }) as Value[];
        const [hidden, memory] = state.map((part) => select(part, 0, lastStates.length));
        const inputs = [input, weightIh, weightHh, biasIh, biasHh, lengths, hidden, memory] as const;
        const [output, ...last] = applyAll(recurrentOp, inputs, { kind: this.#kind, reverse: direction === 1 });
        lastStates.push(last);
        return output;
      });
      x = this.bidirectional ? cat(outputs, 2) : outputs[0];
    }
    return [x, ...lastStates[0].map((_, part) => stack(lastStates.map((last) => last[part])))];
  }

  #checkShapes(x: Value, state: readonly Value[], lengths: Value | undefined): void {
    const who = this.#who;
    const { shape, rank } = checkValue(who, x);
    const timeDim = rank === 3 && this.batchFirst ? 1 : 0;
    if ((rank !== 2 && rank !== 3) || shape.at(-1) !== this.inputSize || shape[timeDim] === 0) {
      const wanted = `[${this.batchFirst ? "N, T" : "T, N"}, ${this.inputSize}] or [T, ${this.inputSize}]`;
      fail("SHAPE", `${who}: the input must be ${wanted} with T above 0, not ${formatShape(shape)}`);
    }
    const expect = (name: string, value: Value, wanted: Shape): void => {
      if (sameShape(checkValue(who, value).shape, wanted)) return;
      fail("SHAPE", `${who}: ${name} must be ${formatShape(wanted)}, not ${formatShape(value.shape)}`);
    };
    const batch = rank === 3 ? [shape[1 - timeDim]] : [];
    for (const part of state) expect("the state", part, [this.numLayers * this.#directions, ...batch, this.hiddenSize]);
    if (lengths !== undefined) expect("lengths", asIndices(who, lengths), [batch[0] ?? 1]);
  }
}

/** Layers whose state is their output. */
abstract class SingleState extends Recurrent {
  /** From [T, N, inputSize] to [T, N, directions * H]. The state is [layers * directions, N, H], by default zeros. */
  override forward(input: Tensor, hidden?: Optional, options?: SequenceOptions): [output: Tensor, hidden: Tensor] {
    return this.run(input, hidden ? [hidden] : [], options) as [Tensor, Tensor];
  }
}

/** Elman's recurrent layers, with tanh or relu. */
export class RNN extends SingleState {
  constructor(inputSize: number, hiddenSize: number, options?: RecurrentOptions & { nonlinearity?: "tanh" | "relu" }) {
    const given = checkOptions("RNN", options, [...OPTIONS, "nonlinearity"]);
    const kind = checkChoice("RNN", "nonlinearity", given.nonlinearity ?? "tanh", ["tanh", "relu"] as const);
    super("RNN", kind, inputSize, hiddenSize, given);
  }
}

/** Layers of gated recurrent units. */
export class GRU extends SingleState {
  constructor(inputSize: number, hiddenSize: number, options?: RecurrentOptions) {
    super("GRU", "gru", inputSize, hiddenSize, checkOptions("GRU", options, OPTIONS));
  }
}

type LSTMState = [hidden: Tensor, memory: Tensor];

/** Layers of long short-term memory. */
export class LSTM extends Recurrent {
  constructor(inputSize: number, hiddenSize: number, options?: RecurrentOptions) {
    super("LSTM", "lstm", inputSize, hiddenSize, checkOptions("LSTM", options, OPTIONS));
  }

  /** From [T, N, inputSize] to [T, N, directions * H]. Each part of the state is [layers * directions, N, H]. */
  override forward(input: Tensor, state?: Readonly<LSTMState> | null, options?: SequenceOptions): [Tensor, LSTMState] {
    if (state && (!Array.isArray(state) || state.length !== 2)) {
      fail("ARGUMENT", `LSTM: the state must be [hidden, memory], not ${describe(state)}`);
    }
    const [output, hidden, memory] = this.run(input, state ?? [], options);
    return [output, [hidden, memory]];
  }
}
