import * as ort from "onnxruntime-web";
import { loadThroughOrt } from "./ort-api.js";

export function start({ threads }) {
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";
  return { isAsync: true, loadModel: (files) => loadThroughOrt(ort, files) };
}
