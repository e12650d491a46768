import { checkOptions, isPlainObject } from "../core/arguments.js";
import { isFloat, isHalf } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { leafOf, ownLeaf } from "../core/history.js";
import { isExpanded, stridesLike } from "../core/layout.js";
import { untraced } from "../core/mode.js";
import { Slot } from "../core/slot.js";
import type { Spec, Value } from "../core/value.js";
import { checkEntry, overwriteAll, refuseCapture, snakeCase } from "../nn/state.js";
import { full } from "../ops/copy.js";
import { type UpdateState, updateParameter } from "../ops/update.js";
import { keep } from "../tensor/handle.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { type Algorithm, type CommonOptions, Group, type ParamGroup, withChanges } from "./group.js";
import { listOf } from "./parameters.js";

/** Some parameters, and the options in which they differ from the rest. */
export type ParamGroupOptions<Options> = Partial<Options> & { params: Iterable<Tensor> | Tensor };

/** What an optimizer updates: tensors, or groups of them. */
export type Params<Options> = Iterable<Tensor> | Iterable<ParamGroupOptions<Options>>;

/** An optimizer's state, in PyTorch's form. Parameters are numbered in the order that they were given. */
export interface OptimizerState {
  state: Record<number, Record<string, Tensor>>;
  param_groups: ({ params: number[] } & Record<string, unknown>)[];
}

/** The place of each kind of state in `StateKeys`. */
const STEP = 0;
const SQUARES = 2;

/** What all optimizers share. Each owns its state, and borrows its parameters. */
export abstract class Optimizer<Options extends CommonOptions = CommonOptions> {
  readonly #algorithm: Algorithm<Options>;
  readonly #defaults: Options;
  /** In a slot, so that a compiled step gets a new plan when a group is added. */
  readonly #groupList = new Slot<readonly Group<Options>[]>([]);
  readonly #state = new Map<Tensor, Record<string, Tensor>>();
  #disposed = false;

  /** @internal */
  constructor(algorithm: Algorithm<Options>, params: Params<Options>, options: Partial<Options> | undefined) {
    const { name, defaults } = algorithm;
    this.#algorithm = algorithm;
    this.#defaults = withChanges(
      name,
      algorithm,
      defaults,
      checkOptions(name, options as Options, this.#optionNames()),
    );
    const given = listOf<Tensor | ParamGroupOptions<Options>>(name, params);
    if (given.length === 0) fail("ARGUMENT", `${name}: there are no parameters to optimize`);
    const groups = isPlainObject(given[0]) ? given : [{ params: given }];
    for (const group of groups) this.addParamGroup(group as ParamGroupOptions<Options>);
  }

  get paramGroups(): readonly ParamGroup<Options>[] {
    return this.#groups.map((group) => group.view);
  }

  /** The learning rate of the first group. Assigning it sets that of every group. */
  get lr(): number {
    return this.#groups[0].view.lr;
  }

