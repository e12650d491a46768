// Runs a list of steps. A step is one kernel over independent tiles, which threads claim from an atomic counter.
// The caller claims tiles too, and waits only for tiles that are claimed, so a worker may start late or never.

import { dispatch } from "../generated/dispatch";
import { clearFault, hasFault, reportTrap } from "./fault";
import { CONTROL } from "./layout";
import { Flag } from "./types";

/** The header of a step; its kernel's argument block follows. `StepCode.begin` writes it. */
@unmanaged
class Step {
  kernel: i32;
  tiles: i32;
  threaded: Flag;
  argumentBytes: u32;
}

const STEP_HEADER: usize = 16;

// Workers spin on the first cache line and the caller on the second, so that neither slows the other's writes.
const UNCLAIMED: usize = CONTROL;
const UNFINISHED: usize = CONTROL + 64;
const CURRENT_STEP: usize = CONTROL + 128;
const SCRATCH: usize = CONTROL + 132;
const SCRATCH_STRIDE: usize = CONTROL + 136;
const PAGES: usize = CONTROL + 140;
const SLEEPERS: usize = CONTROL + 144;

/** The value of UNCLAIMED that sends workers home. */
const STOP: i32 = -1;

/** About a quarter of a millisecond: it spans the gap between steps and between eager ops, but not an idle wait. */
const SPINS_BEFORE_SLEEP: i32 = 500_000;

/** Runs tiles of the current step until none is left to claim. */
function takeTiles(thread: i32): void {
  let unclaimed = atomic.load<i32>(UNCLAIMED);
  while (unclaimed > 0) {
    if (atomic.cmpxchg<i32>(UNCLAIMED, unclaimed, unclaimed - 1) === unclaimed) {
      // The step cannot end before this tile does, so it is safe to read only now.
      const address = load<usize>(CURRENT_STEP);
      const step = changetype<Step>(address);
      // An engine tells this thread of growth some time later, and until then its bulk operations would trap.
      if (memory.size() < load<i32>(PAGES)) memory.grow(0);
      const scratch = load<usize>(SCRATCH) + load<usize>(SCRATCH_STRIDE) * thread;
      dispatch(step.kernel, address + STEP_HEADER, step.tiles - unclaimed, scratch);
      atomic.sub<i32>(UNFINISHED, 1);
    }
    unclaimed = atomic.load<i32>(UNCLAIMED);
  }
}

function shareStep(address: usize, tiles: i32): void {
  store<usize>(CURRENT_STEP, address);
  atomic.store<i32>(UNFINISHED, tiles);
  atomic.store<i32>(UNCLAIMED, tiles);
  if (atomic.load<i32>(SLEEPERS)) atomic.notify(UNCLAIMED, tiles - 1);
  takeTiles(0);
  // A browser's main thread may spin, but not wait.
  while (atomic.load<i32>(UNFINISHED) > 0) {}
}

/**
 * Runs the steps in [start, end), and gives thread `t` the scratch at `scratch + t * scratchStride`.
 * Returns 0, or the address of a step that reported a fault; the steps after that one do not run.
 */
export function runSteps(start: usize, end: usize, scratch: usize, scratchStride: usize): usize {
  store<usize>(SCRATCH, scratch);
  store<usize>(SCRATCH_STRIDE, scratchStride);
  store<i32>(PAGES, memory.size());
  clearFault();
  for (let address = start; address < end; address += STEP_HEADER + changetype<Step>(address).argumentBytes) {
    const step = changetype<Step>(address);
    if (step.threaded) shareStep(address, step.tiles);
    else for (let tile = 0; tile < step.tiles; tile++) dispatch(step.kernel, address + STEP_HEADER, tile, scratch);
    if (hasFault()) return address;
  }
  return 0;
}

/** A worker's whole life: it returns once `stopWorkers` is called. */
export function serveTiles(thread: i32): void {
  for (let spins = 0; ; spins++) {
    const unclaimed = atomic.load<i32>(UNCLAIMED);
    if (unclaimed === STOP) return;
    if (unclaimed > 0) {
      takeTiles(thread);
      spins = 0;
    } else if (spins > SPINS_BEFORE_SLEEP) {
      atomic.add<i32>(SLEEPERS, 1);
      atomic.wait<i32>(UNCLAIMED, 0, -1);
      atomic.sub<i32>(SLEEPERS, 1);
      spins = 0;
    }
  }
}

/** Called by a worker whose tile trapped, so that the caller reports a failure instead of waiting for ever. */
export function abandonTile(): void {
  reportTrap();
  atomic.sub<i32>(UNFINISHED, 1);
}

export function stopWorkers(): void {
  atomic.store<i32>(UNCLAIMED, STOP);
  atomic.notify(UNCLAIMED, i32.MAX_VALUE);
}
