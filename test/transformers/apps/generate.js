import { env, pipeline } from "@huggingface/transformers";

Object.assign(env, {
  localModelPath: "/.cache/models/",
  allowLocalModels: true,
  allowRemoteModels: false,
  useBrowserCache: false,
  useWasmCache: false,
});
// The default build, for WebGPU, has no kernel for the 4-bit embedding on the CPU.
const binary = "/test/transformers/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded";
env.backends.onnx.wasm.wasmPaths = { mjs: `${binary}.mjs`, wasm: `${binary}.wasm` };

async function answer() {
  const session_options = {
    externalData: [{ path: "model.onnx.data", data: "onnx/model.onnx.data" }],
    // The builder leaves a head's size open, and transformers.js would take it for 0.
    freeDimensionOverrides: { kv_cache_dim: 64 },
  };
  const generate = await pipeline("text-generation", "transformers-js-smollm2", { dtype: "fp32", session_options });
  const [{ generated_text }] = await generate("One, two, three,", { max_new_tokens: 6, do_sample: false });
  await generate.dispose();
  return generated_text;
}

async function transcribe() {
  const response = await fetch("/.cache/models/transformers-js-whisper/speech.bin");
  const recognize = await pipeline("automatic-speech-recognition", "transformers-js-whisper");
  const { text } = await recognize(new Float32Array(await response.arrayBuffer()), {
    language: "en",
    max_new_tokens: 8,
  });
  await recognize.dispose();
  return text;
}

globalThis.main = async () => [await answer(), await transcribe()];
