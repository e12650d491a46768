import { rand } from "lanewise";
import { conv2d } from "lanewise/nn";
import { medianTime } from "./timing.js";

const SIDE = 1024;

const product = (n) => ({
  name: `Matrix product, ${n}³`,
  unit: "GFLOP/s",
  work: 2 * n ** 3,
  shapes: [
    [n, n],
    [n, n],
  ],
  run: (a, b) => a.matmul(b),
});

const convolution = (size, channels, side) => ({
  name: `${size}×${size} convolution, ${channels} × ${side}²`,
  unit: "GFLOP/s",
  work: 2 * (size * channels * side) ** 2,
  shapes: [
    [1, channels, side, side],
    [channels, channels, size, size],
  ],
  run: (x, weight) => conv2d(x, weight, { padding: size >> 1 }),
});

/** `passes` counts the matrices that the op reads and writes. */
const pass = (name, passes, run) => ({
  name,
  unit: "GB/s",
  work: 4 * passes * SIDE ** 2,
  shapes: [
    [SIDE, SIDE],
    [SIDE, SIDE],
  ],
  run,
});

const KERNELS = [
  ...[64, 256, 1024].map(product),
  convolution(1, 256, 28),
  convolution(3, 64, 56),
  pass("Add", 3, (a, b) => a.add(b)),
  pass("Sum", 1, (x) => x.sum()),
  pass("Exponential", 2, (x) => x.exp()),
  pass("Softmax", 2, (x) => x.softmax(-1)),
  pass("Transpose", 2, (x) => x.t().contiguous()),
];

/** Yields the rate of each kernel. */
export function* timeKernels() {
  for (const { name, unit, work, shapes, run } of KERNELS) {
    const operands = shapes.map((shape) => rand(shape));
    // A page's clock is too coarse to time a small op alone.
    const repeats = Math.ceil(2e7 / work);
    const repeat = () => {
      for (let count = 0; count < repeats; count++) run(...operands).dispose();
    };
    yield { name, unit, rate: (repeats * work) / medianTime(repeat, 250) / 1e6 };
  }
}
