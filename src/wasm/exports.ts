/** What assembly/index.ts exports. Wasm returns addresses signed, so callers apply `>>> 0`. */
export type KernelExports = {
  initPool(pageLimit: number): void;
  allocate(bytes: number, counted: boolean): number;
  free(address: number): void;
  liveBytes(): number;
  peakBytes(): number;
  runSteps(start: number, end: number, scratch: number, scratchStride: number): number;
  faultValue(): number;
  faultLimit(): number;
  serveTiles(thread: number): void;
  abandonTile(): void;
  stopWorkers(): void;
  probeByteDot(weight: number, code: number, saturating: boolean): number;
  probeMultiplyAdd(a: number, b: number, c: number): number;
};

/** The one message that a worker receives. */
export interface WorkerStart {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly thread: number;
}
