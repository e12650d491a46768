// Operators with graphs inside. They may pause, so they hold counts on their values instead of leaving them to a frame.

import type { Backend } from "../../core/backend.js";
import { releaseAll } from "../../core/counted.js";
import { fail } from "../../core/errors.js";
import { closeFrame, framed, openFrame } from "../../core/frame.js";
import { formatShape, normalizeDim, range } from "../../core/shape.js";
import { Value } from "../../core/value.js";
import { clone, full } from "../../ops/copy.js";
import { padConstant, stack } from "../../ops/join.js";
import { fromHost, isKnown, scalar } from "../../ops/transfer.js";
import { narrow, select } from "../../ops/view.js";
import {
  type Flow,
  type Item,
  type OnnxNode,
  type Operator,
  type OperatorTable,
  type Pausing,
  Sequence,
  type Subgraph,
  type Surroundings,
} from "../operator.js";
import { elementsOf, mustPause } from "../pacing.js";
import { checkLength, checkRank, integersOf } from "./arguments.js";
import { asList, asTensor, sequenceOf } from "./sequence.js";

/** The items that `make` returns, with a count on each. */
function retained(make: () => readonly Item[]): Item[] {
  let items: Item[] = [];
  framed(() => {
    items = make().map((item) => item?.retain());
  });
  return items;
}

/** The one element of a condition or a count. */
function* elementOf(who: string, name: string, item: Item): Pausing<number> {
  const value = asTensor(who, item);
  if (value.numel !== 1) fail("SHAPE", `${who}: ${name} must be one number, not ${value}`);
  return Number(value.literal ?? (yield* elementsOf(who, value)).data[0]);
}

function bodyOf({ subgraph, opType }: OnnxNode, name: string, inputCount: number, leastOutputs: number): Subgraph {
  const body = subgraph(name);
  if (body.inputCount === inputCount && body.emptyOutputs.length >= leastOutputs) return body;
  const actual = `${body.inputCount} and ${body.emptyOutputs.length}`;
  return fail("FORMAT", `${opType}: ${name} must have ${inputCount} inputs and ${leastOutputs} outputs, not ${actual}`);
}

/** What Loop, Scan and SequenceMap share: a body runs again and again, passing on its first outputs and piling the rest. */
interface Iteration {
  readonly body: Subgraph;
  readonly around: Surroundings;
  readonly initial: readonly Item[];
  /** The most turns that it takes. */
  readonly turns: number;
  /** The body's first output says whether to go on. */
  readonly isConditional?: boolean;
  /** In a frame: the body's inputs for one turn. */
  inputsOf(turn: number, carried: readonly Item[]): readonly Item[];
  /** In a frame: the node's results. */
  finish(carried: readonly Item[], piles: readonly Item[][]): readonly Item[];
}

/** A plan is built on the elements of a known input, and what a loop carries has new ones at every turn. */
function asVariable(item: Item): Item {
  if (!(item instanceof Value) || !isKnown(item) || item.dtype === "bool") return item;
  return clone(item);
}

function* iterate({ body, around, initial, turns, isConditional, inputsOf, finish }: Iteration): Pausing<Item[]> {
  let carried = initial.map((item) => item?.retain());
  let inputs: Item[] = [];
  const piles = body.emptyOutputs.slice(initial.length).map((): Item[] => []);
  const hold = (item: Item): Item => (around.planner ? asVariable(item) : item)?.retain();
  // Most loops pass their condition on unchanged, and then it is not read again.
  let lastTrue: Item;
  try {
    for (let turn = 0; turn < turns; turn++) {
      if (isConditional && (turn === 0 || carried[0] !== lastTrue)) {
        if ((yield* elementOf("Loop", "the condition", carried[0])) === 0) break;
        lastTrue = carried[0];
      }
      const mark = openFrame();
      try {
        inputs = inputsOf(turn, carried).map(hold);
      } finally {
        closeFrame(mark);
      }
      const results = yield* body.run(inputs, around);
      releaseAll(inputs);
      releaseAll(carried);
      for (let i = 0; i < piles.length; i++) piles[i].push(results[initial.length + i]);
      inputs = [];
      carried = piles.length > 0 ? results.slice(0, initial.length) : results;
      if (mustPause()) yield;
    }
    return retained(() => finish(carried, piles));
  } finally {
    releaseAll([...inputs, ...carried, ...piles.flat()]);
  }
}

/** The piles of a body's last outputs as tensors. One of no turns takes its type from what the body declares. */
function stacked(
  who: string,
  backend: Backend,
  body: Subgraph,
  piles: readonly Item[][],
  axes: readonly number[] = [],
) {
  return piles.map((pile, i) => {
    const axis = axes[i] ?? 0;
    if (pile.length > 0)
      return stack(
        pile.map((item) => asTensor(who, item)),
        axis,
      );
    const { dtype, shape } = body.emptyOutputs.at(i - piles.length) ?? { dtype: "float32", shape: [] };
    return full(backend, { dtype, shape: shape.toSpliced(normalizeDim(who, axis, shape.length + 1), 0, 0) }, 0);
  });
}

function flow(inputs: Operator["inputs"], prepare: Extract<Operator, { kind: "flow" }>["prepare"]): Operator {
  return { kind: "flow", inputs, prepare };
}

