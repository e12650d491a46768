// Tensors as text, laid out as PyTorch prints them.

import { type DType, isFloat } from "../core/dtype.js";
import { mode } from "../core/mode.js";
import { formatShape, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { cat } from "../ops/join.js";
import { toHost } from "../ops/transfer.js";
import { detach, narrow } from "../ops/view.js";

/** A tensor with more elements shows only the ends of each dimension. */
const MOST_IN_FULL = 1000;
const EDGE_ITEMS = 3;

/** Past this many elements even so, which takes many dimensions, only the shape and dtype are shown. */
const MOST_SHOWN = 10_000;

const LINE_WIDTH = 80;
const DECIMALS = 4;
const PREFIX = "tensor(";

/** One notation for all the elements, so that their points line up. */
function floatNotation(elements: readonly number[]): (element: number) => string {
  const sizes = elements.filter((element) => Number.isFinite(element) && element !== 0).map(Math.abs);
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  if (most < 1e8 && sizes.every(Number.isInteger)) return String;
  const isFixed = most < 1e8 && least >= 10 ** -DECIMALS && most / least <= 1000;
  return (element) => (isFixed ? element.toFixed(DECIMALS) : element.toExponential(DECIMALS));
}

function formatElements(dtype: DType, elements: readonly (number | bigint)[]): string[] {
  if (dtype === "bool") return elements.map((element) => String(element !== 0));
  return isFloat(dtype) ? (elements as number[]).map(floatNotation(elements as number[])) : elements.map(String);
}

/** `cells` nested by `shape`, from dimension `dim` in. `isCut` says where the middle is left out. */
function nest(cells: readonly string[], shape: readonly number[], isCut: readonly boolean[], dim = 0): string {
  if (dim === shape.length) return cells[0];
  const size = cells.length / shape[dim];
  const items = range(shape[dim]).map((i) => nest(cells.slice(i * size, (i + 1) * size), shape, isCut, dim + 1));
  if (isCut[dim]) items.splice(EDGE_ITEMS, 0, "...");
  const indent = " ".repeat(PREFIX.length + dim + 1);
  if (dim < shape.length - 1) return `[${items.join(`,${"\n".repeat(shape.length - dim - 1)}${indent}`)}]`;
  const perLine = Math.max(Math.floor((LINE_WIDTH - indent.length) / (cells[0].length + 2)), 1);
  const lines = range(Math.ceil(items.length / perLine)).map((i) => items.slice(i * perLine, (i + 1) * perLine));
  return `[${lines.map((line) => line.join(", ")).join(`,\n${indent}`)}]`;
}

function formatBody(x: Value): string {
  if (x.numel === 0) return "[]";
  if (!x.backend.canRead(x)) return "<await toArrayAsync() for the elements>";
  const isCut = x.shape.map((size) => x.numel > MOST_IN_FULL && size > 2 * EDGE_ITEMS);
  const ends = (y: Value, dim: number): Value[] =>
    [0, y.shape[dim] - EDGE_ITEMS].map((at) => narrow(y, dim, at, EDGE_ITEMS));
  const shown = isCut.reduce((y, cuts, dim) => (cuts ? cat(ends(y, dim), dim) : y), detach(x));
  if (shown.numel > MOST_SHOWN) return "...";
  const cells = formatElements(x.dtype, [...toHost("toString", shown).data]);
  const width = Math.max(...cells.map((cell) => cell.length));
  return nest(
    cells.map((cell) => cell.padStart(width)),
    shown.shape,
    isCut,
  );
}

/** During a capture there are no elements to show, and printing must not be an error. */
export function formatTensor(x: Value): string {
  const body = mode.tracer || x.storage.traced ? "<being compiled>" : formatBody(x);
  const notes = [`shape: ${formatShape(x.shape)}`, `dtype: ${x.dtype}`, ...(x.history ? ["requiresGrad: true"] : [])];
  return `${PREFIX}${body}, ${notes.join(", ")})`;
}
