// These operators keep their weights and their labels in attributes.

import type { DType, Scalar } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { HostElements } from "../../core/host-array.js";
import { formatShape, numel, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { indexSelect } from "../../ops/indexing.js";
import { constant, toHost, toNumbers } from "../../ops/transfer.js";
import { reshape } from "../../ops/view.js";
import { numberIfExact } from "../feeds.js";
import { holdsStrings } from "../format/tensor-data.js";
import { type Item, type OnnxNode, Strings } from "../operator.js";
import { asTensor } from "../operators/sequence.js";
import { storedStrings } from "../strings.js";

/** An element of any tensor. An integer is a bigint only where a number would not be exact. */
export type ListElement = string | number | bigint;

export interface CellList {
  readonly dtype: DType | "string";
  readonly cells: readonly ListElement[];
}

/** The first of these attributes that has elements. The end of a name tells its type, as in "cats_int64s". */
export function findList(node: OnnxNode, ...names: string[]): CellList | undefined {
  const lists = names.filter((name) => node.attributes.has(name)).map((name) => readList(node, name));
  return lists.find(({ cells }) => cells.length > 0);
}

export function listOf(node: OnnxNode, ...names: string[]): CellList {
  return findList(node, ...names) ?? fail("FORMAT", `${node.opType}: the attribute ${names.join(" or ")} is missing`);
}

/** An attribute of floats, or the tensor that may stand for it. */
export function numbersOf(node: OnnxNode, name: string): readonly number[] {
  return findList(node, name, `${name}_as_tensor`)?.cells.map(Number) ?? [];
}

function readList({ attributes, load, opType }: OnnxNode, name: string): CellList {
  if (name.includes("string")) return { dtype: "string", cells: attributes.strings(name) };
  if (/int64|_ints/.test(name)) return { dtype: "int64", cells: attributes.bigints(name, "INTS").map(numberIfExact) };
  if (!name.endsWith("tensor")) return { dtype: "float32", cells: attributes.floats(name) };
  const tensor = attributes.tensor(name);
  return cellsOf(opType, holdsStrings(tensor) ? storedStrings(tensor) : load(tensor));
}

export function cellsOf(who: string, item: Item): CellList & { readonly shape: Shape } {
  if (item instanceof Strings) return { dtype: "string", shape: item.shape, cells: item.elements };
  const { dtype, shape, data } = toHost(who, asTensor(who, item));
  return { dtype, shape, cells: Array.from<ListElement, ListElement>(data, numberIfExact) };
}

/** A constant that lives as long as the model. */
export function weightsOf(
  { backend, hold, opType }: OnnxNode,
  name: string,
  elements: HostElements,
  shape: Shape = [elements.length],
  dtype: DType = "float32",
): Value {
  if (!shape.every(Number.isInteger) || numel(shape) !== elements.length) {
    fail("FORMAT", `${opType}: ${name} has ${elements.length} elements, which do not fill ${formatShape(shape)}`);
  }
  return hold(constant(backend, dtype, shape, elements));
}

/** A function from positions in `list` to what stands there. Only strings make it leave the plan. */
export function pickerOf(node: OnnxNode, { dtype, cells }: CellList): (positions: Value) => Value | Strings {
  if (dtype === "string") {
    return (positions) =>
      new Strings(
        positions.shape,
        toNumbers(node.opType, positions).map((at) => cells[at] as string),
      );
  }
  const table = weightsOf(node, "the list", cells as Scalar[], undefined, dtype);
  return (positions) => reshape(indexSelect(table, 0, reshape(positions, [positions.numel])), positions.shape);
}
