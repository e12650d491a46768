// The discrete Fourier transform of each line of a batch, in float64. An inverse is the conjugate of the forward
// transform of the conjugate.

import { listed } from "../gemm/loops";
import { Flag } from "../runtime/types";
import { COMPLEX, complexes, conjugate, listRoots, rootOfUnity, times, timesMinusI } from "./complex";
import { listPlaces, transform } from "./passes";

/** The input is [lines, given, parts] and the output [lines, bins, 2]. src/ops/fourier.ts explains the settings. */
@unmanaged
export class FourierArgs {
  input: usize;
  output: usize;
  /** Whether both are float64, and not float32. */
  isDouble: Flag;
  given: i32;
  parts: i32;
  length: i32;
  bins: i32;
  inverse: Flag;
  scaling: i32;
  settlesPhases: Flag;
  /** The complex transform's length. It is half of `length` where real samples are taken in pairs. */
  points: i32;
  /** The length that the passes take. If it is not `points`, they convolve with a chirp, as Bluestein did. */
  padded: i32;
  lines: i32;
  linesPerTile: i32;
  /** Each tile has its own `workspaceBytes`: a line of `lineBytes`, and then its tables. */
  workspace: usize;
  workspaceBytes: u32;
  lineBytes: u32;
}

/** 2⁻⁵⁶: below the rounding of float64, yet its square is no denormal in float32. */
const HAIR: f64 = 1 / <f64>((<u64>1) << 56);

function loadLine(args: FourierArgs, line: i32, x: usize, places: usize): void {
  const size: usize = args.isDouble ? 8 : 4;
  const count = args.given * args.parts;
  const pairs = args.parts === 2 || args.points < args.length ? count / 2 : 0;
  const signs = f64x2(1, args.inverse && args.parts === 2 ? -1 : 1);
  let from = args.input + size * count * line;
  const pairsEnd = from + 2 * size * pairs;
  const end = from + size * count;
  if (count - pairs < args.padded) memory.fill(x, 0, complexes(args.padded));
  if (args.isDouble) {
    for (; from < pairsEnd; from += 16, places += 4)
      v128.store(x + load<usize>(places), f64x2.mul(v128.load(from), signs));
  }
  for (; from < pairsEnd; from += 8, places += 4) {
    v128.store(x + load<usize>(places), f64x2.mul(f64x2.promote_low_f32x4(v128.load64_zero(from)), signs));
  }
  for (; from < end; from += size, places += 4) {
    v128.store(x + load<usize>(places), f64x2(args.isDouble ? load<f64>(from) : load<f32>(from), 0));
  }
}

function storeLine(args: FourierArgs, line: i32, x: usize): void {
  const length = <f64>args.length;
  const scale = 1 / (args.scaling === 0 ? 1 : args.scaling === 1 ? sqrt(length) : length);
  const scales = f64x2(scale, args.inverse ? -scale : scale);
  const end = x + complexes(args.bins);
  let to = args.output + (complexes(args.bins) >> (args.isDouble ? 0 : 1)) * line;
  if (args.isDouble) for (; x < end; x += COMPLEX, to += 16) v128.store(to, f64x2.mul(v128.load(x), scales));
  for (; x < end; x += COMPLEX, to += 8)
    v128.store64_lane(to, f32x4.demote_f64x2_zero(f64x2.mul(v128.load(x), scales)), 0);
}

function isReal(x: usize, count: i32): bool {
  for (const end = x + complexes(count); x < end; x += COMPLEX) if (load<f64>(x, 8) !== 0) return false;
  return true;
}

function settlePhases(x: usize, bins: i32): void {
  const constant = load<f64>(x);
  const hair = abs(constant) * HAIR;
  if (!(hair < Infinity)) return;
  if (constant < 0) store<f64>(x, hair, 8);
  for (const end = x + complexes(bins); x < end; x += COMPLEX) {
    if (load<f64>(x) === 0 && load<f64>(x, 8) === 0) store<f64>(x, hair);
  }
}

