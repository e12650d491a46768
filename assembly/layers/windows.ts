import { wordAt } from "../runtime/types";

/** Along one dimension, the inputs that each output reads. A first input and a count for each output follow it. */
@unmanaged
export class Windows {
  inputSize: i32;
  outputSize: i32;
  step: i32;
}

/** @inline */
export function firstOf(windows: Windows, output: i32): i32 {
  return wordAt(changetype<usize>(windows) + offsetof<Windows>(), 2 * output);
}

/** @inline */
export function countOf(windows: Windows, output: i32): i32 {
  return wordAt(changetype<usize>(windows) + offsetof<Windows>(), 2 * output + 1);
}
