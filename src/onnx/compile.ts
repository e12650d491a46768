// From an ordered graph to a program: names become slots, attributes are parsed, and what depends only on constants is
// computed, all once.

import { releaseAll } from "../core/counted.js";
import { type DType, isHalf } from "../core/dtype.js";
import { describe, fail, LanewiseError, locate } from "../core/errors.js";
import { framed } from "../core/frame.js";
import { foldingConstants } from "../core/mode.js";
import { Value } from "../core/value.js";
import { cast } from "../ops/copy.js";
import { widened } from "../ops/reduce.js";
import { Attributes } from "./attributes.js";
import { fold, knownIfSmall } from "./fold.js";
import type { GraphProto, NodeProto, TensorProto, ValueInfoProto } from "./format/proto.js";
import { holdsStrings } from "./format/tensor-data.js";
import { capturesOf, namesReadBy, subgraphsOf } from "./format/walk.js";
import { type Item, type OnnxNode, type Operator, type Pausing, Strings, type Subgraph } from "./operator.js";
import { operatorFor, qualifiedName } from "./operators/index.js";
import { placeOf } from "./order.js";
import { finishNow, mustPause } from "./pacing.js";
import { ABSENT, type GraphProgram, type Instruction, runProgram } from "./program.js";
import { identityOf } from "./segment.js";
import { emptySpecOf, inputsOf, valueInfoOf } from "./signature.js";
import { evaluateOnCodes, storedStrings } from "./strings.js";
import { densified, type Weights } from "./weights.js";

/** What all the graphs of one model share. */
export interface Compilation {
  readonly weights: Weights;
  opsetOf(domain: string): number;
  /** Whether 16-bit floats are held as float32 everywhere between the model's inputs and its outputs. */
  readonly widensHalves: boolean;
  /** The constants that the programs use, with a count on each. */
  readonly held: Item[];
}

/** The program's inputs are those of the graph that have no initializer. */
export function compileGraph(compilation: Compilation, graph: GraphProto): Pausing<GraphProgram> {
  return new GraphCompiler(compilation, graph, undefined).compile([]);
}

type Action = Pick<Instruction, "evaluate" | "flow">;

class GraphCompiler {
  /** What is known at load, with a count on each, for as long as a node that is yet to be compiled reads it. */
  readonly #constants = new Map<string, Item>();
  readonly #initializers = new Map<string, TensorProto>();
  readonly #readsLeft = new Map<string, number>();
  readonly #slots = new Map<string, number>([["", ABSENT]]);
  readonly #initial: Item[] = [undefined];
  readonly #instructions: Instruction[] = [];

  constructor(
    private readonly compilation: Compilation,
    private readonly graph: GraphProto,
    private readonly outer: GraphCompiler | undefined,
  ) {}

