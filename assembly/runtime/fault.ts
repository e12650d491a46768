// How a kernel refuses data that only it can see, such as an index out of range. The run stops after that step.

import { FAULT } from "./layout";

const CLAIMED: usize = FAULT;
const VALUE: usize = FAULT + 8;
const LIMIT: usize = FAULT + 16;

/** The op's `fault` words these two numbers; by default they are a bad index and the size that it had to fit. */
export function reportFault(value: f64, limit: f64): void {
  if (atomic.xchg<i32>(CLAIMED, 1)) return;
  store<f64>(VALUE, value);
  store<f64>(LIMIT, limit);
}

/** A trap on a worker: a fault with no limit. */
export function reportTrap(): void {
  reportFault(NaN, NaN);
}

export function clearFault(): void {
  store<i32>(CLAIMED, 0);
}

export function hasFault(): bool {
  return load<i32>(CLAIMED) !== 0;
}

export function faultValue(): f64 {
  return load<f64>(VALUE);
}

export function faultLimit(): f64 {
  return load<f64>(LIMIT);
}
