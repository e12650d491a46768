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
export { AveragedModel, type AvgFn, getEmaAvgFn } from "./averaged.js";
export { clipGradNorm_, clipGradValue_ } from "./clip.js";
export type { ParamGroup } from "./group.js";
export { OneCycleLR, type OneCycleOptions } from "./one-cycle.js";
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
