import { env, InferenceSession, Tensor } from "onnxruntime-web";
import { mapValues } from "../../test/models/arrays.js";
import { locate } from "../runner/files.js";

async function loadModel({ folder, externalData }) {
  const session = await InferenceSession.create(locate(`${folder}/model.onnx`), {
    executionProviders: ["wasm"],
    externalData: externalData.map((path) => ({ path, data: locate(`${folder}/${path}`) })),
  });
  const run = async (inputs) => {
    const feeds = mapValues(inputs, ({ dtype, shape, data }) => new Tensor(dtype, data, shape));
    return mapValues(await session.run(feeds), (output) => output.data);
  };
  return { run, dispose: () => session.release() };
}

export function start({ threads }) {
  env.wasm.numThreads = threads;
  env.logLevel = "error";
  return { isAsync: true, loadModel };
}
