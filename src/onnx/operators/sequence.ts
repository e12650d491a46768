// Lists of tensors, and optionals. An optional is its content, or undefined.

import { fail } from "../../core/errors.js";
import { own } from "../../core/frame.js";
import { Value } from "../../core/value.js";
import { cat, split, stack, unbind } from "../../ops/join.js";
import { scalar } from "../../ops/transfer.js";
import { type Item, Maps, type OnnxNode, type Operator, type OperatorTable, Sequence, Strings } from "../operator.js";
import { integersOf, numberOf } from "./arguments.js";

export function kindOf(item: Item): string {
  if (item instanceof Sequence) return "a sequence";
  if (item instanceof Strings) return "strings";
  return item instanceof Maps ? "a map" : `${item ?? "nothing"}`;
}

export function asTensor(who: string, item: Item): Value {
  return item instanceof Value ? item : fail("DTYPE", `${who}: expected a tensor, not ${kindOf(item)}`);
}

export function asList(who: string, item: Item): readonly Value[] {
  return item instanceof Sequence ? item.items : fail("DTYPE", `${who}: expected a sequence, not ${kindOf(item)}`);
}

export function sequenceOf(items: readonly Value[]): Sequence {
  return own(new Sequence(items));
}

/** An operator with one result, which like its inputs may be any item. */
export function onItems(inputs: Operator["inputs"], prepare: (node: OnnxNode) => (inputs: Item[]) => Item): Operator {
  return {
    kind: "items",
    inputs,
    prepare(node) {
      const evaluate = prepare(node);
      return (items) => [evaluate(items)];
    },
  };
}

/** A position among `length` tensors, counted from the front. It may be `last` at most, which is also the default. */
function positionOf(who: string, item: Item, length: number, last = length - 1): number {
  const position = item ? numberOf(who, "position", asTensor(who, item)) : last;
  if (!Number.isInteger(position) || position < -length || position > last) {
    fail("INDEX", `${who}: position ${position} is out of range for a sequence of ${length}`);
  }
  return position < 0 ? position + length : position;
}

export const SEQUENCE: OperatorTable = {
  SequenceEmpty: onItems([0, 0], ({ attributes }) => {
    attributes.ignore("dtype");
    return () => sequenceOf([]);
  }),
  SequenceConstruct: onItems(
    [1, Infinity],
    ({ opType }) =>
      (items) =>
        sequenceOf(items.map((item) => asTensor(opType, item))),
  ),
  SequenceLength: onItems(
    [1, 1],
    ({ opType, backend }) =>
      ([sequence]) =>
        scalar(backend, "int64", asList(opType, sequence).length),
  ),
  SequenceAt: onItems([2, 2], ({ opType }) => ([sequence, position]) => {
    const list = asList(opType, sequence);
    return list[positionOf(opType, position, list.length)];
  }),
  SequenceInsert: onItems([2, 3], ({ opType }) => ([sequence, tensor, position]) => {
    const list = asList(opType, sequence);
    const place = positionOf(opType, position, list.length, list.length);
    return sequenceOf(list.toSpliced(place, 0, asTensor(opType, tensor)));
  }),
  SequenceErase: onItems([1, 2], ({ opType }) => ([sequence, position]) => {
    const list = asList(opType, sequence);
    return sequenceOf(list.toSpliced(positionOf(opType, position, list.length), 1));
  }),
  SplitToSequence: onItems([1, 2], ({ attributes, opType }) => {
    const [axis, keepdim] = [attributes.int("axis", 0), attributes.flag("keepdims", true)];
    return ([input, given]) => {
      const [x, lengths] = [asTensor(opType, input), given && asTensor(opType, given)];
      if (!lengths) return sequenceOf(keepdim ? split(x, 1, axis) : unbind(x, axis));
      const sizes = integersOf(opType, "split", lengths);
      return sequenceOf(split(x, lengths.rank === 1 ? sizes : sizes[0], axis));
    };
  }),
  ConcatFromSequence: onItems([1, 1], ({ attributes, opType }) => {
    const [axis, join] = [attributes.int("axis"), attributes.flag("new_axis") ? stack : cat];
    return ([sequence]) => join(asList(opType, sequence), axis);
  }),

  Optional: onItems([0, 1], ({ attributes }) => {
    attributes.ignore("type");
    return ([content]) => content;
  }),
  OptionalHasElement: onItems(
    [0, 1],
    ({ backend }) =>
      ([optional]) =>
        scalar(backend, "bool", optional !== undefined),
  ),
  OptionalGetElement: onItems(
    [1, 1],
    ({ opType }) =>
      ([optional]) =>
        optional ?? fail("ARGUMENT", `${opType}: the optional is empty`),
  ),
};