const loop = flow([0, Infinity], (node) => {
  const { backend } = node;
  const inputCount = Math.max(node.inputCount, 2);
  const body = bodyOf(node, "body", inputCount, inputCount - 1);
  const counterAt = (turn: number, { planner }: Surroundings): Value | undefined => {
    if (!body.reads(0)) return undefined;
    return planner ? fromHost(backend, "int64", [], [turn]) : scalar(backend, "int64", turn);
  };
  return function* ([limit, condition, ...initial], around) {
    const turns = limit ? yield* elementOf("Loop", "the trip count", limit) : Infinity;
    return yield* iterate({
      body,
      around,
      initial: [condition, ...initial],
      turns,
      // Without a condition among the node's inputs, the one that the body gives is ignored.
      isConditional: condition !== undefined,
      inputsOf(turn, carried) {
        const inputs = [counterAt(turn, around), ...carried];
        inputs[1] ??= scalar(backend, "bool", true);
        return inputs;
      },
      finish: ([, ...carried], piles) => [...carried, ...stacked("Loop", backend, body, piles)],
    });
  };
});

/** Scan as it is from opset 9 on. */
function scanOf(node: OnnxNode, inputCount: number): Flow {
  const { attributes, backend, opset } = node;
  const stateCount = inputCount - attributes.int("num_scan_inputs");
  if (stateCount < 0 || stateCount >= inputCount) fail("FORMAT", `Scan: num_scan_inputs must be 1 to ${inputCount}`);
  const body = bodyOf(node, "body", inputCount, stateCount);
  const backwards = attributes.ints(opset < 9 ? "directions" : "scan_input_directions", []);
  const [inputAxes, outputAxes, prepends] = ["input_axes", "output_axes", "output_directions"].map((name) =>
    attributes.ints(`scan_${name}`, []),
  );
  return (inputs, around) => {
    const scanned = inputs.slice(stateCount).map((item) => asTensor("Scan", item));
    for (const x of scanned) checkRank("Scan", "a scanned input", x, 1, Infinity);
    const dims = scanned.map((x, i) => normalizeDim("Scan", inputAxes[i] ?? 0, x.rank));
    const lengths = scanned.map((x, i) => x.shape[dims[i]]);
    const [turns] = lengths;
    if (lengths.some((length) => length !== turns)) {
      fail("SHAPE", `Scan: the scanned inputs differ in length: ${formatShape(lengths)}`);
    }
    const slicesAt = (turn: number) =>
      scanned.map((x, i) => select(x, dims[i], backwards[i] ? turns - 1 - turn : turn));
    return iterate({
      body,
      around,
      initial: inputs.slice(0, stateCount),
      turns,
      inputsOf: (turn, states) => [...states, ...slicesAt(turn)],
      finish(states, piles) {
        const ordered = piles.map((pile, i) => (prepends[i] ? pile.toReversed() : pile));
        return [...states, ...stacked("Scan", backend, body, ordered, outputAxes)];
      },
    });
  };
}

/** In opset 8 every tensor has a batch dimension in front, and each item of the batch may have its own length. */
function batchedScanOf(node: OnnxNode): Flow {
  const { backend, outputCount } = node;
  const scan = scanOf(node, node.inputCount - 1);
  const stateCount = node.inputCount - 1 - node.attributes.int("num_scan_inputs");
  const body: Subgraph = {
    inputCount: 0,
    reads: () => true,
    emptyOutputs: range(outputCount).map(() => undefined),
    run: (inputs, around) => scan([...inputs], around),
  };
  return ([given, ...items], around) => {
    const inputs = items.map((item) => asTensor("Scan", item));
    checkRank("Scan", "a scanned input", inputs[stateCount], 2, Infinity);
    const [batch, longest] = inputs[stateCount].shape;
    const lengths = given && framed(() => integersOf("Scan", "sequence_lens", asTensor("Scan", given)));
    if (lengths) checkLength("Scan", "sequence_lens", lengths, batch);
    const itemOf = (x: Value, i: number, item: number): Value =>
      i < stateCount ? select(x, 0, item) : narrow(select(x, 0, item), 0, 0, lengths?.[item] ?? longest);
    const padded = (y: Value): Value =>
      padConstant(
        y,
        y.shape.map(() => 0),
        y.shape.map((size, dim) => (dim === 0 ? longest - size : 0)),
        0,
      );
    return iterate({
      body,
      around,
      initial: [],
      turns: batch,
      inputsOf: (item) => inputs.map((x, i) => itemOf(x, i, item)),
      finish(_, piles) {
        const even = piles.map((pile, i) => (i < stateCount ? pile : pile.map((y) => padded(asTensor("Scan", y)))));
        return stacked("Scan", backend, body, even);
      },
    });
  };
}

export const CONTROL: OperatorTable = {
  If: flow([1, 1], (node) => {
    const [then, otherwise] = ["then_branch", "else_branch"].map((name) => bodyOf(node, name, 0, node.outputCount));
    return function* ([condition], around) {
      const branch = (yield* elementOf("If", "the condition", condition)) === 0 ? otherwise : then;
      return yield* branch.run([], around);
    };
  }),
  Loop: loop,
  Scan: flow([0, Infinity], (node) => (node.opset < 9 ? batchedScanOf(node) : scanOf(node, node.inputCount))),
  SequenceMap: flow([1, Infinity], (node) => {
    const who = "SequenceMap";
    const body = bodyOf(node, "body", node.inputCount, node.outputCount);
    return (inputs, around) => {
      const { length } = asList(who, inputs[0]);
      if (inputs.some((item) => item instanceof Sequence && item.items.length !== length)) {
        fail("SHAPE", `${who}: the sequences differ in length`);
      }
      return iterate({
        body,
        around,
        initial: [],
        turns: length,
        inputsOf: (turn) => inputs.map((item) => (item instanceof Sequence ? item.items[turn] : item)),
        finish: (_, piles) => piles.map((pile) => sequenceOf(pile.map((item) => asTensor(who, item)))),
      });
    };
  }),
};
