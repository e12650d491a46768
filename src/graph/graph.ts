// The graph as a rewrite sees it: the nodes so far, and for each storage its last writer and how often it is read.
//
// Nodes keep their order. A rewrite replaces the newest node by one that does the work of earlier ones too, which then
// die if nothing else reads them. That moves their reads later, so it is allowed only if no write comes between:
// `writerOf` is the one place that checks this, and every pattern goes through it.
//
// A text model comes here at each new length, long before the engine has optimized this code. The loops that every node
// passes therefore count, since until then an iterator costs more than their bodies do.

import type { Backend } from "../core/backend.js";
import { sameLayout } from "../core/layout.js";
import type { Inputs, Node, Op } from "../core/op.js";
import { nextSerial } from "../core/serial.js";
import type { Storage } from "../core/storage.js";
import { isConstant, type Spec, type Value } from "../core/value.js";
import { tracedValue } from "./descriptors.js";
import type { Boundary } from "./liveness.js";

interface Facts {
  /** The serial of the graph that these are about. */
  readonly graph: number;
  /** Over the whole graph. */
  reads: number;
  writes: number;
  /** The position of the last write among the nodes so far, or -1. */
  lastWrite: number;
  /** Only this graph sees it. */
  isPrivate: boolean;
}

/** Gives a node that has the same effect as `node`, or undefined where it does not apply. */
export type Rewrite = (node: Node, graph: Graph) => Node | undefined;

/** A result of constants may take this much more memory than they do, and still be computed once and held. */
const FOLDING_ALLOWANCE = 4096;

export class Graph {
  readonly #nodes: (Node | undefined)[] = [];
  readonly #serial = nextSerial();
  readonly #inputs: ReadonlySet<Storage>;

  /** `folded` collects the constants that the graph makes, each with a count for the caller to release. */
  constructor(
    readonly backend: Backend,
    private readonly source: readonly Node[],
    boundary: Boundary,
    private readonly folded: Storage[],
  ) {
    this.#inputs = new Set(boundary.inputs);
    for (const storage of [...boundary.inputs, ...boundary.outputs]) this.#factsOf(storage).isPrivate = false;
    for (const node of source) this.#count(node);
  }

  /** Applies the rewrites to each node in turn, until none applies to it. */
  rewrite(rewrites: readonly Rewrite[]): Node[] {
    for (let node of this.source) {
      for (let i = 0; i < rewrites.length; i++) {
        const replacement = rewrites[i](node, this);
        if (!replacement) continue;
        this.#count(replacement);
        this.#discount(node);
        node = replacement;
        i = -1;
      }
      this.#append(node);
    }
    return this.#nodes.filter((node) => node !== undefined);
  }

  /** Adds a node before the one that is being rewritten. The replacement must use its result. */
  emit<In extends Inputs, Attrs>(op: Op<In, Attrs>, inputs: In, attrs: Attrs, place?: string): Value {
    const output = tracedValue(this.backend, op.infer(inputs, attrs) as Spec);
    const node = { op, inputs, attrs, outputs: [output], place };
    this.#count(node);
    this.#append(node);
    return output;
  }

  /** The one node that writes the storage of `value`, if running it now would give the same again. */
  writerOf(value: Value): Node | undefined {
    const { lastWrite } = this.#factsOf(value.storage);
    const node = lastWrite < 0 || !this.isDefinedByWrite(value) ? undefined : this.#nodes[lastWrite];
    if (node?.outputs.length !== 1 || node.outputs[0].dtype !== value.dtype) return undefined;
    for (let i = 0; i < node.inputs.length; i++) {
      const input = node.inputs[i];
      if (input && this.#factsOf(input.storage).lastWrite >= lastWrite) return undefined;
    }
    return node;
  }

  /** As `writerOf`, but `value` must be exactly that node's result, and no other view of it. */
  producerOf(value: Value): Node | undefined {
    const node = this.writerOf(value);
    return node && sameLayout(node.outputs[0], value) ? node : undefined;
  }

  /** Whether the storage of `value` would be dead without these `reads` of it. */
  hasNoOtherReader(value: Value, reads = 1): boolean {
    const facts = this.#factsOf(value.storage);
    return facts.isPrivate && facts.reads === reads;
  }

  /** Whether the storage of `value` is written once, and holds nothing that was there before. */
  isDefinedByWrite({ storage }: Value): boolean {
    return storage.traced && this.#factsOf(storage).writes === 1 && !this.#inputs.has(storage);
  }

  #factsOf(storage: Storage): Facts {
    const known = storage.facts as Facts | undefined;
    if (known?.graph === this.#serial) return known;
    const facts = { graph: this.#serial, reads: 0, writes: 0, lastWrite: -1, isPrivate: storage.traced };
    storage.facts = facts;
    return facts;
  }

  #count({ inputs, outputs }: Node): void {
    for (let i = 0; i < inputs.length; i++) {
      const input = inputs[i];
      if (input) this.#factsOf(input.storage).reads++;
    }
    for (let i = 0; i < outputs.length; i++) this.#factsOf(outputs[i].storage).writes++;
  }

  /** Takes a node out of the counts, and with it each earlier one that only it read. */
  #discount(node: Node): void {
    const dead = [node];
    for (const { inputs, outputs } of dead) {
      for (const output of outputs) this.#factsOf(output.storage).writes--;
      for (const input of inputs) {
        if (!input) continue;
        const facts = this.#factsOf(input.storage);
        if (--facts.reads > 0 || !facts.isPrivate || facts.writes !== 1) continue;
        const writer = this.#nodes[facts.lastWrite];
        if (writer?.outputs.length !== 1) continue;
        this.#nodes[facts.lastWrite] = undefined;
        dead.push(writer);
      }
    }
  }

  #append(node: Node): void {
    const { inputs, outputs } = node;
    if (inputs.every(isConstant) && this.#fold(node)) return;
    for (let i = 0; i < outputs.length; i++) this.#factsOf(outputs[i].storage).lastWrite = this.#nodes.length;
    this.#nodes.push(node);
  }

  /** Runs a node of constants now. */
  #fold(node: Node): boolean {
    const allowance = node.inputs.reduce((total, input) => total + (input?.storage.bytes ?? 0), FOLDING_ALLOWANCE);
    const canHold = (output: Value): boolean =>
      this.isDefinedByWrite(output) && this.#factsOf(output.storage).isPrivate && output.storage.bytes <= allowance;
    if (!node.outputs.every(canHold)) return false;
    for (const { storage } of node.outputs) {
      storage.traced = false;
      storage.constant = true;
      this.#factsOf(storage).isPrivate = false;
      this.folded.push(storage.retain());
    }
    this.backend.run(node);
    return true;
  }
}
