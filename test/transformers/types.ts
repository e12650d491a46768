// Compiled, not run: what is typed for onnxruntime-common takes what lanewise/ort gives.
import type * as common from "onnxruntime-common";
import * as ort from "../../dist/ort/index.js";

declare const options: common.InferenceSession.SessionOptions;
declare const runOptions: common.InferenceSession.RunOptions;
declare const feeds: common.InferenceSession.FeedsType;
declare const fetches: common.InferenceSession.FetchesType;

export const factory: common.InferenceSessionFactory = ort.InferenceSession;
export const session: ort.InferenceSession = await ort.InferenceSession.create("model.onnx", options);
export const results: common.InferenceSession.ReturnType = await session.run(feeds, fetches, runOptions);
export const tensor: common.TypedTensor<"int64"> = new ort.Tensor("int64", [1, 2]);
export const floats: Float32Array = new ort.Tensor(new Float32Array(2), [1, 2]).data;
export const image: common.Tensor = await ort.Tensor.fromImage("cat.jpg", { norm: { mean: [1, 2, 3] } });
export const wasm: common.Env.WebAssemblyFlags = ort.env.wasm;
ort.env.wasm.wasmPaths = "/wasm/";

// @ts-expect-error The array does not hold this type.
new ort.Tensor("float32", new BigInt64Array(1));

export const value: ort.OnnxValue = (await session.run(feeds)).y;
export const byName: Record<string, ort.OnnxValue> = { text: new ort.Tensor("string", ["a"]) };
export const flags: ort.Env.WebAssemblyFlags = { numThreads: 1 };
export const providers: ort.InferenceSession.ExecutionProviderConfig[] = ["wasm", { name: "webgpu" }];
export const element: ort.Tensor.ElementTypeMap["int64"] = 1n;
export const classes: [ort.TensorConstructor, ort.InferenceSessionFactory] = [ort.Tensor, ort.InferenceSession];
