import { mapValues } from "../../test/models/arrays.js";
import { locate } from "../runner/files.js";

/** Loads a model through onnxruntime-web's API, which `lanewise/ort` also has. */
export async function loadThroughOrt({ InferenceSession, Tensor }, { folder, externalData }) {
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
