import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { scope } from "../tensor/handle.js";
import type { Tensor } from "../tensor.js";
import { Module } from "./module.js";

function addChild(parent: Module, who: string, name: string, child: unknown): void {
  if (!(child instanceof Module))
    fail("ARGUMENT", `${who}: expected a module at ${describe(name)}, not ${describe(child)}`);
  if (name in parent || name === "" || name.includes("."))
    fail("ARGUMENT", `${who}: a module cannot be named ${describe(name)}`);
  Reflect.set(parent, name, child);
}

/** Modules by position, as `list[0]`, or in a loop. */
export class ModuleList<Item extends Module = Module> extends Module {
  [index: number]: Item;
  readonly #names: string[] = [];

  constructor(modules: Iterable<Item> = []) {
    super();
    if (typeof modules?.[Symbol.iterator] !== "function") {
      fail("ARGUMENT", `ModuleList: expected a list of modules, not ${describe(modules)}`);
    }
    for (const module of modules) this.append(module);
  }

  get length(): number {
    return this.#names.length;
  }

  /** A negative index counts from the end. */
  at(index: number): Item {
    const name =
      this.#names.at(index) ?? fail("INDEX", `at: index ${describe(index)} is out of range for ${this.length} modules`);
    return Reflect.get(this, name) as Item;
  }

  append(module: Item): this {
    return this.add(String(this.length), module);
  }

  *[Symbol.iterator](): IterableIterator<Item> {
    for (let index = 0; index < this.length; index++) yield this.at(index);
  }

  /** @internal */
  protected add(name: string, module: Item): this {
    addChild(this, this.constructor.name, name, module);
    this.#names.push(name);
    return this;
  }
}

/** A module from one tensor to another. */
export interface Layer extends Module {
  forward(input: Tensor): Tensor;
}

// No member of a Sequential names its `Layers`, so one of any layers can be assigned to another.
/** The type of the layer that a `Sequential` was made with at a literal index, or else `Layer`. */
type LayerAt<Net, Index extends number> =
  Net extends Sequential<infer Layers> ? (`${Index}` extends keyof Layers ? Layers[Index] : Layer) : Layer;

/** Layers that run one after another. */
export class Sequential<Layers extends Layer[] = Layer[]> extends ModuleList<Layer> {
  constructor(...layers: Layers);
  /** A record gives the layers names. */
  constructor(named: Readonly<Record<string, Layer>>);
  constructor(...layers: Layer[] | [named: Readonly<Record<string, Layer>>]);
  constructor(...layers: Layer[] | [named: Readonly<Record<string, Layer>>]) {
    super();
    const given = layers.length === 1 && isPlainObject(layers[0]) ? layers[0] : layers;
    for (const [name, layer] of Object.entries(given)) this.add(name, layer as Layer);
  }

  /** A layer, with the type that the constructor was given at that index. A negative index counts from the end. */
  override at<Net, Index extends number, Item extends Layer = LayerAt<Net, Index>>(this: Net, index: Index): Item;
  override at(index: number): Layer;
  override at(index: number): Layer {
    return super.at(index);
  }

  /** Frees the tensors between the layers. */
  override forward(input: Tensor): Tensor {
    return scope(() => [...this].reduce((x: Tensor, layer) => layer.forward(x), input));
  }
}

/** Modules by name, each as a field. */
export interface ModuleDict extends Module {}

/** A class cannot take its fields from a type parameter, but the signature of a constructor can. */
interface ModuleDictConstructor {
  new <Modules extends Readonly<Record<string, Module>>, Dict extends ModuleDict = ModuleDict & Modules>(
    modules: Modules,
  ): Dict;
  new (modules?: Readonly<Record<string, Module>>): ModuleDict;
  readonly prototype: ModuleDict;
}

/** Modules by name, each as a field that has its module's type. */
export const ModuleDict = class ModuleDict extends Module {
  constructor(modules: Readonly<Record<string, Module>> = {}) {
    super();
    if (!isPlainObject(modules)) fail("ARGUMENT", `ModuleDict: expected a record of modules, not ${describe(modules)}`);
    for (const [name, module] of Object.entries(modules)) addChild(this, "ModuleDict", name, module);
  }
} as ModuleDictConstructor;
