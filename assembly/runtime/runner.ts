// Runs a list of steps. A step is one kernel over independent tiles, which threads claim from an atomic counter.
// The caller claims tiles too, and waits only for tiles that are claimed, so a worker may start late or never.

import { dispatch } from "../generated/dispatch";
import { now } from "./clock";
import { admitWorkers, awaitAdmission, helpersAt, noteStall } from "./crowding";
import { clearFault, hasFault, reportTrap } from "./fault";
import { CONTROL } from "./layout";
import { Flag } from "./types";

/** The header of a step; its kernel's argument block follows. `StepCode.begin` writes it. */
@unmanaged
class Step {
  kernel: i32;
  tiles: i32;
  tileWork: f32;
  threaded: Flag;
  argumentBytes: u32;
}

const STEP_HEADER: usize = offsetof<Step>();

// Workers spin on the first cache line and the caller on the second, so that neither slows the other's writes.
const UNCLAIMED: usize = CONTROL;
const UNFINISHED: usize = CONTROL + 64;
const CALLER_SLEEPS: usize = CONTROL + 68;
const CURRENT_STEP: usize = CONTROL + 128;
const SCRATCH: usize = CONTROL + 132;
const SCRATCH_STRIDE: usize = CONTROL + 136;
const PAGES: usize = CONTROL + 140;
const SLEEPERS: usize = CONTROL + 144;

/** The value of UNCLAIMED that sends workers home. */
const STOP: i32 = -1;

/** Under a tenth of a millisecond. It spans the gap between steps; longer would waste the worker's share of a busy core. */
const WORKER_SPINS: i32 = 60_000;

/** Some 20 µs, in which a small tile ends. After that the caller gives up its core, which a worker may be waiting for. */
const CALLER_SPINS: i32 = 50_000;

/** The clock is read after this much work: 20 µs of a product, or a few milliseconds of the slowest kernel. */
const WORK_BETWEEN_READINGS: f32 = 1e6;

// Only the caller's instance uses these.
let callerMaySleep = false;
let deadline: f64 = Infinity;
let workSinceReading: f32 = 0;
let isPausing = false;
let tilesRun: i32 = 0;

/** Counts a tile of `step` that the caller has run, and looks at the clock if it is time to. */
function countTile(step: Step): void {
  workSinceReading += step.tileWork;
  if (workSinceReading < WORK_BETWEEN_READINGS) return;
  workSinceReading = 0;
  isPausing = deadline < Infinity && now() >= deadline;
}

function finishTile(): void {
  if (atomic.sub<i32>(UNFINISHED, 1) === 1 && atomic.load<i32>(CALLER_SLEEPS)) atomic.notify(UNFINISHED, 1);
}

/** Runs a tile of the current step, if one is left to claim. */
function takeTile(thread: i32): bool {
  let unclaimed: i32;
  do {
    unclaimed = atomic.load<i32>(UNCLAIMED);
    if (unclaimed <= 0) return false;
  } while (atomic.cmpxchg<i32>(UNCLAIMED, unclaimed, unclaimed - 1) !== unclaimed);
  // The step cannot end before this tile does, so it is safe to read only now.
  const address = load<usize>(CURRENT_STEP);
  const step = changetype<Step>(address);
  // An engine tells this thread of growth some time later, and until then its bulk operations would trap.
  if (memory.size() < load<i32>(PAGES)) memory.grow(0);
  const scratch = load<usize>(SCRATCH) + load<usize>(SCRATCH_STRIDE) * thread;
  dispatch(step.kernel, address + STEP_HEADER, step.tiles - unclaimed, scratch);
  finishTile();
  return true;
}

