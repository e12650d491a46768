// Who frees a tensor: the user, the scope that it was made in, or at last the garbage collector.

import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { Value } from "../core/value.js";

/** Handles made in the open scopes, oldest first. A handle's `scope` says which of them, if any, still owns it. */
const scoped: Handle[] = [];
let scopeDepth = 0;
const NO_SCOPE = 0;

/** Handles outside any scope that the collector does not know of yet. Most are disposed before it needs to. */
let unwatched: Handle[] = [];
let sweepAt = 0;
const LEAST_SWEEP = 1024;

function letGo(value: Value): void {
  value.backend.tensors--;
  value.release();
}

const collector = /* @__PURE__ */ new FinalizationRegistry(letGo);

/** Registering costs more than a small op, and the collector never calls back before the program yields anyway. */
function watchLater(handle: Handle): void {
  if (unwatched.length === 0) queueMicrotask(watchAll);
  else if (unwatched.length >= sweepAt) {
    unwatched = unwatched.filter((other) => other.held !== undefined);
    sweepAt = Math.max(LEAST_SWEEP, 2 * unwatched.length);
  }
  unwatched.push(handle);
}

function watchAll(): void {
  for (const handle of unwatched) {
    if (!handle.held) continue;
    handle.watched = true;
    collector.register(handle, handle.held, handle);
  }
  unwatched = [];
}

/** The part of a tensor that holds its memory. */
export class Handle {
  /** @internal Undefined once disposed. */
  held: Value | undefined;
  /** @internal */
  scope = NO_SCOPE;
  /** @internal */
  watched = false;
  readonly #lent: boolean;

  /** @internal A lent handle holds no count: it works for as long as the value's owner keeps the value. */
  constructor(value: Value, lent = false) {
    this.held = value;
    this.#lent = lent;
    if (lent) return;
    value.retain();
    value.backend.tensors++;
    enter(this, scopeDepth);
  }

  /** Whether the tensor was freed, and can no longer be used. */
  get isDisposed(): boolean {
    return this.held === undefined || this.held.refs === 0;
  }

  /** Frees the tensor. Its memory goes once no view or saved value needs it. A second call does nothing. */
  dispose(): void {
    const { held } = this;
    this.held = undefined;
    if (!held || this.#lent) return;
    if (this.watched) collector.unregister(this);
    letGo(held);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}

/** For a tensor that its lender disposed: what to tell whoever uses it afterwards. */
export const disposalAdvice = /* @__PURE__ */ new WeakMap<Handle, string>();

function enter(handle: Handle, depth: number): void {
  handle.scope = depth;
  if (depth === NO_SCOPE) watchLater(handle);
  else scoped.push(handle);
}

/** Every handle in `structure`, through arrays and plain objects. */
export function handlesIn(structure: unknown): Handle[] {
  if (structure instanceof Handle) return [structure];
  const found = new Set<unknown>([structure]);
  for (const item of found) {
    if (Array.isArray(item) || isPlainObject(item)) {
      for (const part of Object.values(item)) if (typeof part === "object") found.add(part);
    }
  }
  return [...found].filter((item) => item instanceof Handle);
}

function refuseAsync(): never {
  return fail("ARGUMENT", "scope: the function must not be async, since other code would run inside the scope");
}

/** Runs `body`, then frees every tensor made in it but those that it returns, alone or in arrays and plain objects. */
export function scope<Result>(body: () => Result): Result {
  if (typeof body !== "function") fail("ARGUMENT", `scope: expected a function, not ${describe(body)}`);
  if (body.constructor.name === "AsyncFunction") refuseAsync();
  const mark = scoped.length;
  const depth = ++scopeDepth;
  let survivors: Handle[] = [];
  try {
    const result = body();
    if (result instanceof Promise) refuseAsync();
    survivors = handlesIn(result).filter((handle) => handle.scope === depth);
    for (const survivor of survivors) survivor.scope = NO_SCOPE;
    return result;
  } finally {
    scopeDepth--;
    while (scoped.length > mark) {
      const handle = scoped.pop() as Handle;
      if (handle.scope === depth) handle.dispose();
    }
    for (const survivor of survivors) enter(survivor, scopeDepth);
  }
}

/** Takes tensors, alone or in arrays and plain objects, out of every scope. They are then yours to dispose. */
export function keep<Kept>(tensors: Kept): Kept {
  for (const handle of handlesIn(tensors)) if (handle.scope !== NO_SCOPE) enter(handle, NO_SCOPE);
  return tensors;
}
