// Native llama.cpp, in node-llama-cpp's prebuilt form, which picks the build for the processor's widest vectors.
import { getLlama } from "node-llama-cpp";
import { locate } from "../runner/files.js";

export async function start({ threads }) {
  const llama = await getLlama({
    gpu: false,
    build: "never",
    skipDownload: true,
    maxThreads: threads,
    logLevel: "error",
  });
  async function loadLanguageModel(path, contextSize) {
    const model = await llama.loadModel({ modelPath: locate(path) });
    const sequence = (await model.createContext({ contextSize, threads })).getSequence();
    return {
      tokenize: (text) => model.tokenize(text),
      async generate(kept, ids, count) {
        const end = sequence.nextTokenIndex;
        if (end > kept) await sequence.eraseContextTokenRanges([{ start: kept, end }]);
        const tokens = [];
        for await (const token of sequence.evaluate(ids, { temperature: 0 })) if (tokens.push(token) === count) break;
        return tokens;
      },
      dispose: () => model.dispose(),
    };
  }
  return { loadLanguageModel };
}
