// What every runtime and bundler that has workers must manage in them: a model, a chat, and a session behind the proxy.

async function classify({ background }, source, options) {
  const model = await background.loadOnnx(source("model.onnx"), options);
  const { logits } = await model.run({ images: { data: new Float32Array(28 * 28), shape: [1, 1, 28, 28] } });
  await model.dispose();
  return { logits: [...logits.data], threads: model.deviceInfo.threads };
}

async function chat({ background }, source, options) {
  const llm = await background.loadLlm(source("model.gguf"), options);
  const reply = llm.chat([{ role: "user", content: "Hello" }], { temperature: 0, maxTokens: 3 });
  await reply.text();
  await llm.dispose();
  return reply.stats.generatedTokens;
}

async function classifyThroughOrt({ defaultDevice, ort }, source, { workerUrl }) {
  Object.assign(ort.env.wasm, { proxy: true, workerUrl });
  const before = defaultDevice().memory().liveBytes;
  const session = await ort.InferenceSession.create(source("model.onnx"));
  const isInWorker = defaultDevice().memory().liveBytes <= before;
  const { logits } = await session.run({ images: new ort.Tensor(new Float32Array(28 * 28), [1, 1, 28, 28]) });
  await session.release();
  return { logits: [...logits.data], isInWorker };
}

/** A failure is given as text, since some hosts are meant to refuse. */
export async function exerciseBackground(library, source, options) {
  const workerUrl = options?.workerUrl && "/background-worker.js";
  const attempt = (step) =>
    step(library, source, { threads: options?.threads, workerUrl }).catch(
      (error) => `${error instanceof library.LanewiseError && error.code} ${error.message}`,
    );
  return { onnx: await attempt(classify), tokens: await attempt(chat), ort: await attempt(classifyThroughOrt) };
}
