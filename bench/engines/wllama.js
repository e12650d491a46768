// llama.cpp compiled to wasm. Releases after 2.3.1 lost their SIMD dot products, and are several times slower.
import { LoggerWithoutDebug, Wllama } from "@wllama/wllama/esm/index.js";
import { locate, readBytes } from "../runner/files.js";

const BINARIES = ["single-thread/wllama.wasm", "multi-thread/wllama.wasm"];

export function start({ threads }) {
  async function loadLanguageModel(path, contextLength) {
    const paths = BINARIES.map((name) => [name, locate(`bench/node_modules/@wllama/wllama/esm/${name}`)]);
    const wllama = new Wllama(Object.fromEntries(paths), { suppressNativeLog: true, logger: LoggerWithoutDebug });
    await wllama.loadModel([new Blob([await readBytes(path)])], { n_threads: threads, n_ctx: contextLength });
    await wllama.samplingInit({ temp: 0, top_k: 1, penalty_repeat: 1 });
    let length = 0;
    return {
      tokenize: (text) => wllama.tokenize(text),
      async generate(kept, ids, count) {
        await (kept === 0 ? wllama.kvClear() : wllama.kvRemove(kept, length - kept));
        const tokens = [];
        for (let next = ids; tokens.length < count; next = tokens.slice(-1)) {
          ({ nPast: length } = await wllama.decode(next, {}));
          tokens.push((await wllama.samplingSample()).token);
        }
        return tokens;
      },
      dispose: () => wllama.exit(),
    };
  }
  return { loadLanguageModel };
}
