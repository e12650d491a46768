export type { Collated } from "./collate.js";
export {
  CsvDataset,
  type Dataset,
  KeyValueDataset,
  type KeyValueStore,
  randomSplit,
  Subset,
  TensorDataset,
  TextDataset,
} from "./dataset.js";
export { ImageFolder } from "./image-folder.js";
export { DataLoader, type DataLoaderOptions, type DataLoaderState, type Sampler, type SampleSource } from "./loader.js";
export {
  type AverageOptions,
  accuracy,
  type ClassOptions,
  confusionMatrix,
  f1Score,
  precision,
  recall,
  topKAccuracy,
} from "./metrics.js";
export { r2Score, rocAuc } from "./scores.js";
export {
  centerCrop,
  crop,
  hflip,
  type ImageSize,
  normalize,
  type RandomCropOptions,
  type ResizeOptions,
  randomCrop,
  randomHorizontalFlip,
  resize,
  toFloat,
  vflip,
} from "./transforms.js";
export { WeightedRandomSampler } from "./weighted-sampler.js";
