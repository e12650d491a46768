// Gradient checkpointing: a part of the forward pass is recorded as one op, whose gradient runs that part again.

import { recordingsBehind, reversePass } from "../autograd/backward.js";
import { checkSynchronous } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { own } from "../core/frame.js";
import { Recording, record } from "../core/history.js";
import { mode, withMode } from "../core/mode.js";
import type { Op } from "../core/op.js";
import { nextSerial } from "../core/serial.js";
import { type Edge, type Value, viewOf } from "../core/value.js";
import { assign } from "../ops/assign.js";
import { clone, scalar } from "../ops/copy.js";
import { generatorState } from "../ops/generator.js";
import { expand } from "../ops/view.js";
import { scope } from "../tensor/handle.js";
import { mapLeaves } from "../tensor/structure.js";
import { call, Tensor, unwrap, wrap } from "../tensor.js";

const WHO = "checkpoint";

/** Marks where a tensor was in a structure. */
const HOLE = /* @__PURE__ */ Symbol("tensor");

/** Arrays and plain objects with their tensors taken out, and the values of those. */
type Parts = readonly [form: unknown, values: readonly Value[]];

/** The current frame gets a count on each value. */
function takeApart(structure: unknown): Parts {
  const values: Value[] = [];
  const form = mapLeaves(WHO, structure, (leaf) => {
    if (!(leaf instanceof Tensor)) return leaf;
    values.push(own(unwrap(leaf, WHO).retain()));
    return HOLE;
  });
  return [form, values];
}

function putTogether(form: unknown, values: readonly Value[]): unknown {
  let next = 0;
  return mapLeaves(WHO, form, (leaf) => (leaf === HOLE ? wrap(values[next++]) : leaf));
}

function isSameEdge(a: Edge, b: Edge): boolean {
  return a.to === b.to && a.output === b.output;
}

/** What a compiled function recorded may have no memory, and then only its shape and dtype matter. */
function standIn(value: Value): Value {
  return viewOf(value.storage.refs > 0 ? value : expand(scalar(value.backend, value.dtype, 0), value.shape));
}

/** What gradients leave the recordings made since `start` for: arguments, and the parameters that were closed over. */
function sourcesOf(results: readonly Value[], start: number): Value[] {
  const inner = recordingsBehind(
    results.map(({ history }) => history),
    start,
  );
  const uses = [
    ...results.map((value) => [value, value.history] as const),
    ...inner.flatMap(({ node, edges }) => edges.map((edge, i) => [node.inputs[i] as Value, edge] as const)),
  ];
  const sources = new Map<unknown, Value[]>();
  for (const [value, edge] of uses) {
    if (!edge || (edge.to instanceof Recording && edge.to.serial > start)) continue;
    if (value.history && !isSameEdge(value.history, edge)) {
      fail("AUTOGRAD", `${WHO}: the function overwrote ${value}, so it could not run a second time`);
    }
    const outputs = sources.get(edge.to) ?? [];
    outputs[edge.output] ??= Object.assign(standIn(value), { history: edge });
    sources.set(edge.to, outputs);
  }
  return [...sources.values()].flat();
}

/** Runs `body` with the random numbers that followed `state`, and leaves the generator as it was. */
function withGenerator<Result>(state: Value, body: () => Result): Result {
  const generator = generatorState(state.backend);
  const now = clone(generator);
  assign(generator, state);
  try {
    return body();
  } finally {
    assign(generator, now);
  }
}

interface Segment {
  readonly sourceCount: number;
  /** The results that require gradients, from the values of the tensor arguments. */
  rerun(args: readonly Value[]): readonly Value[];
}

/** Only ever recorded. Its inputs are the sources, then the generator's state, then the tensor arguments. */
const checkpointOp: Op<readonly Value[], Segment> = {
  name: WHO,
  infer: () => [],
  saves: "inputs",
  gradient({ grads, inputs, outputs, needs, attrs: { sourceCount, rerun } }) {
    const [state, ...args] = inputs.slice(sourceCount);
    const [createGraph, since] = [mode.recordsGradients, nextSerial()];
    const results = withGenerator(state, () => withMode("recordsGradients", true, () => rerun(args)));
    if (`${results}` !== `${outputs}`) {
      fail(
        "AUTOGRAD",
        `${WHO}: the function gave ${outputs.join(", ")}, but then ${results.join(", ") || "no gradient"}`,
      );
    }
    const edges = inputs.slice(0, sourceCount).map((source, i) => (needs[i] ? source.history : undefined));
    return reversePass(
      results.filter((_, i) => grads[i]),
      grads.filter((grad) => grad),
      edges.filter((edge) => edge !== undefined),
      { createGraph, retainGraph: createGraph, since },
      (gradients) =>
        edges.map((edge) => {
          const gradient = edge && gradients.get(edge);
          return gradient && own(gradient.retain());
        }),
    );
  },
};

/** This closure outlives the call, so it is made where it sees no tensor. */
function runnerOf(fn: (...args: never[]) => unknown, form: unknown): (args: readonly Value[]) => Parts {
  return (args) => scope(() => takeApart(fn(...(putTogether(form, args) as never[]))));
}

const tracked = (values: readonly Value[]): Value[] => values.filter(({ history }) => history);

/**
 * `fn(...args)`, which keeps only its arguments for the backward pass and runs again there, with the same random numbers.
 * Parameters that `fn` closes over get their gradients. Pass other tensors as arguments, so that they last until then.
 */
export function checkpoint<Args extends unknown[], Result>(fn: (...args: Args) => Result, ...args: Args): Result {
  checkSynchronous(WHO, fn);
  if (!mode.recordsGradients) return scope(() => fn(...args));
  let result: unknown;
  call(WHO, () => {
    const [form, values] = takeApart(args);
    if (values.length === 0) fail("ARGUMENT", `${WHO}: pass the function's tensors as arguments after it`);
    const run = runnerOf(fn as (...args: never[]) => unknown, form);
    const versions = values.map(({ storage }) => storage.version);
    const [state, start] = [clone(generatorState(values[0].backend)), nextSerial()];
    const [resultForm, results] = run(values);
    if (values.some(({ storage }, i) => storage.version !== versions[i])) {
      fail(
        "AUTOGRAD",
        `${WHO}: the function overwrote an argument, so it could not run a second time; clone() it first`,
      );
    }
    const sources = sourcesOf(results, start);
    // Views have no history, so what `fn` recorded and saved goes when this frame ends.
    const views = results.map((value) => viewOf(value));
    const outputs = views.filter((_, i) => results[i].history);
    const attrs = { sourceCount: sources.length, rerun: (given: readonly Value[]) => tracked(run(given)[1]) };
    if (outputs.length > 0) record({ op: checkpointOp, inputs: [...sources, state, ...values], attrs, outputs });
    result = putTogether(resultForm, views);
  });
  return result as Result;
}
