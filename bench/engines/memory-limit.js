// Not an engine but a ceiling: the time that one thread takes to read as many bytes as a model's file has.
import { readBytes } from "../runner/files.js";

const STREAMS = [1, 2, 4, 8];

/** Whole cache lines for each stream. */
const GRAIN = 64 * Math.max(...STREAMS);

export async function start() {
  const binary = await readBytes(".cache/bench/read-simd.wasm");
  async function ownTask({ path }) {
    const { length } = await readBytes(path);
    const size = length - (length % GRAIN);
    const { read, memory } = (await WebAssembly.instantiate(binary)).instance.exports;
    memory.grow(Math.ceil(size / 65536));
    new Int32Array(memory.buffer).fill(1);
    const timeOf = (streams) => {
      const begun = performance.now();
      read(size / streams, streams);
      return performance.now() - begun;
    };
    // Processors differ in how many streams they serve best.
    const times = STREAMS.map((streams) => Math.min(...Array.from({ length: 5 }, () => timeOf(streams))));
    const best = STREAMS[times.indexOf(Math.min(...times))];
    const run = () => read(size / best, best);
    const check = () => {
      if (run() !== size / 4) throw new Error("wrong answer: the loop did not read every word");
    };
    return { run, check, dispose() {} };
  }
  return { ownTask };
}
