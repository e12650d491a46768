// Checks for what callers in plain JavaScript may pass.

import { describe, fail } from "./errors.js";

const NO_OPTIONS = Object.freeze({});

/** True for `{ ... }`, and false for arrays and instances of classes. */
export function isPlainObject(candidate: unknown): candidate is Record<string, unknown> {
  if (typeof candidate !== "object" || candidate === null) return false;
  const prototype = Object.getPrototypeOf(candidate);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Returns the options, or an empty object. A misspelt key is an error rather than a silent default. */
export function checkOptions<Options extends object>(
  who: string,
  options: Options | undefined,
  known: readonly (keyof Options & string)[],
): Partial<Options> {
  if (options === undefined) return NO_OPTIONS;
  if (!isPlainObject(options)) {
    fail("ARGUMENT", `${who}: expected options { ${known.join(", ")} }, not ${describe(options)}`);
  }
  for (const key in options) {
    if (!(known as readonly string[]).includes(key)) {
      fail("ARGUMENT", `${who}: unknown option ${describe(key)}; the options are ${known.join(", ")}`);
    }
  }
  return options;
}

export function checkInteger(who: string, name: string, value: unknown, least = -Infinity): number {
  if (Number.isInteger(value) && (value as number) >= least) return value as number;
  const bound = least === -Infinity ? "" : ` of at least ${least}`;
  return fail("ARGUMENT", `${who}: ${name} must be an integer${bound}, not ${describe(value)}`);
}

/** A number in [least, most], and so never NaN. */
export function checkNumber(who: string, name: string, value: unknown, least = -Infinity, most = Infinity): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  const bound = most < Infinity ? ` from ${least} to ${most}` : least > -Infinity ? ` of at least ${least}` : "";
  return fail("ARGUMENT", `${who}: ${name} must be a number${bound}, not ${describe(value)}`);
}

export function checkChoice<Choice>(who: string, name: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  return fail("ARGUMENT", `${who}: ${name} must be one of ${choices.map(describe).join(", ")}, not ${describe(value)}`);
}

/** For a function that runs under some mode, which an `await` in it would outlast. */
export function checkSynchronous(who: string, fn: unknown, advice = ""): void {
  if (typeof fn !== "function") fail("ARGUMENT", `${who}: expected a function, not ${describe(fn)}`);
  if (fn.constructor.name === "AsyncFunction")
    fail("ARGUMENT", `${who}: expected a function that is not async${advice}`);
}