  /** `captured` follow the declared inputs. */
  *compile(captured: readonly string[]): Pausing<GraphProgram> {
    const { graph } = this;
    try {
      for (const name of [...graph.node.flatMap(namesReadBy), ...graph.output.map(({ name }) => name)]) {
        this.#readsLeft.set(name, (this.#readsLeft.get(name) ?? 0) + 1);
      }
      yield* this.#defineInitializers();
      const capturedSlots = captured.map((name) => this.#newSlot(this.#constants.has(name) ? "" : name));
      const inputs = [...inputsOf(graph).map(({ name }) => this.#newSlot(name)), ...capturedSlots];
      for (const input of inputsOf(graph)) if (this.#widenedDType("input", input)) this.#convert(input.name, "float32");
      for (const node of graph.node) {
        if (mustPause()) yield;
        foldingConstants(() => this.#compileNode(node));
      }
      const outputs = graph.output.map((output) => this.#outputSlotOf(output));
      markDeadSlots(this.#instructions, outputs);
      return { initial: this.#initial, inputs, outputs, instructions: this.#instructions };
    } finally {
      releaseAll([...this.#constants.values()]);
    }
  }

  /** The dtype of one of the model's own inputs or outputs, if inside the model it is wider. */
  #widenedDType(role: "input" | "output", info: ValueInfoProto): DType | undefined {
    const dtype = this.compilation.widensHalves && !this.outer ? valueInfoOf(role, info).dtype : undefined;
    return dtype && isHalf(dtype) ? dtype : undefined;
  }

  /** From here on the name stands for the converted value. */
  #convert(name: string, dtype: DType): number {
    const inputs = [this.#slotOf(name)];
    const slot = this.#newSlot(name);
    this.#instructions.push({
      opType: "Cast",
      place: describe(name),
      identity: dtype,
      constantBytes: 0,
      inputs,
      captured: [],
      outputs: [slot],
      dead: [],
      evaluate: (items) => items.map((item) => (item instanceof Value ? cast(item, dtype) : item)),
    });
    return slot;
  }

  #outputSlotOf(output: ValueInfoProto): number {
    const dtype = this.#widenedDType("output", output);
    return dtype ? this.#convert(output.name, dtype) : this.#slotOf(output.name);
  }

  *#defineInitializers(): Pausing<void> {
    const { weights, widensHalves } = this.compilation;
    const held = (value: Value): Value => (widensHalves && isHalf(value.dtype) ? knownIfSmall(widened(value)) : value);
    const folded = (define: () => void): void => framed(() => foldingConstants(define));
    for (const tensor of this.graph.initializer) {
      if (mustPause()) yield;
      if (holdsStrings(tensor)) {
        this.#defineConstant(tensor.name, storedStrings(tensor));
        continue;
      }
      // In its place, so that no more than one weight is ever held in both widths.
      folded(() => weights.set(tensor, held(weights.get(tensor))));
      this.#defineConstant(tensor.name, weights.get(tensor).retain());
      this.#initializers.set(tensor.name, tensor);
    }
    for (const sparse of this.graph.sparseInitializer) {
      const load = (tensor: TensorProto): Value => weights.get(tensor);
      folded(() => this.#defineConstant(sparse.values?.name ?? "", held(densified(sparse, load)).retain()));
    }
  }

  /** Takes over one count of `item`. */
  #defineConstant(name: string, item: Item): void {
    this.#constants.get(name)?.release();
    this.#constants.set(name, item);
    if (item instanceof Value) item.storage.constant = true;
  }

  #constantOf(name: string): Item {
    if (this.#constants.has(name) || this.#slots.has(name)) return this.#constants.get(name);
    return this.outer ? this.outer.#constantOf(name) : undefined;
  }

  #newSlot(name: string, content?: Item): number {
    const slot = this.#initial.push(content) - 1;
    if (name !== "") this.#slots.set(name, slot);
    return slot;
  }

  #slotOf(name: string): number {
    return this.#slots.get(name) ?? this.#newSlot(name, this.#hold(this.#constantOf(name)));
  }

  #hold<Held extends Item>(item: Held): Held {
    if (item instanceof Value) item.storage.constant = true;
    this.compilation.held.push(item?.retain());
    return item;
  }

  #compileNode(node: NodeProto): void {
    const place = placeOf(node);
    const operator = operatorFor(node) ?? fail("UNSUPPORTED", `ONNX: ${node.opType} is not supported, in ${place}`);
    const inputs = [...node.input];
    const captured = [...new Set(subgraphsOf(node).flatMap(capturesOf))].filter((name) => !this.#constantOf(name));
    let action: Action;
    const builtIn: string[] = [];
    const constantBytes = inputs.reduce((total, name) => total + storageBytesOf(this.#constantOf(name)), 0);
    const view = this.#viewOf(node, inputs, captured, builtIn);
    try {
      checkInputs(node, operator);
      action = framed(() => actionOf(operator, view, inputs, this.compilation.widensHalves));
      view.attributes.checkAllRead();
    } catch (error) {
      throw locate(error, place);
    }

    const isConstant = !operator.random && inputs.every((name) => !name || this.#constantOf(name));
    if (!isConstant || !action.evaluate || !this.#fold(node, inputs, action.evaluate)) {
      const wanted = node.output.map((_, i) => view.hasOutput(i));
      const named = node.input.map(Boolean);
      this.#instructions.push({
        opType: node.opType,
        place,
        identity: `${qualifiedName(node)} ${named} ${wanted} ${view.attributes} ${builtIn}`,
        isRandom: operator.random,
        constantBytes,
        inputs: inputs.map((name) => this.#slotOf(name)),
        captured: captured.map((name) => this.#slotOf(name)),
        outputs: node.output.map((name) => this.#newSlot(name)),
        dead: [],
        ...action,
      });
    }
    for (const name of namesReadBy(node)) this.#countRead(name);
  }

  #fold(node: NodeProto, inputs: readonly string[], evaluate: (inputs: Item[]) => readonly Item[]): boolean {
    try {
      framed(() => {
        const constants = inputs.map((name) => this.#constantOf(name));
        for (const [i, item] of fold(evaluate, constants).entries()) {
          if (this.#readsLeft.has(node.output[i])) this.#defineConstant(node.output[i], item?.retain());
        }
      });
      return true;
    } catch (error) {
      // A branch may be wrong for these constants and never be taken.
      if (this.outer && error instanceof LanewiseError) return false;
      throw locate(error, placeOf(node));
    }
  }

  #countRead(name: string): void {
    const left = (this.#readsLeft.get(name) ?? 0) - 1;
    this.#readsLeft.set(name, left);
    if (left > 0) return;
    this.#constants.get(name)?.release();
    this.#constants.delete(name);
    // A subgraph may be compiled again, when a function got it as an attribute.
    const initializer = this.outer ? undefined : this.#initializers.get(name);
    if (initializer) this.compilation.weights.forget(initializer);
  }

  /** `take` blanks the name in `inputs`. `builtIn` gets the identity of each constant that the operator has seen. */
  #viewOf(node: NodeProto, inputs: string[], captured: readonly string[], builtIn: string[]): OnnxNode {
    const { weights, opsetOf } = this.compilation;
    const attributes = new Attributes(node.opType, node.attribute);
    const tensorAt = (index: number): Value | undefined => {
      const item = this.#constantOf(node.input[index] ?? "");
      return item instanceof Value ? item : undefined;
    };
    const seen = <Seen extends Value | undefined>(value: Seen): Seen => {
      builtIn.push(value ? identityOf(value) : "");
      return value;
    };
    return {
      opType: node.opType,
      opset: opsetOf(node.domain),
      attributes,
      backend: weights.backend,
      inputCount: node.input.length,
      outputCount: node.output.length,
      hasInput: (index) => Boolean(node.input[index]),
      inputName: (index) => node.input[index] ?? "",
      hasOutput: (index) => this.#readsLeft.has(node.output[index]),
      constant: (index) => seen(tensorAt(index)),
      take(index) {
        if (tensorAt(index)) inputs[index] = "";
        return seen(tensorAt(index));
      },
      inspect(index, check) {
        const value = tensorAt(index);
        if (value) check(value);
        return value !== undefined;
      },
      hold: (value) => this.#hold(value),
      load: (tensor) => seen(weights.get(tensor)),
      subgraph: (name) => this.#compileSubgraph(attributes.graph(name), captured),
    };
  }

  #compileSubgraph(graph: GraphProto, captured: readonly string[]): Subgraph {
    const program = finishNow("ONNX", new GraphCompiler(this.compilation, graph, this).compile(captured));
    const read = new Set([
      ...program.outputs,
      ...program.instructions.flatMap((each) => [...each.inputs, ...each.captured]),
    ]);
    return {
      inputCount: program.inputs.length - captured.length,
      reads: (input) => read.has(program.inputs[input]),
      emptyOutputs: graph.output.map(emptySpecOf),
      run: (inputs, { captured, planner }) => runProgram(program, [...inputs, ...captured], planner),
    };
  }
}

function checkInputs({ opType, input }: NodeProto, { inputs: [least, most] }: Operator): void {
  if (input.length < least || input.length > most) {
    const expected = least === most ? least : most === Infinity ? `at least ${least}` : `${least} to ${most}`;
    fail("FORMAT", `${opType}: takes ${expected} inputs, not ${input.length}`);
  }
  const blank = input.indexOf("");
  if (blank >= 0 && blank < least) fail("FORMAT", `${opType}: input ${blank} is not optional`);
}

function actionOf(operator: Operator, node: OnnxNode, inputs: readonly string[], widensHalves: boolean): Action {
  if (operator.kind === "flow") return { flow: operator.prepare(node) };
  if (operator.kind === "items") return { evaluate: operator.prepare(node) };

  const evaluate = operator.prepare(node);
  const { opType, backend } = node;
  const isVariadic = operator.inputs[1] === Infinity;
  const required = inputs.map((name) => isVariadic || name !== "");
  const wanted = Array.from({ length: node.outputCount }, (_, i) => node.hasOutput(i));
  const evaluateItems = (items: Item[]): readonly Item[] => {
    for (let i = 0; i < items.length; i++) {
      if (!required[i] || items[i] instanceof Value) continue;
      if (!(items[i] instanceof Strings)) fail("DTYPE", `${opType}: input ${i} must be a tensor`);
      if (!operator.readsStrings) return evaluateOnCodes(opType, backend, items, evaluateItems);
    }
    const result = evaluate(items as Value[]);
    const results = result instanceof Value ? [result] : result;
    for (let i = 0; i < wanted.length; i++) {
      if (wanted[i] && !results[i]) fail("UNSUPPORTED", `${opType}: has no output ${i} here`);
    }
    if (!widensHalves || !results.some(isHalfValue)) return results;
    return results.map((each) => (each instanceof Value ? widened(each) : each));
  };
  return { evaluate: evaluateItems };
}

function storageBytesOf(item: Item): number {
  return item instanceof Value ? item.storage.bytes : 0;
}

function isHalfValue(item: Item): boolean {
  return item instanceof Value && isHalf(item.dtype);
}

function markDeadSlots(instructions: readonly Instruction[], outputs: readonly number[]): void {
  const lastUse = new Map<number, Instruction>();
  for (const instruction of instructions) {
    for (const slot of [...instruction.inputs, ...instruction.captured]) {
      if (lastUse.has(slot)) lastUse.set(slot, instruction);
    }
    for (const slot of instruction.outputs) lastUse.set(slot, instruction);
  }
  for (const slot of outputs) lastUse.delete(slot);
  for (const [slot, instruction] of lastUse) instruction.dead.push(slot);
}
