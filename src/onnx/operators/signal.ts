// Fourier transforms, and the windows and filters that go with them.

import { fail } from "../../core/errors.js";
import { checkShape, normalizeDim } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { mul } from "../../ops/arithmetic.js";
import { cast } from "../../ops/copy.js";
import { sequence } from "../../ops/create.js";
import { cosineSum, fourier, oneSide, realSignalOf } from "../../ops/fourier.js";
import { framesOf } from "../../ops/frames.js";
import { widened } from "../../ops/reduce.js";
import { reshape, transpose, unsqueeze } from "../../ops/view.js";
import { DataType, dtypeOf } from "../format/tensor-data.js";
import { type Operator, type OperatorTable, operator } from "../operator.js";
import { checkRank, checkShapeOf, numberOf } from "./arguments.js";

function lengthOf(who: string, name: string, value: Value): number {
  return checkShape(`${who}, in ${name}`, [numberOf(who, name, value)])[0];
}

function spectrumOf(who: string, x: Value, length: number, isOneSided: boolean): Value {
  const bins = isOneSided ? oneSide(length) : length;
  return fourier(who, x, { length, bins, inverse: false, scaling: 0, settlesPhases: true });
}

function signalOf(x: Value, length: number, isOneSided: boolean): Value {
  if (isOneSided) return realSignalOf("DFT", x, length, 2);
  return fourier("DFT", x, { length, bins: length, inverse: true, scaling: 2 });
}

/** A sum of cosines of 0, 1, 2 and so on periods, with these amplitudes. */
function cosineWindow(...amplitudes: number[]): Operator {
  return operator(1, ({ attributes, backend, opType }) => {
    const dtype = dtypeOf(attributes.int("output_datatype", DataType.float32));
    const isPeriodic = attributes.flag("periodic", true);
    return ([size]) => {
      const length = lengthOf(opType, "size", size);
      const period = isPeriodic ? length : length - 1;
      return sequence(opType, backend, dtype, length, (i) => cosineSum(amplitudes, i, period));
    };
  });
}

const melWeightMatrix = operator(5, ({ attributes, backend }) => {
  const who = "MelWeightMatrix";
  const dtype = dtypeOf(attributes.int("output_datatype", DataType.float32));
  return ([bandCount, dftLength, ...frequencies]) => {
    const [bands, length] = [lengthOf(who, "num_mel_bins", bandCount), lengthOf(who, "dft_length", dftLength)];
    const [rate, ...edges] = frequencies.map((frequency) => numberOf(who, "a frequency", frequency));
    const [low, high] = edges.map((hertz) => Math.log1p(hertz / 700));
    const binOf = (edge: number): number =>
      Math.floor(((length + 1) * 700 * Math.expm1(low + (edge * (high - low)) / (bands + 2))) / rate);
    const weight = (bin: number, band: number): number => {
      const [left, center, right] = [binOf(band), binOf(band + 1), binOf(band + 2)];
      if (bin === center) return 1;
      return Math.max(bin < center ? (bin - left) / (center - left) : (right - bin) / (right - center), 0);
    };
    const element = (i: number): number => weight(Math.floor(i / bands), i % bands);
    return reshape(sequence(who, backend, dtype, oneSide(length) * bands, element), [oneSide(length), bands]);
  };
});

export const SIGNAL: OperatorTable = {
  DFT: operator([1, 3], ({ attributes, opset }) => {
    const [isInverse, isOneSided] = [attributes.flag("inverse"), attributes.flag("onesided")];
    const usualAxis = opset < 20 ? attributes.int("axis", 1) : -2;
    return ([x, dftLength, axis]) => {
      checkRank("DFT", "the input", x, 2, Infinity);
      const dim = normalizeDim("DFT", axis ? numberOf("DFT", "axis", axis) : usualAxis, x.rank);
      if (dim === x.rank - 1) fail("ARGUMENT", "DFT: the axis must not be the last, which holds the complex parts");
      const usualLength = isInverse && isOneSided ? 2 * (x.shape[dim] - 1) : x.shape[dim];
      const length = dftLength ? lengthOf("DFT", "dft_length", dftLength) : usualLength;
      const lines = transpose(x, dim, -2);
      const y = isInverse ? signalOf(lines, length, isOneSided) : spectrumOf("DFT", lines, length, isOneSided);
      return transpose(y, dim, -2);
    };
  }),
  STFT: operator([2, 4], ({ attributes }) => {
    const isOneSided = attributes.flag("onesided", true);
    return ([input, step, window, frameLength]) => {
      // PyTorch exports a real signal without its last dimension.
      checkRank("STFT", "the signal", input, 2, 3);
      const x = widened(input.rank === 2 ? unsqueeze(input, 2) : input);
      const length = frameLength ? lengthOf("STFT", "frame_length", frameLength) : (window?.numel ?? x.shape[1]);
      if (window) checkShapeOf("STFT", "the window", window, [length]);
      const frames = framesOf("STFT", x, length, lengthOf("STFT", "frame_step", step));
      const shaded = window ? mul(frames, unsqueeze(window, 1)) : frames;
      return cast(spectrumOf("STFT", shaded, length, isOneSided), input.dtype);
    };
  }),
  HannWindow: cosineWindow(0.5, -0.5),
  HammingWindow: cosineWindow(25 / 46, -21 / 46),
  BlackmanWindow: cosineWindow(0.42, -0.5, 0.08),
  MelWeightMatrix: melWeightMatrix,
};
