// Not an engine but a ceiling: the time that a workload's arithmetic takes at the rate of fma-loop.ts.
import { readBytes } from "../runner/files.js";

const CHAINS = 12;
const ROUNDS = 2 ** 20;
const FLOPS = ROUNDS * CHAINS * 4 * 2;

export async function start({ threads }) {
  const binaries = await Promise.all(
    ["relaxed-simd", "simd"].map((name) => readBytes(`.cache/bench/fma-${name}.wasm`)),
  );
  const { spin } = (await WebAssembly.instantiate(binaries.find(WebAssembly.validate))).instance.exports;
  // Each chain of x / 2 + 1 settles at 2.
  const run = () => spin(ROUNDS, 0.5, 1);
  const check = () => {
    if (run() !== 2 * CHAINS) throw new Error("wrong answer: the multiply-add loop did not converge");
  };
  return { ownTask: ({ flops }) => ({ run, check, scale: flops / (FLOPS * threads), dispose() {} }) };
}
