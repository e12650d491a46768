import { checkOptions, isPlainObject } from "../core/arguments.js";
import { Device } from "../core/device.js";
import { checkDType, type DType, isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { Slot } from "../core/slot.js";
import type { Value } from "../core/value.js";
import { backendFor } from "../device.js";
import { cast, withStrides } from "../ops/copy.js";
import { fromBytes, toBytesAsync } from "../ops/transfer.js";
import { moveTo } from "../tensor/state.js";
import { type Tensor, unwrap } from "../tensor.js";
import { formatArguments } from "./format.js";
import { ownedTensor, type Role, roleOf } from "./parameter.js";
import { checkEntry, checkFlag, overwriteAll, snakeCase } from "./state.js";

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
  #arguments: readonly unknown[] = [];

  /** What the module computes. */
  forward(..._inputs: never[]): unknown {
    return fail("UNSUPPORTED", `${this.constructor.name}: it has no forward method`);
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

  /** The parameters and buffers by name. They are lent: they change as it trains, and are not yours to dispose. */
  stateDict(): Record<string, Tensor> {
    return Object.fromEntries(this.#tensors("parameter", "buffer").map(({ name, content }) => [name, content]));
  }

  /**
   * Copies tensors in, from any device and dtype. If a shape differs, or under `strict` (the default) a key, it throws
   * and nothing changes. A tensor that has several keys, as a tied weight does, needs only one of them.
   */
  loadStateDict(state: Readonly<Record<string, Tensor>>, options?: { strict?: boolean }): LoadReport {
    const who = "loadStateDict";
    const { strict = true } = checkOptions(who, options, ["strict"]);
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
    overwriteAll(given.map(([key, tensor]) => [unwrap(tensor, who), checkEntry(who, key, state[key], tensor.shape)]));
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
    return this.#replace(changes, convert);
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
    return this.#replace((value) => arrived.has(value), convert);
  }

  #replace(changes: (value: Value) => boolean, convert: (value: Value) => Value): this {
    const members = this.#tensors("parameter", "buffer", "transient").filter(({ content }) =>
      changes(unwrap(content, "to")),
    );
    const replacements = new Map<Tensor, Tensor>();
    try {
      for (const [, old] of distinct(members)) {
        replacements.set(
          old,
          ownedTensor("to", roleOf(old) as Role, old.requiresGrad, () => convert(unwrap(old))),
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
      const content = Reflect.get(holder, field);
      if (content instanceof Module || roleOf(content)) {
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
    return this.#descendants().filter((member): member is Member<Tensor> =>
      roles.includes(roleOf(member.content) as Role),
    );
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

function isModule(member: Member): member is Member<Module> {
  return member.content instanceof Module;
}
