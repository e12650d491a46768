// Tensors that the function did not compute by ops: weights, literals, and tables that it filled in for the sizes at hand.

import { type DType, isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import { bytesOf } from "../../core/host-array.js";
import { sameLayout } from "../../core/layout.js";
import { sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { MOST_KNOWN_ELEMENTS, toHost, toNumbers } from "../../ops/transfer.js";
import { type GraphWriter, MAX_ADVICE, toleranceFor, type Wire } from "./graph.js";
import { countOf, isFixed, type Size, sampleOf, sizeFrom } from "./sizes.js";

export function isSameView(a: Value, b: Value): boolean {
  return a.storage === b.storage && sameLayout(a, b);
}

function elementBytes(value: Value): Uint8Array {
  return bytesOf(toHost("exportOnnx", value).data);
}

function allEqual([first, ...others]: readonly Value[]): boolean {
  const rest = others.filter((other) => !isSameView(first, other));
  if (!rest.every(({ shape }) => sameShape(shape, first.shape))) return false;
  const bytes = rest.length > 0 ? elementBytes(first) : [];
  return rest.every((other) => elementBytes(other).every((byte, i) => byte === bytes[i]));
}

/** `values` is the constant as each trace had it. `label` is its key in the state dict, if it has one. */
export function writeConstant(
  graph: GraphWriter,
  values: readonly Value[],
  { dtype, shape }: Omit<Wire, "name">,
  label: string | undefined,
): Wire {
  const [value] = values;
  if (allEqual(values)) {
    const isLiteral = label === undefined && value.numel <= MOST_KNOWN_ELEMENTS;
    const name = isLiteral
      ? graph.literal(dtype, value.shape, toHost("exportOnnx", value).data)
      : graph.store(value, label);
    return { name, dtype, shape, constant: { value, label: name } };
  }
  const lists = values.map((each) => toNumbers("exportOnnx", each));
  const elementAt = (i: number): Size => sizeFrom(lists.map((list) => list[i] ?? Number.NaN));
  const length = countOf(shape);
  if (lists.some((list) => list.some(Number.isNaN))) refuseTable();
  if (shape.length === 0) return { name: graph.scalar(elementAt(0), dtype), dtype, shape };
  const name =
    isFixed(length) && length <= MOST_KNOWN_ELEMENTS
      ? graph.vector(
          lists[0].map((_, i) => elementAt(i)),
          dtype,
        )
      : progression(graph, lists, { dtype, shape: [length] }, elementAt(0));
  return graph.reshape({ name, dtype, shape: [length] }, shape);
}

/** Evenly spaced numbers, as `arange`, `linspace` and `flip` make them. */
function progression(
  graph: GraphWriter,
  lists: readonly number[][],
  { dtype, shape }: Omit<Wire, "name">,
  first: Size,
): string {
  const strideOf = (list: readonly number[]): number =>
    list.length < 2 ? Number.NaN : list[1] === list[0] ? 0 : (list[list.length - 1] - list[0]) / (list.length - 1);
  const tolerance = isFloat(dtype) ? toleranceFor(dtype) : 0;
  const fits = (stride: Size): boolean =>
    lists.every((list, trace) => {
      const allowed = tolerance * Math.max(Math.abs(list[0]), Math.abs(list[list.length - 1]));
      const offBy = (element: number, i: number): number => Math.abs(list[0] + i * sampleOf(stride, trace) - element);
      return list.every(
        (element, i) => i === 0 || (element === list[0] && !sampleOf(stride, trace)) || offBy(element, i) <= allowed,
      );
    });
  // Rounding makes one stride look a little different at each length, and the longest list tells it best.
  const longest = lists.reduce((a, b) => (b.length > a.length ? b : a));
  const stride = [strideOf(longest) || 0, sizeFrom(lists.map(strideOf))].find(fits) ?? refuseTable();

  const working = dtype === "float64" ? dtype : isFloat(dtype) ? "float32" : "int64";
  let result = graph.cast(graph.count(shape[0]), "int64", working);
  if (stride !== 1) result = graph.node("Mul", [result, strideAt(graph, stride, shape[0], working)]);
  if (first !== 0) result = graph.node("Add", [result, graph.scalar(first, working)]);
  return graph.cast(result, working, dtype);
}

/** A list of one element has no stride, and a formula for the others, such as 1 / (n - 1), may be infinite there. */
function strideAt(graph: GraphWriter, stride: Size, length: Size, dtype: DType): string {
  const formula = graph.scalar(stride, dtype);
  if (isFixed(stride)) return formula;
  const hasStride = graph.node("Greater", [graph.scalar(length, "int64"), graph.scalar(1, "int64")]);
  return graph.node("Where", [hasStride, formula, graph.scalar(0, dtype)]);
}

function refuseTable(): never {
  const advice = "compute it by ops from arange(), or slice a table that is made once";
  return fail(
    "TRACE",
    `exportOnnx: the elements of a tensor that is filled in on the host differ with the sizes; ${advice}; ${MAX_ADVICE}`,
  );
}
