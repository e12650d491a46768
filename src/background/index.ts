// `lanewise/background`: models in a worker. The page holds the engine only as the text of that worker's program.

export { type BackgroundContext, type BackgroundLlm, type BackgroundLlmOptions, loadLlm } from "./llm.js";
export type { BackgroundOptions } from "./load.js";
export { type BackgroundModel, type BackgroundOnnxOptions, loadOnnx } from "./onnx.js";
export type { ArrayFeed, ArrayResult, ArrayTensor } from "./protocol.js";
