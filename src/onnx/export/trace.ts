// One run of a function as a list of steps that write to nothing in place and know nothing of strides.

import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { sameLayout } from "../../core/layout.js";
import { type Observer, withMode } from "../../core/mode.js";
import { isNodeOf, type Node } from "../../core/op.js";
import { checkLimits, numel, type Shape, sameShape } from "../../core/shape.js";
import type { Storage } from "../../core/storage.js";
import { allocate, type Spec, type Value } from "../../core/value.js";
import { clone, copyOp } from "../../ops/copy.js";
import { countDrawOp, drawOp } from "../../ops/generator.js";
import { bitcastOp, reshapeOp } from "../../ops/view.js";
import { verbatimOp } from "../verbatim.js";
import { decompose } from "./decompose.js";
import { OP_WORK } from "./probes.js";
import { RULES } from "./rules/index.js";

/**
 * One result of a step, read in row-major order as `shape`. Reshapes and copies come and go with strides, which vary
 * with sizes, so they are no steps: a function then gives the same steps at every size.
 */
export interface Operand {
  readonly step: Step;
  readonly index: number;
  readonly shape: Shape;
}

export interface Step {
  /** An op's name, or "input", "constant", or one of the two halves of a write through a view: "places" and "put". */
  readonly name: string;
  readonly attrs: unknown;
  readonly inputs: readonly (Operand | undefined)[];
  readonly outputs: readonly Spec[];
  readonly place?: string;
  /** The results themselves, where they are a constant or views of one. */
  readonly values?: readonly Value[];
}

/** How a view comes from its parent. */
interface Link {
  readonly parent: Tracked;
  derive(parent: Operand): Operand;
  readonly movesElements: boolean;
}

interface Tracked {
  readonly value: Value;
  readonly link?: Link;
  operand: Operand;
  /** How many writes to the storage `operand` has taken in. */
  writes: number;
}

/** What lies on one storage. */
interface Family {
  readonly members: Tracked[];
  /** Whether an op of this trace made the storage. Nothing else may be written to. */
  readonly isComputed: boolean;
  writes: number;
}

type Use = Omit<Node, "outputs">;

function workOf({ name, outputs }: Step): number {
  if (name === "constant") return numel(outputs[0].shape);
  // A loaded model's Resize makes a table of several taps for each place along each dimension.
  const taps = name === verbatimOp.name ? 8 * Math.max(...outputs[0].shape) : 0;
  return OP_WORK * outputs.length + taps;
}

/** The results of an op on traced values, without the op. */
function standIns({ op, inputs, attrs }: Use): Value[] {
  return [op.infer(inputs, attrs)].flat().map((spec) => {
    checkLimits(op.name, spec.shape);
    const value = allocate((inputs[0] as Value).backend, spec);
    value.storage.traced = true;
    return value;
  });
}

export class Trace {
  readonly #steps: Step[] = [];
  readonly #tracked = new Map<Value, Tracked>();
  readonly #families = new Map<Storage, Family>();
  readonly #held: Storage[] = [];

  /** A probe skips the expansion of an op that ONNX has, such as an LSTM's, whose cost would grow with the sizes. */
  constructor(private readonly isProbe: boolean) {}

  readonly observer: Observer = (use, perform) => {
    const { op } = use;
    const quietly = (): readonly Value[] => withMode("observer", undefined, perform);
    if (op === countDrawOp) return quietly();
    if ("outputs" in use) return this.#write(use as Node, quietly);
    const results = op.view ? undefined : framed(() => decompose(use));
    if (results) return results.map((result) => clone(result));
    if (!RULES.has(op.name) && !op.view) return this.#expand(use);
    const isSkipped = this.isProbe && op.expand && use.inputs.some((input) => input?.storage.traced);
    const outputs = isSkipped ? standIns(use) : quietly();
    if (op.view) this.#view(use, outputs);
    else this.#compute(use, outputs);
    return outputs;
  };

  input(name: string, value: Value): void {
    this.#found(value, this.#step({ name: "input", attrs: name, inputs: [], outputs: [value] })[0], false);
  }

  /** What `value` holds now. */
  operandOf(value: Value): Operand {
    return this.#current(this.#track(value));
  }

  /** The inputs and the steps that `results` need, in order. */
  stepsFor(results: readonly Operand[]): Step[] {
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

  #step(step: Step): Operand[] {
    this.#steps.push(step);
    return step.outputs.map(({ shape }, index) => ({ step, index, shape }));
  }

  /** Starts to track the first value on a storage, or one that came from outside. */
  #found(value: Value, operand: Operand, isComputed: boolean): Tracked {
    if (!this.#families.has(value.storage)) this.#families.set(value.storage, { members: [], isComputed, writes: 0 });
    return this.#add(value, operand);
  }

  #add(value: Value, operand: Operand, link?: Link): Tracked {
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

  #current(tracked: Tracked): Operand {
    const { writes } = this.#familyOf(tracked.value);
    if (tracked.link && tracked.writes !== writes) {
      tracked.operand = tracked.link.derive(this.#current(tracked.link.parent));
      tracked.writes = writes;
    }
    return tracked.operand;
  }

  #expand({ op, inputs, attrs }: Use): readonly Value[] {
    if (!op.expand) fail("UNSUPPORTED", `exportOnnx: ${op.name} has no form in ONNX`);
    // Copies, since an expansion may return one of its inputs, and the caller may write to what it gets.
    return framed(() => [op.expand?.(inputs, attrs) ?? []].flat().map((result) => clone(result)));
  }

  #compute(use: Use, outputs: readonly Value[]): void {
    const { op, attrs, place } = use;
    const inputs = op === drawOp ? [] : use.inputs.map((input) => input && this.operandOf(input));
    const [first] = use.inputs as Value[];
    const isClone = op === copyOp && first.dtype === outputs[0].dtype && sameShape(first.shape, outputs[0].shape);
    const operands = isClone ? (inputs as Operand[]) : this.#step({ name: op.name, attrs, inputs, outputs, place });
    for (const [i, output] of outputs.entries()) this.#found(output, operands[i], true);
  }

  #view({ op, inputs, attrs, place }: Use, outputs: readonly Value[]): void {
    const parent = this.#track(inputs[0] as Value);
    const movesElements = op !== reshapeOp && !(op === bitcastOp && outputs[0].dtype === parent.value.dtype);
    if (movesElements && !RULES.has(op.name)) fail("UNSUPPORTED", `exportOnnx: ${op.name} has no form in ONNX`);
    const isConstant = !this.#familyOf(parent.value).isComputed && !parent.value.storage.traced;
    const values = isConstant ? outputs : undefined;
    const deriveAll = (from: Operand): Operand[] => {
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
  #write(node: Node, perform: () => readonly Value[]): readonly Value[] {
    const family = this.#families.get(node.outputs[0].storage);
    if (!family?.isComputed) {
      const advice = "an ONNX graph has no state, so clone() it first, or call eval() on a module that is training";
      fail(
        "TRACE",
        `exportOnnx: the function writes to an input, a parameter or another tensor from outside; ${advice}`,
      );
    }
    const { name } = node.op;
    if (!isNodeOf(node, copyOp)) return fail("UNSUPPORTED", `exportOnnx: ${name} has no form in ONNX`);
    const { inputs, attrs, outputs, place } = node;
    const [content] = this.#step({ name, attrs, inputs: [this.operandOf(inputs[0])], outputs, place });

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
    family.writes++;
    return perform();
  }
}
