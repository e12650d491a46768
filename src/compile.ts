// compile(): a function of tensors, captured once for each kind of call and then replayed.

import { checkChoice, checkInteger, checkOptions, checkSynchronous } from "./core/arguments.js";
import { fail } from "./core/errors.js";
import { framed, own } from "./core/frame.js";
import { leafOf } from "./core/history.js";
import { mode, withMode } from "./core/mode.js";
import { nextSerial } from "./core/serial.js";
import type { Storage } from "./core/storage.js";
import { Value } from "./core/value.js";
import { Capture, Retrace } from "./graph/capture.js";
import { Conditions } from "./graph/conditions.js";
import { PlanCache, signatureOf } from "./graph/plan-cache.js";
import { Replay } from "./graph/replay.js";
import type { PlanSummary } from "./graph/summary.js";
import { isTypedArray } from "./tensor/elements.js";
import { scope } from "./tensor/handle.js";
import { mapLeaves } from "./tensor/structure.js";
import { Tensor, unwrap, wrap } from "./tensor.js";

export interface CompileOptions {
  /** With false, the plan runs exactly the ops that the function applied. By default it fuses and simplifies them. */
  rewrites?: boolean;
  /** How many plans are kept, 16 by default. The one that was used longest ago goes first. */
  maxPlans?: number;
}

/** What `compile` returns. Call it as you would the function. */
export interface Compiled<Args extends unknown[], Result> {
  (...args: Args): Result;
  /** What the latest call ran. Undefined before the first. */
  readonly plan: PlanSummary | undefined;
  /** Frees the plans. */
  dispose(): void;
  [Symbol.dispose](): void;
}

interface Entry {
  readonly replay: Replay;
  /** What the function returned, with traced values for its tensors. */
  readonly result: unknown;
  release(): void;
}

const identities = /* @__PURE__ */ new WeakMap<object, number>();

function identityOf(object: object): number {
  if (!identities.has(object)) identities.set(object, nextSerial());
  return identities.get(object) as number;
}

/** What a plan assumes about one argument, as text. */
function keyOf(leaf: unknown): string {
  if (leaf instanceof Value) {
    return `${signatureOf(leaf)} ${identityOf(leaf.backend)} ${leafOf(leaf) ? "leaf" : leaf.history ? "result" : ""}`;
  }
  if (isTypedArray(leaf)) return `${leaf.constructor.name} ${Array.from<unknown, string>(leaf, keyOf)}`;
  if (Object(leaf) === leaf) return `#${identityOf(leaf as object)}`;
  return `${typeof leaf} ${Object.is(leaf, -0) ? "-0" : String(leaf)}`;
}

/** Applies `change` to each tensor's value in `structure`, and collects those values. */
function unwrapInto(values: Value[], structure: unknown, change: (leaf: unknown) => unknown = (leaf) => leaf): unknown {
  return mapLeaves("compile", structure, (leaf) => {
    if (!(leaf instanceof Tensor)) return change(leaf);
    const value = unwrap(leaf, "compile");
    if (value.backend.disposed) fail("DISPOSED", "compile: the tensor's device was disposed");
    values.push(value);
    return change(value);
  });
}

/** `structure` with a new tensor on the next of `values` for each of its own tensors or values. */
function wrapFrom(values: readonly Value[], structure: unknown): unknown {
  let next = 0;
  return mapLeaves("compile", structure, (leaf) =>
    leaf instanceof Tensor || leaf instanceof Value ? wrap(values[next++]) : leaf,
  );
}

/** Runs the function's JavaScript under `capture`. Its results are held by the current frame. */
function trace(capture: Capture, body: () => unknown, rewrites: boolean): Entry {
  const results: Value[] = [];
  const hold = (leaf: unknown): unknown => (leaf instanceof Value ? own(leaf.retain()) : leaf);
  const result = withMode("tracer", capture, () =>
    scope(() => {
      const returned = body();
      if (returned instanceof Promise) fail("ARGUMENT", "compile: the function must not be async");
      return unwrapInto(results, returned, hold);
    }),
  );
  const conditions = new Conditions(capture);
  const aliases = conditions.aliasesAmong(capture.given);
  if (aliases.length > 0) throw new Retrace(aliases);
  const replay = new Replay(capture, conditions, results, rewrites);
  return { replay, result, release: () => replay.dispose() };
}

