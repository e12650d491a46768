import { mapValues } from "../../test/models/arrays.js";
import { locate } from "../runner/files.js";

/** Loads a model through onnxruntime-web's API, which `lanewise/ort` also has. `open` gives what it takes for a file. */
export async function loadThroughOrt(
  { InferenceSession, Tensor },
  { folder, externalData },
  provider = "wasm",
  open = locate,
) {
  const session = await InferenceSession.create(await open(`${folder}/model.onnx`), {
    executionProviders: [provider],
    externalData: await Promise.all(
      externalData.map(async (path) => ({ path, data: await open(`${folder}/${path}`) })),
    ),
  });
  const run = async (inputs) => {
    const feeds = mapValues(inputs, ({ dtype, shape, data }) => new Tensor(dtype, data, shape));
    return mapValues(await session.run(feeds), (output) => output.data);
  };
  return { run, dispose: () => session.release() };
}
