// The engine's messages are for programmers. A visitor gets a plain sentence, chosen by the error's code.

import { type ErrorCode, LanewiseError } from "lanewise";

/** A failure in words for a visitor. The engine's own error, if there was one, is its cause. */
export class Problem extends Error {}

export type Explanations = Partial<Record<ErrorCode, string>>;

const GENERAL: Explanations = {
  DEVICE: "This device could not do the work. If you chose the GPU, try the CPU.",
  LIMIT: "This is too large for the device.",
  OUT_OF_MEMORY: "There is not enough memory for this.",
  UNSUPPORTED: "This needs something that Lanewise does not support yet.",
};

export function asProblem(error: unknown, explanations: Explanations = {}): Problem {
  if (error instanceof Problem) return error;
  const code = error instanceof LanewiseError ? error.code : undefined;
  return new Problem((code && (explanations[code] ?? GENERAL[code])) ?? "Something went wrong.", { cause: error });
}

/** A handler for `catch`, which knows what each code means at that step. */
export function explain(explanations: Explanations): (error: unknown) => never {
  return (error) => {
    throw asProblem(error, explanations);
  };
}
