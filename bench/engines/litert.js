// LiteRT.js runs only in browsers, and only .tflite files: test/reference/tflite_models.py builds them.
import { loadAndCompile, loadLiteRt, Tensor } from "@litertjs/core";
import { locate } from "../runner/files.js";

async function loadModel(folder, numThreads) {
  const model = await loadAndCompile(locate(`${folder}/model.tflite`), {
    accelerator: "wasm",
    cpuOptions: { numThreads },
  });
  const run = async ({ x }) => {
    const input = new Tensor(x.data, x.shape);
    const [output] = await model.run(input);
    const y = output.toTypedArray();
    input.delete();
    output.delete();
    return { y };
  };
  return { run, dispose: () => model.delete() };
}

export async function start({ threads }) {
  const folder = locate("bench/node_modules/@litertjs/core/wasm/");
  await loadLiteRt(folder, { threads: threads > 1 });
  return { isAsync: true, loadModel: (files) => loadModel(files.folder, threads) };
}
