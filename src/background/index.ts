// `lanewise/background`: models in a worker. The page holds the engine only as the text of that worker's program.

import { LLM_PROGRAM, ONNX_PROGRAM } from "#background-program";
import type { Source } from "../io/source.js";
import { type BackgroundLlm, type BackgroundLlmOptions, loadLlmWith } from "./language-model.js";
import { type BackgroundModel, type BackgroundOnnxOptions, loadOnnxWith } from "./onnx-model.js";

export type { BackgroundContext } from "./language-model.js";
export type { ArrayFeed, ArrayResult, ArrayTensor } from "./protocol.js";
export type { BackgroundLlm, BackgroundLlmOptions, BackgroundModel, BackgroundOnnxOptions };

/** Starts a worker, and loads an ONNX model in it. */
export function loadOnnx(source: Source, options?: BackgroundOnnxOptions): Promise<BackgroundModel> {
  return loadOnnxWith(ONNX_PROGRAM, source, options);
}

/** Starts a worker, and loads a GGUF file or a Hugging Face model's folder in it. */
export function loadLlm(source: Source, options?: BackgroundLlmOptions): Promise<BackgroundLlm> {
  return loadLlmWith(LLM_PROGRAM, source, options);
}
