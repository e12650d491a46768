export { type ExportOnnxOptions, exportOnnx } from "./export/export.js";
export { type LoadOnnxOptions, loadOnnx } from "./load.js";
export type { OnnxModel, RunOptions } from "./model.js";
export type { ValueInfo } from "./signature.js";
export type { OnnxModule } from "./trainable.js";
