export { type DistributedLoadOptions, loadCheckpoint, saveCheckpoint } from "./checkpoint.js";
export type { ReduceOp } from "./collectives.js";
export { initProcessGroup, type ProcessGroup, type ProcessGroupOptions } from "./group.js";
export { DistributedOptimizer, type DistributedOptions, type DistributedState } from "./optimizer.js";
export { DistributedSampler, type DistributedSamplerOptions } from "./sampler.js";
