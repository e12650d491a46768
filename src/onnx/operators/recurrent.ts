// RNN, GRU and LSTM, over the cells of src/ops/recurrent.ts.

import { describe, fail } from "../../core/errors.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { add, clamp } from "../../ops/arithmetic.js";
import { full } from "../../ops/copy.js";
import type { GateActivation } from "../../ops/gates.js";
import { cat, chunk, stack } from "../../ops/join.js";
import { linear } from "../../ops/matmul.js";
import { type Cell, gruCell, lstmCell, rnnCell, unroll } from "../../ops/recurrent.js";
import { permute, select, transpose } from "../../ops/view.js";
import { type Evaluate, type OnnxNode, type Operator, type OperatorTable, operator } from "../operator.js";
import { verbatim } from "../verbatim.js";
import { checkRank, checkShapeOf } from "./arguments.js";
import { namedActivation } from "./named-activations.js";

/** What one direction of a node computes with. The gates are in the cells' order. */
interface Parts {
  readonly weight: Value;
  readonly bias: Value | undefined;
  readonly peepholes: Value | undefined;
  readonly activations: readonly GateActivation[];
}

interface Kind {
  /** For each gate of the cell, its place in ONNX's weights. */
  readonly gates: readonly number[];
  readonly activations: readonly string[];
  readonly states: number;
  /** Whether the cell adds the hidden bias itself. Otherwise it is added once, to the projection. */
  readonly takesBias?: boolean;
  cellOf(node: OnnxNode): (parts: Parts) => Cell;
}

/** Each activation takes its alpha and beta, if it has any, from the front of the node's lists. */
function activationsOf(
  { attributes, opType }: OnnxNode,
  usual: readonly string[],
  directions: number,
): GateActivation[][] {
  const names = attributes.strings("activations", [...usual, ...usual]);
  if (names.length < usual.length * directions) {
    fail("FORMAT", `${opType}: needs ${usual.length * directions} activations, not ${describe(names)}`);
  }
  const lists = ["activation_alpha", "activation_beta"].map((name) => [...attributes.floats(name, [])]);
  const limit = attributes.float("clip", Infinity);
  const all = names.map((name, place): GateActivation => {
    const activation = namedActivation(opType, name, (i) => lists[i].shift());
    // The clip is for the gates. An LSTM's third activation, on the memory, goes without it.
    return limit === Infinity || place % usual.length === 2 ? activation : (x) => activation(clamp(x, -limit, limit));
  });
  return range(directions).map((direction) => all.slice(direction * usual.length));
}

/** Reads input `index` [directions, ...] through `arrange`, for each direction: at load if it is a constant. */
function parameterOf(
  node: OnnxNode,
  index: number,
  directions: number,
  arrange: (part: Value) => Value,
): (inputs: readonly Value[]) => readonly Value[] {
  const parts = (whole: Value): Value[] => {
    if (whole.shape[0] !== directions) fail("SHAPE", `${node.opType}: ${whole} is not for ${directions} directions`);
    return range(directions).map((direction) => arrange(select(whole, 0, direction)));
  };
  const known = node.take(index);
  const held = known && parts(known).map(node.hold);
  return (inputs) => held ?? (inputs[index] ? parts(inputs[index]) : []);
}