/** The function gets copies of its arguments' arrays and objects, so a change to one would be lost. */
function callUnchanging(fn: (...args: unknown[]) => unknown, args: unknown[]): unknown {
  const describeArguments = (): string =>
    JSON.stringify(mapLeaves("compile", args, (leaf) => (leaf instanceof Tensor ? identityOf(leaf) : keyOf(leaf))));
  const before = describeArguments();
  const returned = fn(...args);
  if (describeArguments() === before) return returned;
  return fail(
    "TRACE",
    "compile: the function changed an array or object among its arguments, which a replay would not repeat. " +
      "Return the new state, or copy_ it into the old",
  );
}

function captureCall(fn: (...args: unknown[]) => unknown, args: unknown[], values: Value[], rewrites: boolean): Entry {
  for (const pinned = new Set<Storage>(); ; ) {
    const capture = new Capture(values, pinned);
    let entry: Entry;
    try {
      entry = framed(() =>
        trace(capture, () => callUnchanging(fn, wrapFrom(capture.inputs, args) as unknown[]), rewrites),
      );
    } catch (error) {
      capture.close();
      if (!(error instanceof Retrace)) throw error;
      for (const storage of error.storages) pinned.add(storage);
      continue;
    }
    const leaked = capture.close();
    entry.replay.conditions.settle();
    if (!leaked) return entry;
    entry.release();
    fail(
      "TRACE",
      "compile: the function kept a tensor that it made, which a replay could not renew. " +
        "Return it, or copy_ it into a tensor that was made before the call",
    );
  }
}

const forgottenPlans = /* @__PURE__ */ new FinalizationRegistry((plans: PlanCache<Entry>) => plans.clear());

/**
 * Captures the tensor ops of `fn`, backward passes and optimizer steps included, and replays them as one fused plan.
 * The JavaScript of `fn` runs only at capture: once for each new set of shapes, other arguments and modes.
 */
export function compile<Args extends unknown[], Result>(
  fn: (...args: Args) => Result,
  options?: CompileOptions,
): Compiled<Args, Result> {
  checkSynchronous("compile", fn);
  const { rewrites = true, maxPlans = 16 } = checkOptions("compile", options, ["rewrites", "maxPlans"]);
  checkChoice("compile", "rewrites", rewrites, [true, false]);
  checkInteger("compile", "maxPlans", maxPlans, 1);
  const plans = new PlanCache<Entry>((count) => count > maxPlans);
  let disposed = false;

  const compiled = (...args: Args): Result => {
    if (disposed) fail("DISPOSED", "compile: the compiled function was disposed");
    // Inside another capture, or an export, the ops become part of that.
    if (mode.tracer) return scope(() => fn(...args));

    const values: Value[] = [];
    const signature = JSON.stringify([mode.recordsGradients, unwrapInto(values, args, keyOf)]);
    let given: Value[] | undefined;
    const holds = ({ replay }: Entry): boolean => {
      given = replay.conditions.inputsFor(values);
      return given !== undefined;
    };
    let entry = plans.find(signature, holds);
    if (!entry) {
      plans.clear(({ replay }) => replay.conditions.areStale);
      entry = plans.add(signature, captureCall(fn as (...args: unknown[]) => unknown, args, values, rewrites));
      if (!holds(entry)) fail("TRACE", "compile: the function disposed of a tensor that it did not make");
    }
    const { replay, result } = entry;
    return framed(() => wrapFrom(replay.run(values, given as Value[]), result)) as Result;
  };

  const dispose = (): void => {
    disposed = true;
    plans.clear();
  };
  forgottenPlans.register(compiled, plans);
  Object.defineProperty(compiled, "plan", { get: () => plans.latest?.replay.summary });
  return Object.assign(compiled, { dispose, [Symbol.dispose]: dispose }) as Compiled<Args, Result>;
}
