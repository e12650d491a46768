// What an app does with transformers.js. It knows nothing of the runtime underneath, and also runs in a page.
import { env, pipeline } from "@huggingface/transformers";

const SENTENCES = ["A warm, funny and moving film.", "Dull.", "I want my evening back, and the price of the ticket."];

export async function runPipelines(localModelPath, options) {
  Object.assign(env, { localModelPath, allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  const run = async (task, model, settings) => {
    const loaded = await pipeline(task, model, { dtype: "fp32", ...options });
    const result = await loaded(SENTENCES, settings);
    await loaded.dispose();
    return result;
  };
  const embeddings = await run("feature-extraction", "transformers-js-minilm", { pooling: "mean", normalize: true });
  // With more than one label, transformers.js ranks them by a further small model of its own.
  const sentiments = await run("text-classification", "transformers-js-distilbert", { top_k: 2 });
  return { embeddings: embeddings.tolist(), sentiments, runtime: env.backends.onnx.versions };
}
