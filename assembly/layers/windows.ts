import { wordAt } from "../runtime/types";

/** Along one dimension, the inputs that each output reads. The first input of each follows it, and then their counts. */
@unmanaged
export class Windows {
  inputSize: i32;
  outputSize: i32;
  step: i32;
}

/** @inline */
export function firstOf(windows: Windows, output: i32): i32 {
  return wordAt(changetype<usize>(windows) + offsetof<Windows>(), output);
}

/** @inline */
export function countOf(windows: Windows, output: i32): i32 {
  return wordAt(changetype<usize>(windows) + offsetof<Windows>(), windows.outputSize + output);
}
