import { type Device, rand, type Shape, scope, type Tensor } from "lanewise";
import { conv2d } from "lanewise/nn";
import { medianTime, time } from "../timing.ts";

export interface KernelRate {
  name: string;
  unit: "GFLOP/s" | "GB/s";
  rate: number;
}

interface Kernel extends Omit<KernelRate, "rate"> {
  /** The operations or bytes of one run. */
  work: number;
  shapes: [Shape, Shape];
  run(a: Tensor, b: Tensor): Tensor;
}

const SIDE = 1024;
/** A page's clock is too coarse to time a small op alone, and a GPU takes a while to answer. */
const LEAST_BATCH_MILLISECONDS = 10;

const product = (n: number): Kernel => ({
  name: `Matrix product, ${n}³`,
  unit: "GFLOP/s",
  work: 2 * n ** 3,
  shapes: [
    [n, n],
    [n, n],
  ],
  run: (a, b) => a.matmul(b),
});

const convolution = (size: number, channels: number, side: number): Kernel => ({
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
const pass = (name: string, passes: number, run: Kernel["run"]): Kernel => ({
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

function firstElementOf(x: Tensor): Tensor {
  return x.index(...x.shape.map(() => 0));
}

export async function* timeKernels(device: Device): AsyncGenerator<KernelRate> {
  for (const { name, unit, work, shapes, run } of KERNELS) {
    using a = rand(shapes[0], { device });
    using b = rand(shapes[1], { device });
    let repeats = 1;
    const runBatch = async (): Promise<void> => {
      for (let count = 1; count < repeats; count++) run(a, b).dispose();
      // A GPU only queues its work, so the batch is over once an element of the last result is back.
      using corner = scope(() => firstElementOf(run(a, b)));
      await corner.data();
    };
    await runBatch();
    while ((await time(runBatch)) < LEAST_BATCH_MILLISECONDS) repeats *= 2;
    yield { name, unit, rate: (repeats * work) / (await medianTime(250, runBatch)) / 1e6 };
  }
}
