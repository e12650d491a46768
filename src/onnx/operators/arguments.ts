// Inputs that are really arguments: axes, sizes and the like. Reading one that depends on data ends a planned segment.

import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { formatShape, type Shape, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { toNumbers } from "../../ops/transfer.js";
import { reshape } from "../../ops/view.js";
import type { OnnxNode } from "../operator.js";

export function integersOf(who: string, name: string, value: Value): number[] {
  if (isFloat(value.dtype) || value.rank > 1) fail("DTYPE", `${who}: ${name} must be a list of integers, not ${value}`);
  return toNumbers(who, value);
}

export function numberOf(who: string, name: string, value: Value): number {
  if (value.numel !== 1) fail("SHAPE", `${who}: ${name} must be one number, not ${value}`);
  return toNumbers(who, value)[0];
}

/**
 * Reads a list that was the attribute `name` before opset `since`, and is input `index` from then on. One that is known at
 * load is read only then.
 */
export function listArgument(
  node: OnnxNode,
  name: string,
  index: number,
  since = 0,
): (inputs: readonly Value[]) => readonly number[] | undefined {
  const { opType } = node;
  if (node.opset < since) {
    const list = node.attributes.optionalInts(name);
    return () => list;
  }
  const known = node.take(index);
  const list = known && integersOf(opType, name, known);
  return (inputs) => list ?? (inputs[index] && integersOf(opType, name, inputs[index]));
}

export function required<Argument>(who: string, name: string, argument: Argument | undefined): Argument {
  return argument ?? fail("FORMAT", `${who}: ${name} is missing`);
}

export function checkRank(who: string, name: string, value: Pick<Value, "shape">, least: number, most = least): void {
  if (value.shape.length >= least && value.shape.length <= most) return;
  const expected = least === most ? least : most === Infinity ? `at least ${least}` : `${least} to ${most}`;
  fail("SHAPE", `${who}: ${name} must have ${expected} dimensions, not ${formatShape(value.shape)}`);
}

export function checkLength(who: string, name: string, list: readonly number[], length: number): void {
  if (list.length !== length) fail("SHAPE", `${who}: ${name} must have ${length} entries, not ${list.length}`);
}

export function checkShapeOf(who: string, name: string, value: Value, shape: Shape): void {
  if (!sameShape(value.shape, shape)) fail("SHAPE", `${who}: ${name} must be ${formatShape(shape)}, not ${value}`);
}

/** For an operator whose inputs from `first` on ask for what is not supported. */
export function refuseInputs({ opType, inputCount, hasInput }: OnnxNode, first: number): void {
  for (let i = first; i < inputCount; i++)
    if (hasInput(i)) fail("UNSUPPORTED", `${opType}: input ${i} is not supported`);
}

/** For integer attributes of which only the default is supported. To spell that default out is never an error. */
export function refuseSettings({ attributes, opType }: OnnxNode, defaults: Readonly<Record<string, number>>): void {
  for (const [name, only] of Object.entries(defaults)) {
    const setting = attributes.int(name, only);
    if (setting !== only) fail("UNSUPPORTED", `${opType}: ${name} is ${setting}, and only ${only} is supported`);
  }
}

/** A vector that lies along `dim` of a tensor of `shape`, to broadcast against it. */
export function along(vector: Value, dim: number, shape: Shape): Value {
  return reshape(vector, [vector.numel, ...shape.slice(dim + 1).map(() => 1)]);
}
