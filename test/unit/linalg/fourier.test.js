// Every path of the FFT kernel, against the sum that defines the transform.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ones, zeros } from "lanewise";
import { fft, fft2, hannWindow, ifft, irfft, istft, rfft, stft } from "lanewise/fft";
import { testBackend } from "../../support/devices.js";
import { drawOn, largest, testOnEachBuild } from "./support.js";

/** Each radix, their mixtures, primes on both sides of the largest radix, and twice those for real signals. */
const LENGTHS = [...Array.from({ length: 18 }, (_, i) => i + 1), 32, 45, 47, 53, 64, 106, 128, 210, 400, 509];

function byDefinition(draw, x) {
  const [lines, length, parts] = x.shape;
  const data = x.dataSync();
  return draw([lines, length, 2], (at) => {
    const [first, k] = [Math.floor(at / (2 * length)) * length * parts, (at >> 1) % length];
    let sum = 0;
    for (let j = 0; j < length; j++) {
      const angle = (-2 * Math.PI * ((j * k) % length)) / length;
      const [real, imaginary] = [data[first + j * parts], parts === 2 ? data[first + 2 * j + 1] : 0];
      const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
      sum += at % 2 ? real * sin + imaginary * cos : real * cos - imaginary * sin;
    }
    return sum;
  });
}

function assertNear(actual, expected, what) {
  assert.deepEqual(actual.shape, expected.shape, what);
  const error = largest(actual.double().sub(expected)) / largest(expected);
  assert.ok(error <= (actual.dtype === "float64" ? 1e-14 : 3e-7), `${what} is off by ${error}`);
}

testOnEachBuild("complex and real signals of any length", (draw) => {
  for (const length of LENGTHS) {
    const [complex, real] = [draw([2, length, 2]), draw([2, length, 1])];
    const [spectrum, mirrored] = [complex, real].map((x) => byDefinition(draw, x));
    const oneSide = mirrored.narrow(1, 0, (length >> 1) + 1);
    for (const dtype of ["float64", "float32"]) {
      const label = `of ${length} in ${dtype}`;
      assertNear(fft(complex.to(dtype)), spectrum, `fft ${label}`);
      assertNear(ifft(spectrum.to(dtype)), complex, `ifft ${label}`);
      assertNear(fft(real.to(dtype)), mirrored, `fft of a real part ${label}`);
      assertNear(rfft(real.to(dtype).squeeze(-1)), oneSide, `rfft ${label}`);
      assertNear(irfft(oneSide.to(dtype), { n: length }), real.squeeze(-1), `irfft ${label}`);
    }
  }
});

testOnEachBuild("long signals keep float64's precision", (draw) => {
  for (const length of [8192, 6000, 70_001]) {
    const frequency = 1234;
    const phase = (at) => (2 * Math.PI * (((at >> 1) * frequency) % length)) / length;
    const tone = draw([length, 2], (at) => (at % 2 ? Math.sin : Math.cos)(phase(at)));
    const peak = draw([length, 2], (at) => (at === 2 * frequency ? length : 0));
    assertNear(fft(tone), peak, `the spectrum of a tone of ${length}`);
  }
});

testOnEachBuild("bins that are real by symmetry have no imaginary part, and a NaN stays in its line", (draw) => {
  for (const length of [6, 106]) {
    const [first, second] = rfft(draw([2, length], (at) => (at === 1 ? Number.NaN : Math.sin(at) - 2))).toArray();
    assert.deepEqual([second[0][1], second.at(-1)[1]], [0, 0]);
    assert.ok(first.every((bin) => bin.some(Number.isNaN)) && second.flat().every(Number.isFinite));
  }
});

testOnEachBuild("istft undoes stft", (draw) => {
  const x = draw([2, 3, 1000]);
  const options = { hopLength: 160, window: hannWindow(400, { dtype: "float64", device: x.device }) };
  assertNear(istft(stft(x, 400, options), 400, { ...options, length: 1000 }), x, "the signal");
});

test("threads change no bit", () => {
  const [alone, shared] = [1, 3].map((threads) => {
    const backend = testBackend({ threads });
    const elements = rfft(drawOn(backend.device)([50, 106])).dataSync();
    backend.dispose();
    return elements;
  });
  assert.deepEqual(shared, alone);
});

test("an empty batch gives an empty result, and wrong arguments are named", () => {
  assert.deepEqual(rfft(zeros([0, 8])).shape, [0, 5, 2]);
  const uncovered = { window: hannWindow(8), center: false };
  for (const [misuse, code, message] of [
    [() => fft(ones([8])), "SHAPE", /^fft: the last dimension must be 1 or 2, for complex/],
    [() => rfft(ones([0])), "SHAPE", /^rfft: the length of the transform must not be 0/],
    [() => rfft(ones([8]), { norm: "none" }), "ARGUMENT", /^rfft: norm must be one of/],
    [() => fft2(ones([2, 2, 2]), { s: [2] }), "ARGUMENT", /^fft2: s must be a pair/],
    [() => stft(ones([4]), 8, { center: false }), "SHAPE", /^stft: a frame of 8 does not fit a signal of 4/],
    [() => stft(ones([16]), 8, { window: ones([4]) }), "SHAPE", /^stft: the window must be \[8\]/],
    [() => istft(ones([4, 3, 2]), 8), "SHAPE", /^istft: expected \[\.\.\., 5, frames, 2\]/],
    [() => istft(ones([5, 3, 2]), 8, uncovered), "ARGUMENT", /^istft: no window covers some samples/],
  ]) {
    assert.throws(misuse, { code, message });
  }
});
