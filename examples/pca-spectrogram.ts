// Finds the principal components of Fashion-MNIST's images, and draws the spectrogram of a rising tone.
// Usage: node examples/pca-spectrogram.js
import { arange, scope } from "lanewise";
import { hannWindow, stft } from "lanewise/fft";
import { loadIdx } from "lanewise/io";
import { svd, vectorNorm } from "lanewise/linalg";

const SAMPLE_RATE = 8000;
const FRAME = 256;
const BINS_PER_ROW = 8;
const SHADES = " .:+#";

const images = await loadIdx(new URL("data/fashion-mnist/t10k-images-idx3-ubyte.gz", import.meta.url));

scope(() => {
  const pixels = images.flatten(1).to("float32");
  const centred = pixels.sub(pixels.mean(0));
  // The rows of Vh are the principal axes, from the one of the most variance down.
  const { Vh } = svd(centred, { fullMatrices: false });
  for (const count of [2, 10, 50]) {
    const scores = centred.matmul(Vh.narrow(0, 0, count).t());
    const share = scores.square().sum().div(centred.square().sum());
    console.log(`${count} components keep ${(100 * share.item()).toFixed(1)}% of the variance`);
  }
});

scope(() => {
  // One second of a tone that rises from 500 Hz to 3,500 Hz.
  const time = arange(SAMPLE_RATE, { dtype: "float64" }).div(SAMPLE_RATE);
  const turns = time.mul(500).add(time.square().mul(1500));
  const signal = turns.mul(2 * Math.PI).sin();

  const spectra = stft(signal, FRAME, { hopLength: 125, window: hannWindow(FRAME) }); // [frequencies, frames, 2]
  const magnitudes = vectorNorm(spectra, { dim: -1 });
  const decibels = magnitudes.div(magnitudes.amax()).log10().mul(20);

  const bands = decibels.unfold(0, BINS_PER_ROW, BINS_PER_ROW).amax(-1);
  const levels = bands.div(12).add(SHADES.length).floor();
  const rows = levels.clamp(0, SHADES.length - 1).toArray<number[][]>();
  for (const [band, row] of [...rows.entries()].reverse()) {
    const hertz = (band * BINS_PER_ROW * SAMPLE_RATE) / FRAME;
    console.log(`${String(hertz).padStart(4)} Hz |${row.map((level) => SHADES[level]).join("")}|`);
  }
});
