export { type ExportOnnxOptions, exportOnnx } from "./export/export.js";
export { type LoadOnnxOptions, loadOnnx } from "./load.js";
export type { OnnxModel, RunOptions } from "./model.js";
export type { OnnxFeed, OnnxMap, OnnxResult, StringTensor, ValueInfo } from "./signature.js";
export type { OnnxModule } from "./trainable.js";
