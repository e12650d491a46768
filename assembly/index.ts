export { faultLimit, faultValue, hasFault } from "./runtime/fault";
export { allocate, free, initPool, liveBytes, peakBytes } from "./runtime/pool";
export { abandonTile, expectWorkers, runSteps, serveTiles, stopWorkers, tilesDone } from "./runtime/runner";
export { probeByteDot, probeMultiplyAdd } from "./simd/probe";