/** Writes the chirp, and its conjugate wrapped round `padded` points and divided by that number, ready to transform. */
function prepareChirp(chirp: usize, points: i32, filter: usize, padded: i32, places: usize): void {
  memory.fill(filter, 0, complexes(padded));
  for (let k = 0; k < points; k++) {
    const root = rootOfUnity(<f64>((<i64>k * k) % (2 * points)), 2 * points);
    const tap = f64x2.div(conjugate(root), f64x2.splat(padded));
    v128.store(chirp + complexes(k), root);
    v128.store(filter + listed(places, k), tap);
    v128.store(filter + listed(places, k ? padded - k : 0), tap);
  }
}

/** As `transform`, at any length. After `filter` there is room for another line. */
function convolveWithChirp(
  x: usize,
  points: i32,
  chirp: usize,
  filter: usize,
  padded: i32,
  roots: usize,
  places: usize,
  scratch: usize,
): void {
  const y = filter + complexes(padded);
  for (let k = 0; k < points; k++) {
    const at = x + listed(places, k);
    v128.store(at, times(v128.load(at), chirp + complexes(k)));
  }
  transform(x, padded, roots, scratch);
  for (let k = 0; k < padded; k++)
    v128.store(y + listed(places, k), times(v128.load(x + complexes(k)), filter + complexes(k)));
  // A second forward transform is the inverse, in reverse order.
  transform(y, padded, roots, scratch);
  for (let k = 0; k < points; k++) {
    v128.store(x + complexes(k), times(v128.load(y + complexes(k ? padded - k : 0)), chirp + complexes(k)));
  }
}

/** Turns the spectrum of a real signal's pairs into `bins` bins of its own, by parting the even samples from the odd. */
function unpair(x: usize, points: i32, bins: i32, roots: usize): void {
  const middle = x + complexes(points);
  const half = f64x2.splat(0.5);
  v128.store(middle, v128.load(x));
  for (let low = x, high = middle; low <= high; low += COMPLEX, high -= COMPLEX, roots += COMPLEX) {
    const a = f64x2.mul(v128.load(low), half);
    const b = conjugate(f64x2.mul(v128.load(high), half));
    const even = f64x2.add(a, b);
    const odd = times(timesMinusI(f64x2.sub(a, b)), roots);
    v128.store(high, conjugate(f64x2.sub(even, odd)));
    v128.store(low, f64x2.add(even, odd));
  }
  for (let k = 1; k < bins - points; k++)
    v128.store(middle + complexes(k), conjugate(v128.load(middle - complexes(k))));
}

/** Each tile makes its own tables, which takes about as long as a line does. @kernel */
export function fourier(args: FourierArgs, tile: i32, scratch: usize): void {
  const length = args.length;
  const points = args.points;
  const padded = args.padded;
  const x = args.workspace + args.workspaceBytes * tile;
  const roots = x + args.lineBytes;
  const places = roots + complexes(padded);
  const pairRoots = places + complexes(padded / 4 + 1);
  const chirp = pairRoots + complexes(points / 2 + 1);
  const filter = chirp + complexes(points);
  listRoots(roots, padded, padded);
  listPlaces(places, padded);
  if (points < length) listRoots(pairRoots, points / 2 + 1, length);
  if (padded > points) {
    prepareChirp(chirp, points, filter, padded, places);
    transform(filter, padded, roots, scratch);
  }

  const end = min((tile + 1) * args.linesPerTile, args.lines);
  for (let line = tile * args.linesPerTile; line < end; line++) {
    loadLine(args, line, x, places);
    const hasRealBins = args.parts === 1 || (args.settlesPhases !== 0 && isReal(x, padded));
    if (padded > points) convolveWithChirp(x, points, chirp, filter, padded, roots, places, scratch);
    else transform(x, points, roots, scratch);
    if (points < length) unpair(x, points, args.bins, pairRoots);
    if (hasRealBins) {
      store<f64>(x, 0, 8);
      if (length % 2 === 0) store<f64>(x + complexes(length / 2), 0, 8);
      if (args.settlesPhases) settlePhases(x, args.bins);
    }
    storeLine(args, line, x);
  }
}
