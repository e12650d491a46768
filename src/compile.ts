// compile(): a function of tensors, captured once for each kind of call and then replayed.

import { checkChoice, checkInteger, checkOptions, checkSynchronous } from "./core/arguments.js";
import { fail } from "./core/errors.js";
import { framed, own } from "./core/frame.js";
import { leafOf } from "./core/history.js";
import { mode, withMode } from "./core/mode.js";
import { nextSerial } from "./core/serial.js";
import type { Storage } from "./core/storage.js";
import { Value } from "./core/value.js";
import { CallMonitor } from "./graph/call-monitor.js";
import { Capture, Retrace } from "./graph/capture.js";
import { Conditions } from "./graph/conditions.js";
import { PlanCache, signatureOf } from "./graph/plan-cache.js";
import { Replay } from "./graph/replay.js";
import type { PlanSummary } from "./graph/summary.js";
import { Transcript } from "./graph/transcript.js";
import { isTypedArray } from "./tensor/elements.js";
import { scope } from "./tensor/handle.js";
import { mapLeaves } from "./tensor/structure.js";
import { Tensor, unwrap, wrap } from "./tensor.js";

export interface CompileOptions {
  /** With false, the plan runs exactly the ops that the function applied. By default it fuses and simplifies them. */
  rewrites?: boolean;
  /** How many plans are kept, 16 by default. The one that was used longest ago goes first. */
  maxPlans?: number;
  /** For debugging: runs the function's JavaScript at every call, and throws at the first op or number that differs from the plan. */
  check?: boolean;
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

interface Call {
  readonly fn: (...args: unknown[]) => unknown;
  readonly args: unknown[];
  /** Those of the tensors in `args`. */
  readonly values: readonly Value[];
}

/** A capture that has ended, and is not closed yet. */
interface Traced {
  readonly capture: Capture;
  readonly conditions: Conditions;
  readonly results: readonly Value[];
  /** What the function returned, with `results` for its tensors. */
  readonly result: unknown;
}

interface Entry {
  readonly replay: Replay;
  readonly result: Traced["result"];
  readonly pinned: ReadonlySet<Storage>;
  /** Only under `check`. */
  readonly transcript: Transcript | undefined;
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
function trace(capture: Capture, body: () => unknown): Traced {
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
  return { capture, conditions, results, result };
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

/** Captures a call, and returns what `keep` makes of it. It adds to `pinned` what can have no placeholder. */
function captureCall<Kept>(
  { fn, args, values }: Call,
  pinned: Set<Storage>,
  keep: (traced: Traced) => Kept,
  discard?: (kept: Kept) => void,
): Kept {
  for (;;) {
    const capture = new Capture(values, pinned);
    let made: { conditions: Conditions; kept: Kept };
    try {
      made = framed(() => {
        const traced = trace(capture, () => callUnchanging(fn, wrapFrom(capture.inputs, args) as unknown[]));
        return { conditions: traced.conditions, kept: keep(traced) };
      });
    } catch (error) {
      capture.close();
      if (!(error instanceof Retrace)) throw error;
      for (const storage of error.storages) pinned.add(storage);
      continue;
    }
    const leaked = capture.close();
    made.conditions.settle();
    if (!leaked) return made.kept;
    discard?.(made.kept);
    fail(
      "TRACE",
      "compile: the function kept a tensor that it made, which a replay could not renew. " +
        "Return it, or copy_ it into a tensor that was made before the call",
    );
  }
}

function planCall(call: Call, rewrites: boolean, check: boolean): Entry {
  const pinned = new Set<Storage>();
  const plan = ({ capture, conditions, results, result }: Traced): Entry => {
    const transcript = check ? new Transcript(capture, result) : undefined;
    const replay = new Replay(capture, conditions, results, rewrites);
    return { replay, result, pinned, transcript, release: () => replay.dispose() };
  };
  return captureCall(call, pinned, plan, (entry) => entry.release());
}

/** Captures the call again, and throws unless it does what was `planned`. */
function checkCall(call: Call, pinned: ReadonlySet<Storage>, planned: Transcript): void {
  const transcript = captureCall(call, new Set(pinned), ({ capture, result }) => new Transcript(capture, result));
  const difference = transcript.differenceFrom(planned);
  if (difference === undefined) return;
  fail(
    "TRACE",
    `compile: this call differs from its plan: ${difference}. A replay does not run the function's JavaScript, ` +
      "so pass what changes as an argument, or move it out of the function",
  );
}

/** Why a call with the signature `now` found no plan, as far as the one before it tells. */
function causeOfCapture(now: string, before: string): string {
  const [these, those]: unknown[][] = [now, before].map((signature) => JSON.parse(signature)[1]);
  const index = these.findIndex((key, i) => JSON.stringify(key) !== JSON.stringify(those[i]));
  if (index >= 0) return `argument ${index + 1} had another shape, layout or value than in the call before`;
  return "a mode had changed, or a layer or a tensor that the function uses had been replaced";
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
  const known = ["rewrites", "maxPlans", "check"] as const;
  const { rewrites = true, maxPlans = 16, check = false } = checkOptions("compile", options, known);
  checkChoice("compile", "check", check, [true, false]);
  checkChoice("compile", "rewrites", rewrites, [true, false]);
  checkInteger("compile", "maxPlans", maxPlans, 1);
  const plans = new PlanCache<Entry>((count) => count > maxPlans);
  const monitor = new CallMonitor(maxPlans);
  let lastSignature = "";
  let disposed = false;

  const compiled = (...args: Args): Result => {
    if (disposed) fail("DISPOSED", "compile: the compiled function was disposed");
    // Inside another capture, or an export, the ops become part of that.
    if (mode.tracer) return scope(() => fn(...args));

    const values: Value[] = [];
    const keys = unwrapInto(values, args, keyOf);
    // The stride of a dimension of size 1 means nothing to a plan, but it shows in a transcript.
    const signature = JSON.stringify([mode.recordsGradients, keys, check && values.map(({ strides }) => strides)]);
    const call = { fn: fn as Call["fn"], args, values };
    let given: Value[] | undefined;
    const holds = ({ replay }: Entry): boolean => {
      given = replay.conditions.inputsFor(values);
      return given !== undefined;
    };
    let entry = plans.find(signature, holds);
    if (!entry) {
      plans.clear(({ replay }) => replay.conditions.areStale);
      entry = plans.add(signature, planCall(call, rewrites, check));
      if (!holds(entry)) fail("TRACE", "compile: the function disposed of a tensor that it did not make");
      monitor.noteCapture(() => causeOfCapture(signature, lastSignature));
    } else if (entry.transcript) checkCall(call, entry.pinned, entry.transcript);
    lastSignature = signature;
    const { replay, result } = entry;
    monitor.noteRun(replay.conditions, values);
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