function recurrent({ gates, activations: usual, states, takesBias, cellOf }: Kind): Operator {
  const prepare = (node: OnnxNode): Evaluate => {
    const { attributes, backend, opType } = node;
    if (node.opset < 7) attributes.ignore("output_sequence");
    const direction = attributes.choice("direction", ["forward", "reverse", "bidirectional"]);
    const directions = direction === "bidirectional" ? 2 : 1;
    const [isBatchFirst, declaredSize] = [attributes.flag("layout"), attributes.optionalInt("hidden_size")];
    const [activations, makeCell] = [activationsOf(node, usual, directions), cellOf(node)];

    const inGateOrder = (x: Value): Value => {
      checkRank(opType, "one direction of a weight", x, 1, 2);
      if (x.shape[0] % gates.length !== 0) fail("SHAPE", `${opType}: ${x} does not hold ${gates.length} gates`);
      const parts = chunk(x, gates.length);
      return cat(gates.map((gate) => parts[gate]));
    };
    const readers = [
      parameterOf(node, 1, directions, inGateOrder),
      parameterOf(node, 2, directions, inGateOrder),
      parameterOf(node, 3, directions, (both) => stack(chunk(both, 2).map(inGateOrder))),
      parameterOf(node, 7, directions, (peepholes) => peepholes),
    ];

    return (inputs) => {
      checkRank(opType, "the input", inputs[0], 3);
      const turned = (x: Value): Value => (isBatchFirst ? transpose(x, 0, 1) : x);
      const [x, lengths] = [turned(inputs[0]), inputs[4]];
      const [inputWeights, weights, biases, peepholes] = readers.map((read) => read(inputs));
      const [[steps, batch, features], size] = [x.shape, declaredSize ?? weights[0].shape[1]];
      checkShapeOf(opType, "each direction of W", inputWeights[0], [gates.length * size, features]);
      checkShapeOf(opType, "each direction of R", weights[0], [gates.length * size, size]);
      if (peepholes[0]) checkShapeOf(opType, "each direction of P", peepholes[0], [3 * size]);
      if (lengths) checkShapeOf(opType, "sequence_lens", lengths, [batch]);
      const zeros = (...shape: number[]): Value => full(backend, { dtype: x.dtype, shape }, 0);
      const initial = range(states).map((i) =>
        inputs[5 + i] ? turned(inputs[5 + i]) : zeros(directions, batch, size),
      );
      for (const state of initial) checkShapeOf(opType, "an initial state", state, [directions, batch, size]);

      const runs = range(directions).map((d) => {
        const first = initial.map((state) => select(state, 0, d));
        if (steps === 0) return [zeros(0, batch, size), ...first];
        const [inputBias, bias] = [0, 1].map((half) => biases[d] && select(biases[d], 0, half));
        const cell = makeCell({ weight: weights[d], bias, peepholes: peepholes[d], activations: activations[d] });
        const reverse = d === 1 || direction === "reverse";
        const projected = linear(x, inputWeights[d], bias && !takesBias ? add(inputBias, bias) : inputBias);
        return unroll(cell, projected, first, { reverse, lengths });
      });
      const [y, ...last] = runs[0].map((_, i) => stack(runs.map((run) => run[i])));
      return [permute(y, isBatchFirst ? [2, 1, 0, 3] : [1, 0, 2, 3]), ...last.map(turned)];
    };
  };
  return operator([3, states === 2 ? 8 : 6], verbatim(prepare));
}

export const RECURRENT: OperatorTable = {
  RNN: recurrent({
    gates: [0],
    activations: ["Tanh"],
    states: 1,
    cellOf: () => (parts) => rnnCell(parts.weight, parts.activations[0]),
  }),
  GRU: recurrent({
    gates: [1, 0, 2],
    activations: ["Sigmoid", "Tanh"],
    states: 1,
    takesBias: true,
    cellOf({ attributes }) {
      const resetsFirst = !attributes.flag("linear_before_reset");
      return ({ weight, bias, activations: [gate, candidate] }) =>
        gruCell(weight, bias, { gate, candidate, resetsFirst });
    },
  }),
  LSTM: recurrent({
    gates: [0, 2, 3, 1],
    activations: ["Sigmoid", "Tanh", "Tanh"],
    states: 2,
    cellOf({ attributes }) {
      const coupled = attributes.flag("input_forget");
      return ({ weight, peepholes, activations: [gate, candidate, output] }) => {
        const [input, emit, forget] = peepholes ? chunk(peepholes, 3) : [];
        const settings = { gate, candidate, output, coupled };
        return lstmCell(weight, { ...settings, peepholes: peepholes && [input, forget, emit] });
      };
    },
  }),
};
