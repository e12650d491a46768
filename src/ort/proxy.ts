// `env.wasm.proxy`: a session's model in a worker.

import { proxyWorker } from "#proxy-worker";
import { type BackgroundModel, type BackgroundOnnxOptions, loadOnnxWith } from "../background/onnx-model.js";
import { LanewiseError } from "../core/errors.js";
import { isNode } from "../io/node.js";
import type { Source } from "../io/source.js";

/** Undefined where no worker can start. The model can still run on the calling thread, so that costs only a warning. */
export async function loadBehindProxy(
  source: Source,
  options: BackgroundOnnxOptions,
): Promise<BackgroundModel | undefined> {
  try {
    const { program, url } =
      options.workerUrl && !isNode() ? { program: [], url: options.workerUrl } : await proxyWorker();
    return await loadOnnxWith(program, source, { ...options, workerUrl: url });
  } catch (error) {
    if (error instanceof LanewiseError && error.code !== "DEVICE") throw error;
    console.warn(`env.wasm.proxy: the model stays on the calling thread: ${(error as Error).message}`);
    return undefined;
  }
}
