import * as ort from "onnxruntime-web/webgpu";
import { readBytes } from "../../runner/files.js";
import { loadThroughOrt } from "../ort-api.js";

export async function start() {
  ort.env.wasm.numThreads = 1;
  ort.env.logLevel = "error";
  // This build is for pages, and would fetch its files even in Node.
  ort.env.wasm.wasmBinary = await readBytes(
    "bench/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm",
  );
  return { isAsync: true, loadModel: (files) => loadThroughOrt(ort, files, "webgpu", readBytes) };
}
