// Operators that look each element up in a list.

import { apply } from "../../core/apply.js";
import { isFloat } from "../../core/dtype.js";
import { describe, fail } from "../../core/errors.js";
import type { Op } from "../../core/op.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { eq } from "../../ops/compare.js";
import { cast } from "../../ops/copy.js";
import { fromHost } from "../../ops/transfer.js";
import { unsqueeze } from "../../ops/view.js";
import { numberIfExact } from "../feeds.js";
import { type Item, type OnnxNode, type OperatorTable, Strings } from "../operator.js";
import { asTensor, kindOf, onItems } from "../operators/sequence.js";
import { type CellList, findList, type ListElement, listOf, pickerOf, weightsOf } from "./lists.js";

/** A function from elements to their positions in `keys`. One that is not there gets their count, or is an error. */
function finderOf({ backend, opType }: OnnxNode, keys: CellList, mayBeUnknown = true): (item: Item) => Value {
  const positions = new Map(keys.cells.map((key, i) => [key, i]));
  const positionOf = (cell: ListElement): number =>
    positions.get(numberIfExact(cell)) ??
    (mayBeUnknown ? keys.cells.length : fail("ARGUMENT", `${opType}: ${describe(cell)} is not among its categories`));
  // Numbers are looked up by an op, so that the node stays inside a plan.
  const findOp: Op<readonly [Value], undefined> = {
    name: "find",
    infer: ([{ shape }]) => ({ dtype: "int32", shape }),
    host([{ data }], [found]) {
      for (let i = 0; i < data.length; i++) found.data[i] = positionOf(data[i]);
    },
  };
  return (item) => {
    if (item instanceof Strings !== (keys.dtype === "string")) {
      fail("DTYPE", `${opType}: its keys are ${keys.dtype}, but it got ${kindOf(item)}`);
    }
    if (item instanceof Strings) return fromHost(backend, "int32", item.shape, item.elements.map(positionOf));
    return apply(findOp, [asTensor(opType, item)], undefined);
  };
}

function mapperOf(node: OnnxNode, keys: CellList, { dtype, cells }: CellList): (item: Item) => Item {
  const { attributes, opType } = node;
  if (keys.cells.length !== cells.length)
    fail("FORMAT", `${opType}: has ${keys.cells.length} keys for ${cells.length} values`);
  const [integer] = attributes.has("default_int64") ? attributes.bigints("default_int64", "INT") : [-1];
  const [text, float] = [attributes.string("default_string", "_Unused"), attributes.float("default_float", -0)];
  const usual = dtype === "string" ? text : isFloat(dtype) ? float : integer;
  const fallback = findList(node, "default_tensor")?.cells[0] ?? usual;
  const [find, pick] = [finderOf(node, keys), pickerOf(node, { dtype, cells: [...cells, fallback] })];
  return (item) => pick(find(item));
}

/** Strings become their integers, and integers their strings. */
function twoWayMapperOf(node: OnnxNode, strings: CellList, integers: CellList): (inputs: Item[]) => Item {
  const [encode, decode] = [mapperOf(node, strings, integers), mapperOf(node, integers, strings)];
  return ([x]) => (x instanceof Strings ? encode(x) : decode(x));
}

export const ENCODERS: OperatorTable = {
  CategoryMapper: onItems([1, 1], (node) =>
    twoWayMapperOf(node, listOf(node, "cats_strings"), listOf(node, "cats_int64s")),
  ),
  LabelEncoder: onItems([1, 1], (node) => {
    const classes = findList(node, "classes_strings");
    if (classes) return twoWayMapperOf(node, classes, { dtype: "int64", cells: range(classes.cells.length) });
    const [keys, values] = ["keys", "values"].map((side) =>
      listOf(node, ...["strings", "int64s", "floats", "tensor"].map((type) => `${side}_${type}`)),
    );
    const map = mapperOf(node, keys, values);
    return ([x]) => map(x);
  }),
  OneHotEncoder: onItems([1, 1], (node) => {
    const categories = listOf(node, "cats_strings", "cats_int64s");
    const find = finderOf(node, categories, node.attributes.flag("zeros", true));
    const positions = weightsOf(node, "the categories", range(categories.cells.length), undefined, "int32");
    return ([x]) => {
      const found = find(x instanceof Strings ? x : cast(asTensor(node.opType, x), "int64"));
      return cast(eq(unsqueeze(found, -1), positions), "float32");
    };
  }),
};
