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
import type { Storage } from "../core/storage.js";
import type { Spec, Value } from "../core/value.js";
import type { Boundary } from "./buffers.js";
import { tracedValue } from "./descriptors.js";

interface Facts {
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

/**
 * A node is hoisted only if its results take no more memory than its constants do, plus this. A weight counts 8 times,
 * so that codes of 4 bits are widened to floats once, and not at every run.
 */
const HOISTING_ALLOWANCE = 4096;
const WEIGHT_GROWTH = 8;

export class Graph {
  /** The nodes that read only weights and constants. They have left the graph, and their results are weights now. */
  readonly hoisted: Node[] = [];
  readonly #nodes: (Node | undefined)[] = [];
  readonly #facts = new Map<Storage, Facts>();
  readonly #inputs: ReadonlySet<Storage>;

  constructor(
    readonly backend: Backend,
    private readonly source: readonly Node[],
    { inputs, outputs }: Boundary,
    private readonly weights: Set<Storage>,
  ) {
    this.#inputs = new Set(inputs);
    for (const storage of [...inputs, ...outputs]) this.#factsOf(storage).isPrivate = false;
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

  /** Whether `value` is the same in every run. An input that is left out is. */
  isInvariant(value: Value | undefined): boolean {
    return value === undefined || value.storage.constant || this.weights.has(value.storage);
  }

  #factsOf(storage: Storage): Facts {
    let facts = this.#facts.get(storage);
    if (!facts) {
      facts = { reads: 0, writes: 0, lastWrite: -1, isPrivate: storage.traced && !this.weights.has(storage) };
      this.#facts.set(storage, facts);
    }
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
    if (inputs.every((input) => this.isInvariant(input)) && this.#hoist(node)) return;
    for (let i = 0; i < outputs.length; i++) this.#factsOf(outputs[i].storage).lastWrite = this.#nodes.length;
    this.#nodes.push(node);
  }

  #hoist(node: Node): boolean {
    let allowance = HOISTING_ALLOWANCE;
    for (const input of node.inputs) {
      if (input) allowance += input.storage.bytes * (this.weights.has(input.storage) ? WEIGHT_GROWTH : 1);
    }
    const canHold = (output: Value): boolean =>
      this.isDefinedByWrite(output) && this.#factsOf(output.storage).isPrivate && output.storage.bytes <= allowance;
    if (!node.outputs.every(canHold)) return false;
    for (const { storage } of node.outputs) {
      this.weights.add(storage);
      this.#factsOf(storage).isPrivate = false;
    }
    this.hoisted.push(node);
    return true;
  }
}
