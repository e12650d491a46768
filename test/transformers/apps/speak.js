import { KokoroTTS, env as shared } from "kokoro-js";

globalThis.main = async () => {
  shared.wasmPaths = "/test/transformers/node_modules/kokoro-js/node_modules/onnxruntime-web/dist/";
  // The package shows none of the settings for local models, so its downloads are led to the test's server.
  const { fetch, caches } = globalThis;
  const local = (url) =>
    String(url)
      .replace(/^https:.*\/voices\//, "/test/transformers/node_modules/kokoro-js/voices/")
      .replace(/^https:.*\/main\//, "/.cache/models/transformers-js-kokoro/");
  globalThis.fetch = (url, options) => fetch(local(url), options);
  // To store the model would take longer than to run it.
  caches.open = async () => ({ match: async () => undefined, put: async () => {} });

  const tts = await KokoroTTS.from_pretrained("onnx-community/Kokoro-82M-v1.0-ONNX", { dtype: "fp32" });
  const { audio } = await tts.generate("Hello there.", { voice: "af_heart" });
  return [...audio];
};
