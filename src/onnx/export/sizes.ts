// Numbers that may depend on the dynamic axes. JavaScript's numbers carry no symbols, so a function is traced at many
// sizes, and a number is the list of what it was in each trace. A formula stands for it only if it fits all of them.

/** One number where all traces agree. Otherwise one for each trace, with NaN where a trace has no say. */
export type Size = number | readonly number[];

export function sizeFrom(samples: readonly number[]): Size {
  const known = samples.filter((sample) => !Number.isNaN(sample));
  return known.every((sample) => sample === known[0]) ? (known[0] ?? Number.NaN) : samples;
}

export function sampleOf(size: Size, trace: number): number {
  return typeof size === "number" ? size : size[trace];
}

export function isFixed(size: Size): size is number {
  return typeof size === "number";
}

export function sameSize(a: Size | undefined, b: Size | undefined): boolean {
  return `${a}` === `${b}`;
}

export function sameSizes(a: readonly Size[], b: readonly Size[]): boolean {
  return a.length === b.length && a.every((size, i) => sameSize(size, b[i]));
}

export function combine(sizes: readonly Size[], compute: (...samples: number[]) => number): Size {
  const varying = sizes.find((size) => !isFixed(size)) ?? [0];
  return sizeFrom((varying as number[]).map((_, trace) => compute(...sizes.map((size) => sampleOf(size, trace)))));
}

export function countOf(shape: readonly Size[]): Size {
  return combine(shape, (...sizes) => sizes.reduce((product, size) => product * size, 1));
}

/** A dynamic dimension of a value in the graph, or several joined by one operator. */
export interface Term<Measure> {
  readonly operator: "Mul" | "Add" | "Sub";
  readonly measures: readonly Measure[];
  readonly samples: readonly number[];
}

/** `floor((scale * term + shift) / divisor)`, in integers. */
export interface WholeFormula {
  readonly scale: number;
  readonly shift: number;
  readonly divisor: number;
}

/** `sign * (scale * term + shift) ** power`. */
export interface RealFormula {
  readonly scale: number;
  readonly shift: number;
  readonly power: number;
  readonly sign: number;
}

/** Each dimension, then their pairs, then products of three: the simplest explanation comes first. */
export function* termsOf<Measure extends { readonly samples: readonly number[] }>(
  measures: readonly Measure[],
): Generator<Term<Measure>> {
  const term = (operator: Term<Measure>["operator"], ...parts: Measure[]): Term<Measure> => {
    const join = (a: number, b: number): number => (operator === "Mul" ? a * b : operator === "Add" ? a + b : a - b);
    const samples = parts[0].samples.map((_, trace) => parts.map((part) => part.samples[trace]).reduce(join));
    return { operator, measures: parts, samples };
  };
  for (const a of measures) yield term("Mul", a);
  for (const [i, a] of measures.entries()) {
    for (const b of measures.slice(i)) yield* [term("Mul", a, b), term("Add", a, b), term("Sub", a, b)];
  }
  for (const [i, a] of measures.entries()) {
    for (let j = i; j < measures.length; j++) for (const c of measures.slice(j)) yield term("Mul", a, measures[j], c);
  }
}

type Point = readonly [x: number, y: number];

/** A line goes through any two points, so it takes more of them to bear it out. */
const LEAST_POINTS = 3;

/** The samples that have a say, by ascending term, or nothing if they are too few. */
function pointsOf(term: readonly number[], target: readonly number[]): Point[] | undefined {
  const points = term.map((x, trace): Point => [x, target[trace]]).filter(([, y]) => !Number.isNaN(y));
  return new Set(points.map(([x]) => x)).size < LEAST_POINTS ? undefined : points.sort(([a], [b]) => a - b);
}

export function greatestDivisor(a: number, b: number): number {
  return b === 0 ? Math.abs(a) : greatestDivisor(b, a % b);
}

/** A straight line through every sample. */
export function fitLine(term: readonly number[], target: readonly number[]): WholeFormula | undefined {
  const points = pointsOf(term, target);
  if (!points?.every(([, y]) => Number.isSafeInteger(y))) return undefined;
  const [[x0, y0], [x1, y1]] = [points[0], points[points.length - 1]];
  const common = greatestDivisor(y1 - y0, x1 - x0);
  const [scale, divisor] = [(y1 - y0) / common, (x1 - x0) / common];
  const shift = y0 * divisor - scale * x0;
  return points.every(([x, y]) => scale * x + shift === y * divisor) ? { scale, shift, divisor } : undefined;
}

const MOST_DIVISOR = 1024;

/** `floor((term + shift) / divisor)`, if the samples leave just one choice of the two. */
export function fitQuotient(term: readonly number[], target: readonly number[]): WholeFormula | undefined {
  const points = pointsOf(term, target);
  // ONNX's division rounds towards zero, not down.
  if (!points?.every(([, y]) => Number.isSafeInteger(y) && y >= 0)) return undefined;
  const fits: WholeFormula[] = [];
  for (let divisor = 2; divisor <= MOST_DIVISOR && fits.length < 2; divisor++) {
    const shifts = points.map(([x, y]) => y * divisor - x);
    const [least, most] = [Math.max(...shifts), Math.min(...shifts) + divisor - 1];
    for (let shift = least; shift <= most; shift++) fits.push({ scale: 1, shift, divisor });
  }
  return fits.length === 1 ? fits[0] : undefined;
}

/** Such as 1 / (n - 1) or n ** -0.5, within `tolerance` of each sample. */
export function fitPower(
  term: readonly number[],
  target: readonly number[],
  tolerance: number,
): RealFormula | undefined {
  const points = pointsOf(term, target);
  if (!points) return undefined;
  const [[x0, y0], [x1, y1]] = [points[0], points[points.length - 1]];
  for (const power of [1, -1, 0.5, -0.5]) {
    const sign = power === 1 ? 1 : Math.sign(y1);
    const [low, high] = [y0, y1].map((y) => (sign * y) ** (1 / power));
    const slope = (high - low) / (x1 - x0);
    for (const [scale, shift] of [
      [high / x1, 0],
      [slope, low - slope * x0],
    ]) {
      const isClose = ([x, y]: Point): boolean => {
        const fitted = sign * (scale * x + shift) ** power;
        return fitted === y || (Number.isFinite(y) && Math.abs(fitted - y) <= tolerance * Math.abs(y));
      };
      if (points.every(isClose)) return { scale, shift, power, sign };
    }
  }
  return undefined;
}
