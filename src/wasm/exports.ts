/** What assembly/index.ts exports. Wasm returns addresses signed, so callers apply `>>> 0`. */
export type KernelExports = {
  initPool(pageLimit: number): void;
  allocate(bytes: number, counted: boolean): number;
  free(address: number): void;
  liveBytes(): number;
  peakBytes(): number;
  runSteps(start: number, tile: number, end: number, scratch: number, scratchStride: number, deadline: number): number;
  tilesDone(): number;
  hasFault(): number;
  faultValue(): number;
  faultLimit(): number;
  expectWorkers(count: number, callerMaySleep: boolean): void;
  serveTiles(thread: number): void;
  abandonTile(): void;
  stopWorkers(): void;
  probeByteDot(weight: number, code: number, saturating: boolean): number;
  probeMultiplyAdd(a: number, b: number, c: number): number;
};

/** What the kernels import. */
export function importsFor(memory: WebAssembly.Memory): WebAssembly.Imports & { env: object } {
  return { env: { memory }, host: Math as never, clock: { now: (): number => performance.now() } };
}

/** The one message that a worker receives. */
export interface WorkerStart {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly thread: number;
}
