// Tensors as text, laid out as PyTorch prints them.

import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { type DType, isFloat } from "../core/dtype.js";
import { mode } from "../core/mode.js";
import { formatShape, range } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { cat } from "../ops/join.js";
import { toHost } from "../ops/transfer.js";
import { detach, narrow } from "../ops/view.js";

/** How tensors are printed. */
export interface PrintOptions {
  /** Digits after the point, at first 4. */
  precision?: number;
  /** A tensor with more elements, at first 1000, shows only the ends of each dimension. */
  threshold?: number;
  /** How many items each of those ends has, at first 3. */
  edgeitems?: number;
  /** Characters in a line, at first 80. */
  linewidth?: number;
  /** Whether floats have exponents. With null, as at first, their range decides. */
  sciMode?: boolean | null;
  /** Starts again from the first settings, with fewer digits and items for "short", and no threshold for "full". */
  profile?: "default" | "short" | "full";
}

const DEFAULTS = { precision: 4, threshold: 1000, edgeitems: 3, linewidth: 80, sciMode: null as boolean | null };

let settings = DEFAULTS;

/** Changes how all tensors are printed. What is left out stays as it is. */
export function setPrintoptions(options: PrintOptions): void {
  const who = "setPrintoptions";
  const given = checkOptions(who, options, ["precision", "threshold", "edgeitems", "linewidth", "sciMode", "profile"]);
  const profiles = { default: {}, short: { precision: 2, edgeitems: 2 }, full: { threshold: Infinity } };
  if (given.profile !== undefined) checkChoice(who, "profile", given.profile, Object.keys(profiles));
  const base = given.profile ? { ...DEFAULTS, ...profiles[given.profile] } : settings;
  const { precision = base.precision, sciMode = base.sciMode } = given;
  settings = {
    precision: checkNumber(who, "precision", checkInteger(who, "precision", precision), 0, 100),
    threshold: checkNumber(who, "threshold", given.threshold ?? base.threshold, 0),
    edgeitems: checkInteger(who, "edgeitems", given.edgeitems ?? base.edgeitems, 1),
    linewidth: checkNumber(who, "linewidth", given.linewidth ?? base.linewidth, 1),
    sciMode: checkChoice(who, "sciMode", sciMode, [true, false, null]),
  };
}

/** Past this many elements at the ends, which takes many dimensions, only the shape and dtype are shown. */
const MOST_SHOWN = 10_000;

const PREFIX = "tensor(";

/** One notation for all the elements, so that their points line up. */
function floatNotation(elements: readonly number[]): (element: number) => string {
  const sizes = elements.filter((element) => Number.isFinite(element) && element !== 0).map(Math.abs);
  const [least, most] = [sizes.reduce((a, b) => Math.min(a, b), Infinity), sizes.reduce((a, b) => Math.max(a, b), 0)];
  const { precision, sciMode } = settings;
  if (!sciMode && most < 1e8 && sizes.every(Number.isInteger)) return String;
  const isFixed = !(sciMode ?? (most >= 1e8 || least < 1e-4 || most / least > 1000));
  return (element) => (isFixed ? element.toFixed(precision) : element.toExponential(precision));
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
  if (isCut[dim]) items.splice(settings.edgeitems, 0, "...");
  const indent = " ".repeat(PREFIX.length + dim + 1);
  if (dim < shape.length - 1) return `[${items.join(`,${"\n".repeat(shape.length - dim - 1)}${indent}`)}]`;
  const perLine = Math.min(
    Math.max(Math.floor((settings.linewidth - indent.length) / (cells[0].length + 2)), 1),
    items.length,
  );
  const lines = range(Math.ceil(items.length / perLine)).map((i) => items.slice(i * perLine, (i + 1) * perLine));
  return `[${lines.map((line) => line.join(", ")).join(`,\n${indent}`)}]`;
}

function formatBody(x: Value): string {
  if (x.numel === 0) return "[]";
  if (!x.backend.canRead(x)) return "<await toArrayAsync() for the elements>";
  const { threshold, edgeitems } = settings;
  const isCut = x.shape.map((size) => x.numel > threshold && size > 2 * edgeitems);
  const ends = (y: Value, dim: number): Value[] =>
    [0, y.shape[dim] - edgeitems].map((at) => narrow(y, dim, at, edgeitems));
  const shown = isCut.reduce((y, cuts, dim) => (cuts ? cat(ends(y, dim), dim) : y), detach(x));
  if (shown.numel > Math.max(MOST_SHOWN, threshold)) return "...";
  const cells = formatElements(x.dtype, [...toHost("toString", shown).data]);
  const width = cells.reduce((most, cell) => Math.max(most, cell.length), 0);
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