  set lr(lr: number) {
    for (const { view } of this.#groups) view.lr = lr;
  }

  /** Adds parameters. A compiled step updates them from its next call on. */
  addParamGroup(group: ParamGroupOptions<Options>): void {
    const who = this.#algorithm.name;
    refuseCapture(`${who}, adding parameters`);
    const { params, ...changes } = checkOptions(who, group, [...this.#optionNames(), "params"]);
    const tensors = listOf(who, params as Iterable<Tensor>);
    const seen = new Set(this.#parameters());
    for (const tensor of tensors) {
      const value = unwrap(tensor, who);
      if (!isFloat(value.dtype)) fail("DTYPE", `${who}: a parameter must be a float tensor, not ${value}`);
      if (value.history && !leafOf(value)) fail("AUTOGRAD", `${who}: the parameter ${value} is a result, not a leaf`);
      if (isExpanded(value)) fail("ARGUMENT", `${who}: the parameter ${value} is expanded; clone() it`);
      if (seen.has(tensor)) fail("ARGUMENT", `${who}: the parameter ${value} is given twice`);
      seen.add(tensor);
    }
    const options = withChanges(who, this.#algorithm, this.#defaults, changes as Partial<Options>);
    this.#groupList.set([...this.#groups, new Group(this.#algorithm, tensors, options)]);
  }

  /** Frees every parameter's gradient, and sets it to null. */
  zeroGrad(): void {
    for (const parameter of this.#parameters()) ownLeaf(this.#valueOf("zeroGrad", parameter)).grad.set(undefined);
  }

  /** Updates each parameter that has a gradient. */
  step(): void {
    // All that can fail, such as finding memory for the state, comes before the first update.
    const updates = this.#groups.flatMap((group) =>
      group.view.params.flatMap((parameter) => {
        const value = this.#valueOf("step", parameter);
        const gradient = ownLeaf(value).grad.get();
        if (!gradient) return [];
        const parts = group.stateKeys().map((key, place) => key && this.#stateOf(group, parameter, key, place));
        return [
          [value, gradient, group.hyperparametersOn(value.backend), ...(parts as unknown as UpdateState)] as const,
        ];
      }),
    );
    for (const inputs of updates) updateParameter(this.#algorithm.rule, inputs);
  }

  /** The options and the state. The tensors are lent: they change with the next step, and are not yours to dispose. */
  stateDict(): OptimizerState {
    const state: OptimizerState["state"] = {};
    let count = 0;
    const groups = this.#groups.map(({ view, options }) => {
      const params = view.params.map((parameter) => {
        if (this.#state.has(parameter)) state[count] = { ...this.#state.get(parameter) };
        return count++;
      });
      return {
        ...Object.fromEntries(Object.entries(options).map(([name, value]) => [snakeCase(name), value])),
        params,
      };
    });
    return { state, param_groups: groups };
  }

  /** Copies the options and the state in. If they do not fit, it throws and nothing changes. */
  loadStateDict(saved: OptimizerState): void {
    const who = `${this.#algorithm.name}.loadStateDict`;
    refuseCapture(who);
    if (!isPlainObject(saved) || !isPlainObject(saved.state) || !Array.isArray(saved.param_groups)) {
      fail("ARGUMENT", `${who}: expected { state, param_groups }, not ${describe(saved)}`);
    }
    if (saved.param_groups.length !== this.#groups.length) {
      fail("ARGUMENT", `${who}: the state has ${saved.param_groups.length} groups, not ${this.#groups.length}`);
    }
    const options = this.#groups.map((group, i) => this.#savedOptions(who, group, saved.param_groups[i]));
    const loads = this.#groups.flatMap((group, i) =>
      group.view.params.flatMap((parameter, j) => {
        const index = saved.param_groups[i].params[j];
        const entries = saved.state[index];
        const { shape } = this.#valueOf("loadStateDict", parameter);
        return this.#algorithm.stateKeys(options[i]).flatMap((key, place) => {
          if (key === undefined || entries?.[key] === undefined) return [];
          const source = checkEntry(who, `state.${index}.${key}`, entries[key], place === STEP ? [] : shape);
          return [{ group, parameter, key, place, source }];
        });
      }),
    );
    const sources = new Map(
      loads.map(({ group, parameter, key, place, source }) => [this.#stateOf(group, parameter, key, place), source]),
    );
    // State that the saved optimizer did not have yet starts again.
    const pairs = this.#groups.flatMap((group, i) =>
      group.view.params.flatMap((parameter) =>
        Object.entries(this.#state.get(parameter) ?? {}).map(([key, tensor]) => {
          const place = this.#algorithm.stateKeys(options[i]).indexOf(key);
          return [unwrap(tensor, who), sources.get(unwrap(tensor, who)) ?? this.#initial(options[i], place)] as const;
        }),
      ),
    );
    overwriteAll(pairs);
    for (const [i, group] of this.#groups.entries()) group.options = options[i];
  }

  /** Frees the state, and leaves the parameters. */
  dispose(): void {
    this.#disposed = true;
    for (const group of this.#groups) group.dispose();
    for (const state of this.#state.values()) for (const tensor of Object.values(state)) tensor.dispose();
    this.#state.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  get #groups(): readonly Group<Options>[] {
    return this.#groupList.get();
  }

  #optionNames(): (keyof Options & string)[] {
    return Object.keys(this.#algorithm.defaults) as (keyof Options & string)[];
  }

  #parameters(): Tensor[] {
    return this.#groups.flatMap((group) => group.view.params);
  }

  #valueOf(method: string, parameter: Tensor): Value {
    if (!this.#disposed && !parameter.isDisposed) return unwrap(parameter);
    const cause = this.#disposed
      ? "the optimizer was disposed"
      : "a parameter was disposed, or replaced by its module's to(); make a new optimizer";
    return fail("DISPOSED", `${this.#algorithm.name}.${method}: ${cause}`);
  }

  #initial(options: Options, place: number): number {
    return place === SQUARES ? (this.#algorithm.initialSquares?.(options) ?? 0) : 0;
  }

  /** Made at first use, and for real even during a capture, or each replay would reset it. */
  #stateOf(group: Group<Options>, parameter: Tensor, key: string, place: number): Value {
    const state = this.#state.get(parameter) ?? {};
    if (!state[key]) {
      const value = unwrap(parameter);
      const spec: Spec =
        place === STEP
          ? { dtype: "int64", shape: [] }
          : { dtype: isHalf(value.dtype) ? "float32" : value.dtype, shape: value.shape, strides: stridesLike(value) };
      state[key] = keep(
        untraced(() =>
          call(this.#algorithm.name, () => full(value.backend, spec, this.#initial(group.options, place))),
        ),
      );
      this.#state.set(parameter, state);
    }
    return unwrap(state[key], `${this.#algorithm.name}, its ${key}`);
  }

  #savedOptions(who: string, group: Group<Options>, saved: OptimizerState["param_groups"][number]): Options {
    const count = group.view.params.length;
    if (!Array.isArray(saved?.params) || saved.params.length !== count) {
      fail("ARGUMENT", `${who}: a saved group has ${saved?.params?.length ?? "no"} parameters, not ${count}`);
    }
    const entries = this.#optionNames().map((name) => [
      name,
      saved[snakeCase(name)] ??
        fail("ARGUMENT", `${who}: a saved group lacks ${snakeCase(name)}; is it another optimizer's?`),
    ]);
    return withChanges(who, this.#algorithm, group.options, Object.fromEntries(entries));
  }
}
