export { faultLimit, faultValue } from "./runtime/fault";
export { allocate, free, initPool, liveBytes, peakBytes } from "./runtime/pool";
export { abandonTile, runSteps, serveTiles, stopWorkers } from "./runtime/runner";
export { probeByteDot, probeMultiplyAdd } from "./simd/probe";
