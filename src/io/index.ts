export {
  type CheckpointLoadOptions,
  type CheckpointParts,
  type CheckpointSaveOptions,
  encodeCheckpoint,
  encodeCheckpointAsync,
  loadCheckpoint,
  type Stateful,
  saveCheckpoint,
} from "./checkpoint.js";
export { type CsvOptions, loadCsv, type Table } from "./csv/load.js";
export type { Categories } from "./csv/options.js";
export { encodeCsv, saveCsv, type TableToSave } from "./csv/save.js";
export { type CompressOptions, encodeIdx, loadIdx, saveIdx } from "./idx.js";
export {
  encodeImage,
  fromImageData,
  type ImageDataLike,
  type ImageOptions,
  type ImageSaveOptions,
  loadImage,
  saveImage,
  toImageData,
} from "./image.js";
export type { InflateOptions } from "./inflate.js";
export { encodeNpy, loadNpy, saveNpy } from "./npy.js";
export { encodeNpz, loadNpz, saveNpz } from "./npz.js";
export { type CachedFile, clearCache, listCache } from "./remote/cache.js";
export {
  encodeSafetensors,
  loadSafetensors,
  loadSafetensorsMetadata,
  type SafetensorsLoadOptions,
  type SafetensorsSaveOptions,
  saveSafetensors,
} from "./safetensors.js";
export type { Progress, ReadOptions, Source } from "./source.js";
export type { LoadOptions } from "./stored.js";
