// The names and the dynamic axes of an exported model's inputs and outputs.

import { checkInteger, checkOptions, isPlainObject } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import { MAX_ELEMENTS, normalizeDim } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { Tensor, unwrap } from "../../tensor.js";

/**
 * By input or output name: `{ 0: "batch" }`, or just the dims, which are then named after their tensor. An input's axis
 * may state its largest size, as in `{ 1: { name: "length", max: 512 } }`, and the file then refuses a larger one.
 */
export type DynamicAxes = Readonly<
  Record<
    string,
    Readonly<Record<number, string | { readonly name: string; readonly max?: number }>> | readonly number[]
  >
>;

interface Axis {
  readonly name: string;
  readonly max?: number;
}

export interface ExampleInput {
  readonly name: string;
  readonly value: Value;
  /** Its dynamic axes, by dim. */
  readonly axes: ReadonlyMap<number, Axis>;
}

const WHO = "exportOnnx";

function checkAxis(who: string, given: unknown): Axis {
  const { name, max } = isPlainObject(given)
    ? checkOptions(who, given, ["name", "max"])
    : { name: given, max: undefined };
  if (typeof name !== "string" || name === "") fail("ARGUMENT", `${who}: an axis needs a name, not ${describe(name)}`);
  return { name, max: max === undefined ? undefined : checkInteger(who, "max", max, 1) };
}

export function axesOf(dynamicAxes: DynamicAxes, name: string, rank: number): Map<number, Axis> {
  const given: unknown = Object.hasOwn(dynamicAxes, name) ? dynamicAxes[name] : [];
  const who = `${WHO}: dynamicAxes of ${describe(name)}`;
  if (!Array.isArray(given) && !isPlainObject(given)) {
    fail("ARGUMENT", `${who} must be such as { 0: "batch" } or [0], not ${describe(given)}`);
  }
  const entries = Array.isArray(given) ? given.map((dim) => [dim, `${name}_dim${dim}`]) : Object.entries(given);
  return new Map(
    entries.map(([dim, axis]) => {
      if (rank === 0) fail("SHAPE", `${who}: the tensor has no dimensions`);
      return [normalizeDim(who, Number(dim), rank), checkAxis(who, axis)];
    }),
  );
}

export function exampleInputs(inputs: unknown, dynamicAxes: DynamicAxes): ExampleInput[] {
  if (!isPlainObject(inputs)) {
    fail("ARGUMENT", `${WHO}: expected example tensors by input name, such as { x }, not ${describe(inputs)}`);
  }
  if (!isPlainObject(dynamicAxes)) {
    fail("ARGUMENT", `${WHO}: dynamicAxes must be such as { x: { 0: "batch" } }, not ${describe(dynamicAxes)}`);
  }
  return Object.entries(inputs).map(([name, tensor]) => {
    const value = unwrap(tensor as Tensor, `${WHO}: the input ${describe(name)}`);
    return { name, value, axes: axesOf(dynamicAxes, name, value.rank) };
  });
}

/** The size of each dynamic axis in the examples. */
export function exampleSizes(inputs: readonly ExampleInput[]): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const { name, value, axes } of inputs) {
    for (const [dim, { name: axis }] of axes) {
      const [size, earlier = size] = [value.shape[dim], sizes.get(axis)];
      if (size !== earlier)
        fail("SHAPE", `${WHO}: the axis ${axis} is ${size} in ${describe(name)}, but ${earlier} before`);
      sizes.set(axis, size);
    }
  }
  return sizes;
}

/** The largest size of each dynamic axis that states one. Where several inputs do, the least holds. */
export function statedLimits(inputs: readonly ExampleInput[]): Map<string, number> {
  const limits = new Map<string, number>();
  for (const { name, value, axes } of inputs) {
    for (const [dim, { name: axis, max }] of axes) {
      if (max === undefined) continue;
      if (value.shape[dim] > max) {
        fail("SHAPE", `${WHO}: the axis ${axis} is ${value.shape[dim]} in ${describe(name)}, past its max of ${max}`);
      }
      limits.set(axis, Math.min(max, limits.get(axis) ?? MAX_ELEMENTS));
    }
  }
  return limits;
}

/** The tensors in a result, at any depth of arrays and records, each under its path. */
export function resultsIn(result: unknown, path = ""): [name: string, tensor: Tensor][] {
  if (result instanceof Tensor) return [[path || "output", result]];
  if (result === undefined || result === null) return [];
  if (Array.isArray(result)) return result.flatMap((item, i) => resultsIn(item, `${path || "output"}_${i}`));
  if (!isPlainObject(result)) fail("ARGUMENT", `${WHO}: the function must return tensors, not ${describe(result)}`);
  return Object.entries(result).flatMap(([key, item]) => resultsIn(item, path ? `${path}_${key}` : key));
}

/** The names of the outputs, checked against one another, the inputs and `dynamicAxes`. */
export function nameOutputs(
  defaults: readonly string[],
  given: unknown,
  inputs: readonly ExampleInput[],
  dynamicAxes: DynamicAxes,
): readonly string[] {
  if (defaults.length === 0) fail("ARGUMENT", `${WHO}: the function returned no tensor`);
  const names = given ?? defaults;
  if (!Array.isArray(names) || names.length !== defaults.length) {
    fail("ARGUMENT", `${WHO}: outputNames must list ${defaults.length}, one for each result, not ${describe(names)}`);
  }
  const all: unknown[] = [...inputs.map(({ name }) => name), ...names];
  for (const [i, name] of all.entries()) {
    if (typeof name !== "string" || name === "")
      fail("ARGUMENT", `${WHO}: ${describe(name)} cannot name an input or output`);
    if (all.indexOf(name) !== i) fail("ARGUMENT", `${WHO}: ${describe(name)} names two of the inputs and outputs`);
  }
  for (const name of Object.keys(dynamicAxes)) {
    if (all.includes(name)) continue;
    fail("ARGUMENT", `${WHO}: dynamicAxes names ${describe(name)}, which is none of ${all.map(describe).join(", ")}`);
  }
  return names;
}
