export {
  Adagrad,
  type AdagradOptions,
  Adam,
  type AdamOptions,
  AdamW,
  RMSprop,
  type RMSpropOptions,
  SGD,
  type SGDOptions,
} from "./algorithms.js";
export { clipGradNorm_, clipGradValue_ } from "./clip.js";
export type { ParamGroup } from "./group.js";
export { Optimizer, type OptimizerState, type ParamGroupOptions } from "./optimizer.js";
export { type PlateauOptions, ReduceLROnPlateau } from "./plateau.js";
export { LRScheduler, type SchedulerState } from "./scheduler.js";
export {
  ConstantLR,
  CosineAnnealingLR,
  CosineAnnealingWarmRestarts,
  ExponentialLR,
  LambdaLR,
  LinearLR,
  MultiStepLR,
  SequentialLR,
  StepLR,
} from "./schedules.js";
