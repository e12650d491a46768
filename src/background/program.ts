// The worker's programs. For pages and for Node, `#background-program` resolves to what scripts/build/background.js
// makes of ./worker. It resolves to this file under the condition `lanewise-served`, for a page that passes `workerUrl`
// and so has no use for a second copy.

/** Source text, in pieces. The programs share those that they have in common. */
export type WorkerProgram = readonly string[];

export const ONNX_PROGRAM: WorkerProgram = [];

export const LLM_PROGRAM: WorkerProgram = [];

/** ONNX without the GPU device, which `lanewise/ort` does not carry. */
export const PROXY_PROGRAM: WorkerProgram = [];
