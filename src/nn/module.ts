import { checkOptions, checkSynchronous, isPlainObject } from "../core/arguments.js";
import { Device } from "../core/device.js";
import { checkDType, type DType, isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { mode, withoutGradients } from "../core/mode.js";
import { Slot } from "../core/slot.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { cast, withStrides } from "../ops/copy.js";
import { fromBytes, toBytesAsync } from "../ops/transfer.js";
import { moveTo } from "../tensor/state.js";
import { type Tensor, unwrap } from "../tensor.js";
import { guardParts, warnOfStrays } from "./fields.js";
import { formatArguments } from "./format.js";
import { inModule } from "./layer-errors.js";
import { ownedTensor, type Role, roleOf } from "./parameter.js";
import { checkEntry, checkFlag, overwriteAll, refuseCapture, snakeCase } from "./state.js";

/** A registered field, or an item of an array in a field. */
interface Member<Content = Module | Tensor> {
  readonly name: string;
  readonly content: Content;
  replace(content: Tensor): void;
}

/** The keys that only the module, and only the state dict, had. */
export interface LoadReport {
  missingKeys: string[];
  unexpectedKeys: string[];
}

/** What registering a hook returns. */
export interface RemovableHandle {
  /** Takes the hook off. A second call does nothing. */
  remove(): void;
}

type Forward = (...args: unknown[]) => unknown;

/** It is called with the module, the arguments and, after `forward`, the output. */
interface Hook {
  readonly when: "before" | "after";
  readonly run: Forward;
}

const MOST_KEYS_NAMED = 8;

function listKeys(kind: string, keys: readonly string[]): string[] {
  const more = keys.length > MOST_KEYS_NAMED ? ` and ${keys.length - MOST_KEYS_NAMED} more` : "";
  return keys.length > 0 ? [`${kind} ${keys.slice(0, MOST_KEYS_NAMED).map(describe).join(", ")}${more}`] : [];
}

/** Shared modules and tied weights count once, under their first name. */
function distinct<Content>(members: readonly Pick<Member<Content>, "name" | "content">[]): [string, Content][] {
  const names = new Map<Content, string>();
  for (const { name, content } of members) if (!names.has(content)) names.set(content, name);
  return [...names].map(([content, name]) => [name, content]);
}

/**
 * The base of every layer and network. A field that holds a module, a `parameter`, a `buffer` or an array of them is
 * registered under the field's name.
 */
export abstract class Module {
  readonly #training = new Slot(true);
  readonly #keys = new Map<string, string>();
  /** In a slot, so that a compiled function gets a new plan when they change. */
  readonly #hooks = new Slot<readonly Hook[]>([]);
  #hookedForward: Forward | undefined;
  #arguments: readonly unknown[] = [];

  constructor() {
    this.#intercept((...args) => Object.getPrototypeOf(this).forward.apply(this, args));
  }

  // With two signatures TypeScript lets a subclass declare any `forward`, which the second alone would forbid.
  forward(...inputs: never[]): unknown;
  /** What the module computes. Each subclass has its own signature. Where the class is not known, `Result` says what it gives. */
  forward<Result = Tensor, Input = unknown>(...inputs: Input[]): Result;
  forward(): unknown {
    return fail("UNSUPPORTED", `${this.constructor.name}: it has no forward method`);
  }

  /** Calls `hook` before each `forward`. A result other than undefined replaces the arguments: an array, or the only one. */
  registerForwardPreHook<Owner extends Module>(
    this: Owner,
    hook: (module: Owner, args: Parameters<Owner["forward"]>) => unknown,
  ): RemovableHandle {
    return this.#register("registerForwardPreHook", { when: "before", run: hook as Forward });
  }

  /** Calls `hook` after each `forward`. A result other than undefined replaces the output. */
  registerForwardHook<Owner extends Module>(
    this: Owner,
    hook: (module: Owner, args: Parameters<Owner["forward"]>, output: ReturnType<Owner["forward"]>) => unknown,
  ): RemovableHandle {
    return this.#register("registerForwardHook", { when: "after", run: hook as Forward });
  }

  #register(who: string, hook: Hook): RemovableHandle {
    checkSynchronous(who, hook.run);
    refuseCapture(who);
    // A subclass that declares `forward` as a field has overwritten the interception.
    if (this.forward !== this.#hookedForward) this.#intercept(this.forward as Forward);
    this.#hooks.set([...this.#hooks.get(), hook]);
    return { remove: () => this.#hooks.set(this.#hooks.get().filter((other) => other !== hook)) };
  }

  /** Users call `forward` itself, so each module has a property of that name which does its own work around the method. */
  #intercept(forward: Forward): void {
    const hooked: Forward = (...given) => {
      // A replacement that was assigned later may call this one, and has run the hooks already.
      const hooks = hooked === this.#hookedForward ? this.#hooks.get() : [];
      const followed = mode.tracer?.followed;
      if (followed && !followed.has(this)) {
        for (const module of this.modules()) followed.set(module, () => guardParts(module, isPart));
      }
      try {
        let args = given;
        for (const { when, run } of hooks) if (when === "before") args = [run(this, args) ?? args].flat();
        let output = forward.apply(this, args);
        for (const { when, run } of hooks) if (when === "after") output = run(this, args, output) ?? output;
        return output;
      } catch (error) {
        throw inModule(error, this);
      }
    };
    this.#hookedForward = hooked;
    const set = (replacement: Forward): void => this.#intercept(replacement);
    Object.defineProperty(this, "forward", { configurable: true, enumerable: false, get: () => hooked, set });
  }

  /** Whether it is in training mode, which dropout and batch norm look at. */
  get training(): boolean {
    return this.#training.get();
  }

  set training(training: boolean) {
    this.#training.set(checkFlag("train", "the mode", training));
  }

  /** Sets the mode of this module and of all in it. */
  train(training = true): this {
    for (const module of this.modules()) module.training = training;
    return this;
  }

  eval(): this {
    return this.train(false);
  }

  namedChildren(): [name: string, module: Module][] {
    return distinct(this.#members().filter(isModule));
  }

  children(): Module[] {
    return this.namedChildren().map(([, module]) => module);
  }

  /** This module, named "", and all in it. */
  namedModules(): [name: string, module: Module][] {
    return distinct<Module>([{ name: "", content: this }, ...this.#descendants().filter(isModule)]);
  }

  modules(): Module[] {
    return this.namedModules().map(([, module]) => module);
  }

  /** The module at a path such as "layers.0.self_attn", which is spelt as in the state dict. */
  getSubmodule<Found extends Module = Module>(path: string): Found {
    if (typeof path !== "string") fail("ARGUMENT", `getSubmodule: expected a path, not ${describe(path)}`);
    const childOf = (parent: Module, rest: string): Module => {
      const children = parent.#members().filter(isModule);
      // The name of an array's item has a dot in it.
      const child = children.find(({ name }) => `${rest}.`.startsWith(`${name}.`));
      if (child) return child.name === rest ? child.content : childOf(child.content, rest.slice(child.name.length + 1));
      const names = children.map(({ name }) => name);
      const [known = "it has none"] = listKeys("it has", names);
      return fail("ARGUMENT", `getSubmodule: ${parent.constructor.name} has no module ${describe(rest)}; ${known}`);
    };
    return (path === "" ? this : childOf(this, path)) as Found;
  }

  namedParameters(): [name: string, parameter: Tensor][] {
    return distinct(this.#tensors("parameter"));
  }

  /** The parameters of this module and of all in it. They are lent. */
  parameters(): Tensor[] {
    return this.namedParameters().map(([, tensor]) => tensor);
  }

  namedBuffers(): [name: string, buffer: Tensor][] {
    return distinct(this.#tensors("buffer", "transient"));
  }

  buffers(): Tensor[] {
    return this.namedBuffers().map(([, tensor]) => tensor);
  }

  /** Calls `visit` on every module in this one, and last on this one. */
  apply(visit: (module: Module) => void): this {
    if (typeof visit !== "function") fail("ARGUMENT", `apply: expected a function, not ${describe(visit)}`);
    const seen = new Set<Module>();
    const descend = (module: Module): void => {
      seen.add(module);
      for (const child of module.children()) if (!seen.has(child)) descend(child);
      visit(module);
    };
    descend(this);
    return this;
  }

  /** Frees every parameter's gradient, and sets it to null. */
  zeroGrad(): void {
    for (const parameter of this.parameters()) parameter.grad = null;
  }

  /** Freezes the parameters, or thaws them. */
  requiresGrad_(requires = true): this {
    for (const parameter of this.parameters()) parameter.requiresGrad = requires;
    return this;
  }

  /**
   * The parameters and buffers by name. They are lent: they change as it trains, and are not yours to dispose. With
   * `copy` they are new tensors, which stay as they are now.
   */
  stateDict(options?: { copy?: boolean }): Record<string, Tensor> {
    const { copy = false } = checkOptions("stateDict", options, ["copy"]);
    const members = this.#tensors("parameter", "buffer");
    const copied = checkFlag("stateDict", "copy", copy) ? distinct(members) : [];
    const copies = new Map(copied.map(([, tensor]) => [tensor, withoutGradients(() => tensor.clone())]));
    return Object.fromEntries(members.map(({ name, content }) => [name, copies.get(content) ?? content]));
  }

  /**
   * Copies tensors in, from any device and dtype. If a shape differs, or under `strict` (the default) a key, it throws
   * and nothing changes. A tensor that has several keys, as a tied weight does, needs only one of them.
   * With `assign` nothing is copied: the module's tensors are replaced, as by `to`, by ones on the memory of those given.
   */
  loadStateDict(state: Readonly<Record<string, Tensor>>, options?: { strict?: boolean; assign?: boolean }): LoadReport {
    const who = "loadStateDict";
    const { strict = true, assign = false } = checkOptions(who, options, ["strict", "assign"]);
    if (!isPlainObject(state)) fail("ARGUMENT", `${who}: expected a record of tensors, not ${describe(state)}`);
    const own = this.stateDict();
    const given = Object.entries(own).filter(([key]) => Object.hasOwn(state, key));
    // A tied weight needs only one of its keys, and safetensors' `save_model` stores no more.
    const loaded = new Set(given.map(([, tensor]) => tensor));
    // As in PyTorch, weights from before batch norm counted its batches still load.
    const missingKeys = Object.keys(own).filter((key) => !loaded.has(own[key]) && !key.endsWith("num_batches_tracked"));
    const unexpectedKeys = Object.keys(state).filter((key) => !Object.hasOwn(own, key));
    const faults = [...listKeys("missing", missingKeys), ...listKeys("unexpected", unexpectedKeys)];
    if (checkFlag(who, "strict", strict) && faults.length > 0)
      fail("ARGUMENT", `${who}: the keys differ: ${faults.join("; ")}`);
    const sources = new Map(
      given.map(([key, tensor]) => [unwrap(tensor, who), checkEntry(who, key, state[key], tensor.shape)]),
    );
    const sourceOf = (value: Value): Value => sources.get(value) ?? value;
    if (checkFlag(who, "assign", assign)) this.#replace(who, (value) => sourceOf(value) !== value, sourceOf);
    else overwriteAll([...sources]);
    return { missingKeys, unexpectedKeys };
  }

  /**
   * Moves the parameters and buffers to a device, or casts the float ones. Those that change are replaced by new
   * tensors, with no gradients, so make optimizers and compiled functions afterwards.
   */
  to(target: Device | DType): this {
    const backend = target instanceof Device ? backendFor("to", target) : undefined;
    if (!(target instanceof Device) && !isFloat(checkDType("to", target))) {
      fail("DTYPE", `to: a module can be cast only to a float dtype, not ${target}`);
    }
    const changes = (value: Value): boolean =>
      backend ? value.backend !== backend : isFloat(value.dtype) && value.dtype !== target;
    const convert = (value: Value): Value =>
      backend ? withStrides(moveTo(value, backend), value.strides) : cast(value, target as DType);
    return this.#replace("to", changes, convert);
  }

  /** As `to`, from any device. The module must not be used until the promise has settled. */
  async toAsync(device: Device): Promise<this> {
    const backend = backendFor("toAsync", device);
    const values = new Set(
      this.#tensors("parameter", "buffer", "transient").map(({ content }) => unwrap(content, "toAsync")),
    );
    const read = async (value: Value) => [value, await toBytesAsync("toAsync", value)] as const;
    const arrived = new Map(await Promise.all([...values].filter((value) => value.backend !== backend).map(read)));
    const convert = (value: Value): Value => {
      const { dtype, shape, strides } = value;
      return withStrides(fromBytes(backend, { dtype, shape }, arrived.get(value) as Uint8Array), strides);
    };
    return this.#replace("toAsync", (value) => arrived.has(value), convert);
  }

  #replace(who: string, changes: (value: Value) => boolean, convert: (value: Value) => Value): this {
    const members = this.#tensors("parameter", "buffer", "transient").filter(({ content }) =>
      changes(unwrap(content, who)),
    );
    const replacements = new Map<Tensor, Tensor>();
    try {
      for (const [, old] of distinct(members)) {
        replacements.set(
          old,
          ownedTensor(who, roleOf(old) as Role, old.requiresGrad, () => convert(unwrap(old))),
        );
      }
    } catch (error) {
      for (const replacement of replacements.values()) replacement.dispose();
      throw error;
    }
    for (const member of members) member.replace(replacements.get(member.content) as Tensor);
    for (const old of replacements.keys()) old.dispose();
    return this;
  }

  /** Frees the parameters, their gradients and the buffers. */
  dispose(): void {
    for (const { content } of this.#tensors("parameter", "buffer", "transient")) content.dispose();
    for (const module of this.modules()) module.disposed();
  }

  /** @internal Frees what a module holds besides tensors, when it or a module around it is disposed. */
  protected disposed(): void {}

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** The tree of layers, with their arguments. */
  toString(): string {
    return this.#format([]);
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }

  /** What `toString` shows of this module itself. */
  protected extraRepr(): string {
    return formatArguments(this.#arguments);
  }

  /** @internal Ends a built-in layer's constructor: the fields so far get PyTorch's keys, and `args` are kept to print. */
  protected built(...args: unknown[]): void {
    for (const field of Object.keys(this)) this.#keys.set(field, snakeCase(field));
    this.#arguments = args;
  }

  /** Tensors come before modules, as in PyTorch. */
  #members(): Member[] {
    const members: Member[] = [];
    const register = (holder: object, field: string | number, name: string): void => {
      const content: unknown = Reflect.get(holder, field);
      if (isPart(content)) {
        members.push({ name, content, replace: (next) => Reflect.set(holder, field, next) });
      } else if (Array.isArray(content) && holder === this) {
        for (const index of content.keys()) register(content, index, `${name}.${index}`);
      }
    };
    for (const field of Object.keys(this)) register(this, field, this.#keys.get(field) ?? field);
    return members.sort((a, b) => Number(isModule(a)) - Number(isModule(b)));
  }

  /** A field that points back to an enclosing module is left out. */
  #descendants(prefix = "", enclosing: readonly Module[] = [this]): Member[] {
    return this.#members().flatMap((member) => {
      const { content } = member;
      const name = prefix + member.name;
      if (!(content instanceof Module)) return [{ ...member, name }];
      if (enclosing.includes(content)) return [];
      return [{ ...member, name }, ...content.#descendants(`${name}.`, [...enclosing, content])];
    });
  }

  #tensors(...roles: Role[]): Member<Tensor>[] {
    const descendants = this.#descendants();
    const isStray = (item: unknown): boolean =>
      isPart(item) && item !== this && !descendants.some(({ content }) => content === item);
    warnOfStrays(this, isStray);
    for (const { content } of descendants) if (content instanceof Module) warnOfStrays(content, isStray);
    return descendants.filter((member): member is Member<Tensor> => roles.includes(roleOf(member.content) as Role));
  }

  #format(enclosing: readonly Module[]): string {
    const path = [...enclosing, this];
    const children = this.#members()
      .filter(isModule)
      .filter(({ content }) => !path.includes(content));
    if (children.length === 0) return `${this.constructor.name}(${this.extraRepr()})`;
    const lines = [this.extraRepr(), ...children.map(({ name, content }) => `(${name}): ${content.#format(path)}`)];
    return `${this.constructor.name}(\n${lines.filter(Boolean).join("\n").replace(/^/gm, "  ")}\n)`;
  }
}

function isPart(candidate: unknown): candidate is Module | Tensor {
  return candidate instanceof Module || roleOf(candidate) !== undefined;
}

function isModule(member: Member): member is Member<Module> {
  return member.content instanceof Module;
}
