// onnxruntime-web's API, on this engine.

import { env, registerGpuDevice } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export type { Env } from "./env.js";
export type {
  FromImageOptions as TensorFromImageDataOptions,
  ToImageOptions as TensorToImageDataOptions,
} from "./image.js";
export type { InferenceSessionFactory } from "./session.js";
export type { OnnxValue, OnnxValueDataLocation, TensorConstructor, TypedTensor } from "./tensor.js";
export { env, InferenceSession, registerGpuDevice, Tensor };

/** For `import ort from`, which onnxruntime-web allows. */
export default { env, InferenceSession, registerGpuDevice, Tensor };
