// One run of a function as a list of steps that write to nothing in place and know nothing of strides.

import { fail } from "../../core/errors.js";
import { sameLayout } from "../../core/layout.js";
import type { Node } from "../../core/op.js";
import { numel, type Shape, sameShape } from "../../core/shape.js";
import type { Storage } from "../../core/storage.js";
import type { Spec, Value } from "../../core/value.js";
import { copyOp } from "../../ops/copy.js";
import { drawOp } from "../../ops/generator.js";
import { bitcastOp, reshapeOp } from "../../ops/view.js";
import { verbatimOp } from "../verbatim.js";
import { OP_WORK } from "./probes.js";
import { RULES } from "./rules/index.js";

/**
 * One result of a step, read in row-major order as `shape`. Reshapes and copies come and go with strides, which vary
 * with sizes, so they are no steps: a function then gives the same steps at every size.
 */
export interface StepResult {
  readonly step: ExportStep;
  readonly index: number;
  readonly shape: Shape;
}

export interface ExportStep {
  /** An op's name, or "input", "constant", or one of the two halves of a write through a view: "places" and "put". */
  readonly name: string;
  readonly attrs: unknown;
  readonly inputs: readonly (StepResult | undefined)[];
  readonly outputs: readonly Spec[];
  readonly place?: string;
  /** The results themselves, where they are a constant or views of one. */
  readonly values?: readonly Value[];
}

/** How a view comes from its parent. */
interface Link {
  readonly parent: Tracked;
  derive(parent: StepResult): StepResult;
  readonly movesElements: boolean;
}

interface Tracked {
  readonly value: Value;
  readonly link?: Link;
  operand: StepResult;
  /** How many writes to the storage `operand` has taken in. */
  writes: number;
}

/** What lies on one storage. */
interface Family {
  readonly members: Tracked[];
  /** Whether an op of this trace made the storage. */
  readonly isComputed: boolean;
  writes: number;
}

function workOf({ name, outputs }: ExportStep): number {
  if (name === "constant") return numel(outputs[0].shape);
  // A loaded model's Resize makes a table of several taps for each place along each dimension.
  const taps = name === verbatimOp.name ? 8 * Math.max(...outputs[0].shape) : 0;
  return OP_WORK * outputs.length + taps;
}

export class Trace {
  readonly #steps: ExportStep[] = [];
  readonly #tracked = new Map<Value, Tracked>();
  readonly #families = new Map<Storage, Family>();
  readonly #held: Storage[] = [];

  /** Reads what was recorded, for a function that got these inputs by name. */
  read(inputs: ReadonlyMap<string, Value>, nodes: readonly Node[]): void {
    for (const [name, value] of inputs) {
      this.#found(value, this.#step({ name: "input", attrs: name, inputs: [], outputs: [value] })[0], false);
    }
    for (const node of nodes) {
      if (node.op.view) this.#view(node);
      else if (node.op === copyOp && this.#families.has(node.outputs[0].storage)) this.#write(node);
      else this.#compute(node);
    }
  }

  /** What `value` holds now. */
  operandOf(value: Value): StepResult {
    return this.#current(this.#track(value));
  }

  /** The inputs and the steps that `results` need, in order. */
  stepsFor(results: readonly StepResult[]): ExportStep[] {
    const needed = new Set(results.map(({ step }) => step));
    for (const step of needed) for (const input of step.inputs) if (input) needed.add(input.step);
    return this.#steps.filter((step) => needed.has(step) || step.name === "input");
  }

  /** What the trace cost the host, in elements. */
  get work(): number {
    return this.#steps.reduce((sum, step) => sum + workOf(step), 0);
  }

  /** Lets go of the constants. */
  release(): void {
    for (const storage of this.#held.splice(0)) storage.release();
  }

  #step(step: ExportStep): StepResult[] {
    this.#steps.push(step);
    return step.outputs.map(({ shape }, index) => ({ step, index, shape }));
  }

  /** Starts to track the first value on a storage, or one that came from outside. */
  #found(value: Value, operand: StepResult, isComputed: boolean): Tracked {
    if (!this.#families.has(value.storage)) this.#families.set(value.storage, { members: [], isComputed, writes: 0 });
    return this.#add(value, operand);
  }

  #add(value: Value, operand: StepResult, link?: Link): Tracked {
    const { members, writes } = this.#familyOf(value);
    const tracked = { value, link, operand, writes };
    members.push(tracked);
    this.#tracked.set(value, tracked);
    return tracked;
  }