/** Waits for the tiles that workers have claimed. The caller ran `ownTiles` of the step, from the time `began` on. */
function awaitTiles(began: f64, ownTiles: i32): void {
  for (let spins = CALLER_SPINS; spins > 0; spins--) if (atomic.load<i32>(UNFINISHED) === 0) return;
  const waitBegan = now();
  atomic.store<i32>(CALLER_SLEEPS, callerMaySleep);
  for (let left = atomic.load<i32>(UNFINISHED); left > 0; left = atomic.load<i32>(UNFINISHED)) {
    if (callerMaySleep) atomic.wait<i32>(UNFINISHED, left, -1);
  }
  atomic.store<i32>(CALLER_SLEEPS, 0);
  // A worker that claimed its tile last, on a slower core, may take twice as long as the caller did for one.
  const time = now();
  const stall = time - waitBegan - (2 * (waitBegan - began)) / max(ownTiles, 1);
  if (stall > 0) noteStall(stall, time);
}

/** Runs the tiles of a step from `first` on, until a pause. Returns the first that has not run, as `shareTiles` does. */
function runTiles(step: Step, first: i32): i32 {
  let tile = first;
  for (; tile < step.tiles && !isPausing; tile++) {
    dispatch(step.kernel, changetype<usize>(step) + STEP_HEADER, tile, load<usize>(SCRATCH));
    countTile(step);
  }
  return tile;
}

function shareTiles(step: Step, first: i32): i32 {
  const began = now();
  const tiles = step.tiles - first;
  const helpers = min(helpersAt(began), tiles - 1);
  if (helpers <= 0) return runTiles(step, first);
  store<usize>(CURRENT_STEP, changetype<usize>(step));
  atomic.store<i32>(UNFINISHED, tiles);
  atomic.store<i32>(UNCLAIMED, tiles);
  if (atomic.load<i32>(SLEEPERS)) atomic.notify(UNCLAIMED, helpers);
  let ownTiles = 0;
  for (; !isPausing && takeTile(0); ownTiles++) countTile(step);
  // Other runs may come during a pause, so no worker may go on with this one.
  const withdrawn = isPausing ? atomic.xchg<i32>(UNCLAIMED, 0) : 0;
  if (withdrawn > 0) atomic.sub<i32>(UNFINISHED, withdrawn);
  awaitTiles(began, ownTiles);
  return step.tiles - withdrawn;
}

/**
 * Runs the steps in [start, end), the first from `firstTile` on. Thread `t` has the scratch at `scratch + t * stride`.
 * Returns `end`, or the step at which it stopped: for a fault, or after `tilesDone` because the clock had passed `until`.
 */
export function runSteps(start: usize, firstTile: i32, end: usize, scratch: usize, stride: usize, until: f64): usize {
  store<usize>(SCRATCH, scratch);
  store<usize>(SCRATCH_STRIDE, stride);
  store<i32>(PAGES, memory.size());
  deadline = until;
  isPausing = false;
  clearFault();
  for (let address = start; address < end; address += STEP_HEADER + changetype<Step>(address).argumentBytes) {
    const step = changetype<Step>(address);
    const first = address === start ? firstTile : 0;
    tilesRun = step.threaded && !isPausing ? shareTiles(step, first) : runTiles(step, first);
    if (tilesRun < step.tiles || hasFault()) return address;
  }
  return end;
}

export function tilesDone(): i32 {
  return tilesRun;
}

/** A worker's whole life: it returns once `stopWorkers` is called. */
export function serveTiles(thread: i32): void {
  for (let spins = 0; atomic.load<i32>(UNCLAIMED) !== STOP; spins++) {
    awaitAdmission(thread);
    if (takeTile(thread)) spins = 0;
    else if (spins > WORKER_SPINS) {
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
  finishTile();
}

/** A page's main thread may spin, but not sleep. */
export function expectWorkers(count: i32, maySleep: bool): void {
  callerMaySleep = maySleep;
  admitWorkers(count);
}

export function stopWorkers(): void {
  atomic.store<i32>(UNCLAIMED, STOP);
  atomic.notify(UNCLAIMED, i32.MAX_VALUE);
  admitWorkers(i32.MAX_VALUE);
}
