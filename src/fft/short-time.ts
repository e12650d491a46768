// The short-time Fourier transform and its inverse, as torch.stft and torch.istft define them.

import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { mode } from "../core/mode.js";
import { formatShape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { div, mul, square } from "../ops/arithmetic.js";
import { cast, full } from "../ops/copy.js";
import { checkComplex, fourier, oneSide, realSignalOf } from "../ops/fourier.js";
import { framesOf, overlapAdd } from "../ops/frames.js";
import { cat } from "../ops/join.js";
import { pad } from "../ops/rearrange.js";
import { amin, checkFloat, widened } from "../ops/reduce.js";
import { toNumbers } from "../ops/transfer.js";
import { expand, select, slice, transpose, unsqueeze } from "../ops/view.js";
import { call, type Tensor } from "../tensor.js";

/** How {@link stft} and {@link istft} cut a signal into frames. */
export interface FrameOptions {
  /** The samples from one frame to the next. By default a quarter of `nFft`. */
  hopLength?: number;
  /** The window's length, by default `nFft`. A shorter window is centred in the frame. */
  winLength?: number;
  /** What each frame is multiplied by. By default ones. */
  window?: Tensor;
  /** Whether frame `t` is centred on sample `t * hopLength`, as by default, or begins there. */
  center?: boolean;
  /** Whether the spectra are divided by the root of `nFft`. */
  normalized?: boolean;
  /** Whether the spectra hold only the first `floor(nFft / 2) + 1` frequencies, as by default. */
  onesided?: boolean;
}

const FRAME_OPTIONS = ["hopLength", "winLength", "window", "center", "normalized", "onesided"] as const;

/** The least that the squares of the windows over a sample may add up to, as in PyTorch. */
const LEAST_COVER = 1e-11;

interface Framing extends Omit<FrameOptions, "window"> {
  readonly window?: Value;
}

/** The options, checked, with the window as long as a frame and in the dtype of `x`. */
function framingOf(who: string, x: Value, size: number, options: Framing) {
  checkInteger(who, "nFft", size, 1);
  const { hopLength = Math.floor(size / 4), winLength = size, center = true, normalized = false } = options;
  if (checkInteger(who, "winLength", winLength, 1) > size) {
    fail("ARGUMENT", `${who}: winLength ${winLength} is more than nFft ${size}`);
  }
  const { window = full(x.backend, { dtype: x.dtype, shape: [winLength] }, 1), onesided = true } = options;
  if (checkFloat(who, window).rank !== 1 || window.numel !== winLength) {
    fail("SHAPE", `${who}: the window must be [${winLength}], as winLength says, not ${formatShape(window.shape)}`);
  }
  const flag = (name: string, value: unknown): boolean => checkChoice(who, name, value, [true, false]);
  const before = Math.floor((size - winLength) / 2);
  return {
    step: checkInteger(who, "hopLength", hopLength, 1),
    window: pad(cast(window, x.dtype), [before, size - winLength - before]),
    margin: flag("center", center) ? Math.floor(size / 2) : 0,
    isNormalized: flag("normalized", normalized),
    bins: flag("onesided", onesided) ? oneSide(size) : size,
  };
}

/** Options of {@link stft}. */
export interface StftOptions extends FrameOptions {
  /** How `center` extends the signal at both ends. By default "reflect". */
  padMode?: "constant" | "reflect" | "replicate" | "circular";
}

/** Padding finds a source for each sample in JavaScript, so a long signal gives it only its two ends. */
function extended(x: Value, margin: number, padMode: StftOptions["padMode"] = "reflect"): Value {
  if (x.shape[x.rank - 1] <= 2 * (margin + 1)) return pad(x, [margin, margin], padMode);
  const ends = extended(cat([slice(x, -1, 0, margin + 1), slice(x, -1, -margin - 1)], -1), margin, padMode);
  return cat([slice(ends, -1, 0, margin), x, slice(ends, -1, 3 * margin + 2)], -1);
}

function spectraOf(input: Value, size: number, options: Framing & Pick<StftOptions, "padMode">): Value {
  const who = "stft";
  const x = widened(checkFloat(who, input));
  if (x.rank === 0) fail("SHAPE", `${who}: expected a signal or a batch of them, not a scalar`);
  const { step, window, margin, isNormalized, bins } = framingOf(who, x, size, options);
  const signals = unsqueeze(extended(x, margin, options.padMode), -1);
  const frames = mul(framesOf(who, signals, size, step), unsqueeze(window, 1));
  const spectra = fourier(who, frames, { length: size, bins, inverse: false, scaling: isNormalized ? 1 : 0 });
  return cast(transpose(spectra, -2, -3), input.dtype);
}

/** The spectra of overlapping frames of `nFft` real samples: from [..., length] to [..., frequencies, frames, 2]. */
export function stft(x: Tensor, nFft: number, options?: StftOptions): Tensor {
  return call("stft", spectraOf, x, nFft, checkOptions("stft", options, [...FRAME_OPTIONS, "padMode"]));
}

/** Options of {@link istft}. */
export interface IstftOptions extends FrameOptions {
  /** The signal is cut, or padded with zeros, to this length. */
  length?: number;
}

function signalOf(input: Value, size: number, options: Framing & Pick<IstftOptions, "length">): Value {
  const who = "istft";
  const x = widened(checkComplex(who, input));
  const [given, count] = x.shape.slice(-3);
  const { onesided = given !== size, length } = options;
  const { step, window, margin, isNormalized, bins } = framingOf(who, x, size, { ...options, onesided });
  if (x.rank < 3 || given !== bins || count === 0) {
    fail("SHAPE", `${who}: expected [..., ${bins}, frames, 2] for an nFft of ${size}, not ${formatShape(x.shape)}`);
  }
  if (length !== undefined) checkInteger(who, "length", length, 1);
  const frames = mul(select(realSignalOf(who, transpose(x, -2, -3), size, isNormalized ? 1 : 2), -1, 0), window);
  const end = length === undefined ? (count - 1) * step + size - margin : margin + length;
  const [sums, cover] = [frames, expand(square(window), [count, size])].map((parts) =>
    slice(overlapAdd(who, parts, step), -1, margin, end),
  );
  // A trace has no elements to check.
  if (!mode.tracer && cover.numel > 0 && toNumbers(who, amin(cover))[0] < LEAST_COVER) {
    fail("ARGUMENT", `${who}: no window covers some samples; use center, a shorter hopLength or another window`);
  }
  return cast(pad(div(sums, cover), [0, (length ?? cover.numel) - cover.numel]), input.dtype);
}

/** The real signal that {@link stft} came from, given the same options. It infers `onesided` from the shape. */
export function istft(spectra: Tensor, nFft: number, options?: IstftOptions): Tensor {
  return call("istft", signalOf, spectra, nFft, checkOptions("istft", options, [...FRAME_OPTIONS, "length"]));
}