  #familyOf({ storage }: Value): Family {
    return this.#families.get(storage) as Family;
  }

  #track(value: Value): Tracked {
    const known = this.#tracked.get(value);
    if (known) return known;
    const family = this.#families.get(value.storage);
    if (family?.isComputed || value.storage.traced) {
      // Autograd and `defineOp` open further windows with no op.
      const twin = family?.members.findLast((member) => sameLayout(member.value, value));
      return twin ?? fail("TRACE", "exportOnnx: the function uses a tensor that an earlier trace of it made");
    }
    this.#held.push(value.storage.retain());
    const [operand] = this.#step({ name: "constant", attrs: undefined, inputs: [], outputs: [value], values: [value] });
    return this.#found(value, operand, false);
  }

  #current(tracked: Tracked): StepResult {
    const { writes } = this.#familyOf(tracked.value);
    if (tracked.link && tracked.writes !== writes) {
      tracked.operand = tracked.link.derive(this.#current(tracked.link.parent));
      tracked.writes = writes;
    }
    return tracked.operand;
  }

  #compute(node: Node): void {
    const { op, attrs, outputs, place } = node;
    const inputs = op === drawOp ? [] : node.inputs.map((input) => input && this.operandOf(input));
    const [first] = node.inputs as Value[];
    const isClone = op === copyOp && first.dtype === outputs[0].dtype && sameShape(first.shape, outputs[0].shape);
    const operands = isClone ? (inputs as StepResult[]) : this.#step({ name: op.name, attrs, inputs, outputs, place });
    for (const [i, output] of outputs.entries()) this.#found(output, operands[i], true);
  }

  #view({ op, inputs, attrs, outputs, place }: Node): void {
    const parent = this.#track(inputs[0] as Value);
    const movesElements = op !== reshapeOp && !(op === bitcastOp && outputs[0].dtype === parent.value.dtype);
    if (movesElements && !RULES.has(op.name)) fail("UNSUPPORTED", `exportOnnx: ${op.name} has no form in ONNX`);
    const isConstant = !this.#familyOf(parent.value).isComputed && !parent.value.storage.traced;
    const values = isConstant ? outputs : undefined;
    const deriveAll = (from: StepResult): StepResult[] => {
      if (!movesElements) return [{ ...from, shape: outputs[0].shape }];
      const { dtype } = from.step.outputs[from.index];
      const specs = outputs.map(({ shape }) => ({ dtype, shape }));
      return this.#step({ name: op.name, attrs, inputs: [from], outputs: specs, place, values });
    };
    for (const [i, operand] of deriveAll(this.#current(parent)).entries()) {
      this.#add(outputs[i], operand, { parent, derive: (from) => deriveAll(from)[i], movesElements });
    }
  }

  /** A write gives the whole storage new content, from which its views are derived again when they are next read. */
  #write({ op: { name }, inputs, attrs, outputs, place }: Node): void {
    const [content] = this.#step({ name, attrs, inputs: [this.operandOf(inputs[0] as Value)], outputs, place });

    const links: Link[] = [];
    let root = this.#track(outputs[0]);
    for (; root.link; root = root.link.parent) links.unshift(root.link);
    const { shape } = root.value;
    if (links.some(({ movesElements }) => movesElements)) {
      const [all] = this.#step({ name: "places", attrs: undefined, inputs: [], outputs: [{ dtype: "int64", shape }] });
      const places = links.reduce((operand, link) => link.derive(operand), all);
      const put = { name: "put", attrs: undefined, inputs: [root.operand, places, content], outputs: [root.value] };
      [root.operand] = this.#step(put);
    } else root.operand = { ...content, shape };
    this.#familyOf(root.value).writes++;
  }
}
