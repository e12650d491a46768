// fft.js, which transforms one line at a time, in float64.
import FFT from "fft.js";

function operation(_workload, [{ shape, data }]) {
  const [lines, length] = shape;
  const plan = new FFT(length);
  const [signals, spectra] = [Float64Array.from(data), new Float64Array(data.length)];
  const linesOf = (all) => Array.from({ length: lines }, (_, i) => all.subarray(2 * length * i, 2 * length * (i + 1)));
  const [inputs, outputs] = [signals, spectra].map(linesOf);
  const run = () => {
    for (let i = 0; i < lines; i++) plan.transform(outputs[i], inputs[i]);
    return spectra;
  };
  return { run, read: run, dispose() {} };
}

export function start() {
  return { operation };
}
