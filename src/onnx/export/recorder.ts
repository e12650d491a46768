// Records a function in the ops that ONNX has, at any size, for no arithmetic and no memory.

import { apply, applyAll } from "../../core/apply.js";
import { fail } from "../../core/errors.js";
import { framed } from "../../core/frame.js";
import { type Lowering, untraced, withoutGradients } from "../../core/mode.js";
import type { Node, Use } from "../../core/op.js";
import type { Storage } from "../../core/storage.js";
import type { Value } from "../../core/value.js";
import { Recorder } from "../../graph/recorder.js";
import { clone, copyInto, copyOp } from "../../ops/copy.js";
import { countDrawOp, drawOp } from "../../ops/generator.js";
import { decompose } from "./decompose.js";
import { OP_WORK } from "./probes.js";
import { RULES } from "./rules/index.js";

function storagesOf(values: readonly (Value | undefined)[]): Storage[] {
  return values.flatMap((value) => value?.storage ?? []);
}

function refuse({ op }: Use): never {
  return fail("UNSUPPORTED", `exportOnnx: ${op.name} has no form in ONNX`);
}

/** What depends on the inputs never runs. The rest runs only if the host reads it, or keeps it after the trace. */
export class ExportRecorder extends Recorder implements Lowering {
  readonly lowering: Lowering = this;
  /** What it has cost the host, in elements. */
  work = 0;
  /** The inputs, random numbers, and what was written from them. */
  readonly #varying = new Set<Storage>();
  /** What the function's own ops made. Nothing else may be written to. */
  readonly #made = new Set<Storage>();
  #pending: Node[] = [];
  #isInsideNode = false;

  /** Stands for an input of the exported model. */
  input(...like: Parameters<Recorder["placeholder"]>): Value {
    const input = this.placeholder(...like);
    this.#varying.add(input.storage);
    return input;
  }

  lower(use: Use): readonly Value[] | undefined {
    if (this.#isInsideNode || use.op.view) return undefined;
    const { op, inputs, attrs } = use;
    const expand = (): readonly Value[] => [op.expand?.(inputs, attrs) ?? refuse(use)].flat();
    // Copies, since an expansion may return one of its inputs, and the caller may write to what it gets.
    return framed(() =>
      (decompose(use) ?? (RULES.has(op.name) ? undefined : expand()))?.map((result) => clone(result)),
    );
  }

  recordView(node: Node): void {
    for (const storage of storagesOf(node.inputs)) this.use(storage);
    this.nodes.push(node);
  }

  recordAsOne(use: Use, evaluate: () => readonly Value[]): readonly Value[] {
    const [count, wasInside] = [this.nodes.length, this.#isInsideNode];
    this.#isInsideNode = true;
    try {
      const outputs = evaluate().map((result) => result && clone(result));
      this.nodes.length = count;
      this.nodes.push({ ...use, outputs });
      return outputs;
    } finally {
      this.#isInsideNode = wasInside;
    }
  }

  recordWrite(node: Node): void {
    const { op, inputs, attrs, outputs } = node;
    if (op === countDrawOp) return;
    if (!this.#made.has(outputs[0].storage) && !this.#isInsideNode) {
      const advice = "an ONNX graph has no state, so clone() it first, or call eval() on a module that is training";
      const target = "an input, a parameter or another tensor from outside";
      fail("TRACE", `exportOnnx: the function writes to ${target}; ${advice}`);
    }
    if (op === copyOp || this.#isInsideNode) this.record(node);
    else if (RULES.has(op.name)) framed(() => copyInto(outputs[0], apply(op, inputs, attrs)));
    else refuse(node);
  }

  override record(node: Node): void {
    super.record(node);
    this.work += OP_WORK;
    const varies =
      node.op === drawOp || storagesOf([...node.inputs, ...node.outputs]).some((x) => this.#varying.has(x));
    for (const { storage } of node.outputs) {
      this.#made.add(storage);
      if (varies) this.#varying.add(storage);
    }
    if (!varies) this.#pending.push(node);
  }

  reveal(who: string, { storage }: Value): void {
    if (this.#varying.has(storage)) {
      fail("TRACE", `exportOnnx: ${who} reads elements that depend on the inputs, which a trace cannot follow`);
    }
    this.#compute(this.#pending.splice(0));
  }

  /** Computes what is still held, such as a mask that a module made and cached. */
  override close(): void {
    const isHeld = (storage: Storage): boolean => storage.refs > Number(this.real.has(storage));
    const needed = new Set([...this.#made].filter((storage) => isHeld(storage) && !this.#varying.has(storage)));
    const wanted = this.#pending
      .splice(0)
      .reverse()
      .filter(({ inputs, outputs }) => {
        if (!outputs.some(({ storage }) => needed.has(storage))) return false;
        for (const storage of storagesOf(inputs)) needed.add(storage);
        return true;
      });
    try {
      this.#compute(wanted.reverse());
    } finally {
      // A later write may have made one of them depend on the inputs.
      for (const storage of this.#varying) this.markTraced(storage);
      super.close();
    }
  }

  #compute(nodes: readonly Node[]): void {
    for (const node of nodes) {
      const { op, inputs, attrs, outputs } = node;
      for (const { storage } of outputs) this.markReal(storage);
      const { backend } = outputs[0];
      const expandInto = (): void => {
        for (const [i, result] of applyAll(op, inputs, attrs).entries()) copyInto(outputs[i], result);
      };
      if (backend.supports(op, inputs, attrs)) backend.run(node);
      else framed(() => untraced(() => withoutGradients(expandInto)));
      this.work += outputs[0].numel;
    }
  }
}
