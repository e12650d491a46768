// The one path that every op takes: check, run or trace, then record for autograd.

import type { Backend } from "./backend.js";
import { describe, fail } from "./errors.js";
import { framed } from "./frame.js";
import { record } from "./history.js";
import { mode, withoutGradients } from "./mode.js";
import type { Inputs, Node, Op } from "./op.js";
import { checkLimits } from "./shape.js";
import { allocate, type Spec, Value, viewOf } from "./value.js";

/** Applies an op that has one result. */
export function apply<In extends Inputs, Attrs>(op: Op<In, Attrs>, inputs: NoInfer<In>, attrs: NoInfer<Attrs>): Value {
  return applyAll(op, inputs, attrs)[0];
}

export function applyAll<In extends Inputs, Attrs>(
  op: Op<In, Attrs>,
  inputs: NoInfer<In>,
  attrs: NoInfer<Attrs>,
): readonly Value[] {
  const backend = commonBackend(op.name, inputs);
  return mode.tracer?.lowering?.lower({ op, inputs, attrs }) ?? applyOn(backend, op, inputs, attrs);
}

/**
 * Has a kernel write to values that exist, which may be among its inputs. Autograd does not see it, and the op's
 * `infer` must describe these outputs.
 */
export function applyInto<In extends Inputs, Attrs>(
  op: Op<In, Attrs>,
  inputs: NoInfer<In>,
  attrs: NoInfer<Attrs>,
  outputs: readonly Value[],
): void {
  const backend = commonBackend(op.name, [...inputs, ...outputs]);
  op.infer(inputs, attrs);
  if (!backend.supports(op, inputs, attrs)) backend.refuse(op, inputs);
  if (outputs.some((output) => output.storage.constant)) fail("ARGUMENT", `${op.name}: cannot write to a constant`);
  const node = { op, inputs, attrs, outputs, place: mode.place };
  if (mode.tracer?.lowering) mode.tracer.lowering.recordWrite(node);
  else dispatch(backend, node);
  for (const output of outputs) output.storage.version++;
}

/** Checks that `candidate` is a tensor, for functions that look at an argument before they apply an op to it. */
export function checkValue(who: string, candidate: unknown): Value {
  return candidate instanceof Value
    ? candidate
    : fail("ARGUMENT", `${who}: expected a tensor, not ${describe(candidate)}`);
}

function commonBackend(who: string, values: Inputs): Backend {
  const { backend } = checkValue(who, values[0]);
  for (let i = 0; i < values.length; i++) {
    if (values[i] === undefined) continue;
    const { storage } = checkValue(who, values[i]);
    if (storage.backend !== backend) fail("DEVICE", `${who}: the tensors are on different devices; move one with to()`);
    if (storage.refs === 0) fail("DISPOSED", `${who}: a tensor was used after it was freed`);
  }
  if (backend.disposed) fail("DISPOSED", `${who}: the tensor's device was disposed`);
  return backend;
}

function applyOn(backend: Backend, op: Op, inputs: Inputs, attrs: unknown): readonly Value[] {
  const specs = listOf(op.infer(inputs, attrs));
  for (let i = 0; i < specs.length; i++) checkLimits(op.name, specs[i].shape);
  const tracked = mode.recordsGradients && inputs.some(requiresGradient);
  if (tracked && !op.gradient && op.expand) return expansionOf(op, inputs, attrs);

  const outputs = op.view
    ? makeViews(op, inputs[0] as Value, attrs, specs)
    : compute(backend, op, inputs, attrs, specs);
  if (op.view) mode.tracer?.lowering?.recordView({ op, inputs, attrs, outputs, place: mode.place });
  if (tracked && op.gradient) record({ op, inputs, attrs, outputs, place: mode.place });
  return outputs;
}

function compute(backend: Backend, op: Op, inputs: Inputs, attrs: unknown, specs: readonly Spec[]): readonly Value[] {
  if (mode.tracer?.lowering || backend.supports(op, inputs, attrs)) {
    const outputs = specs.map((spec) => allocate(backend, spec));
    return dispatch(backend, { op, inputs, attrs, outputs, place: mode.place });
  }
  if (!op.expand) backend.refuse(op, inputs);
  // Fresh windows, since an expansion may return one of its inputs and each result gets a history of its own.
  return withoutGradients(() => expansionOf(op, inputs, attrs)).map((result) => viewOf(result));
}

function dispatch(backend: Backend, node: Node): readonly Value[] {
  if (mode.tracer) mode.tracer.record(node);
  else if (mode.profiler) mode.profiler(node, () => backend.run(node));
  else backend.run(node);
  return node.outputs;
}

function makeViews(op: Op, input: Value, attrs: unknown, specs: readonly Spec[]): readonly Value[] {
  return listOf(op.view?.(input, attrs) ?? []).map((layout, i) => {
    const view = viewOf(input, layout, specs[i].dtype);
    if (mode.recordsGradients && op.gradient) {
      view.base = (input.base ?? input).retain();
      view.relink = view.base.relink;
    }
    return view;
  });
}

function expansionOf(op: Op, inputs: Inputs, attrs: unknown): readonly Value[] {
  return framed(() => listOf(op.expand?.(inputs, attrs) ?? []));
}

function requiresGradient(value: Value | undefined): boolean {
  return value?.history !== undefined;
}

function listOf<Item>(items: Item | readonly Item[]): readonly Item[] {
  return Array.isArray(items) ? items : [items as Item];
}
