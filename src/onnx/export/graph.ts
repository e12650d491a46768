// The ONNX graph as it is written: names, nodes, initializers, and the nodes that compute sizes.

import type { DType } from "../../core/dtype.js";
import { isFloat } from "../../core/dtype.js";
import { fail } from "../../core/errors.js";
import type { HostElements } from "../../core/host-array.js";
import { MAX_ELEMENTS, type Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { toBytes } from "../../ops/transfer.js";
import { type AttributeContent, makeNode, makeTensor } from "../format/build.js";
import type { NodeProto, TensorProto } from "../format/proto.js";
import { create } from "../format/schema.js";
import { DataType } from "../format/tensor-data.js";
import {
  fitLine,
  fitPower,
  fitQuotient,
  isFixed,
  type Size,
  sameSize,
  sameSizes,
  type Term,
  termsOf,
  type WholeFormula,
} from "./sizes.js";

/** A value in the graph. */
export interface Wire {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly Size[];
  /** Where it is the same constant, or the same view of one, in every trace. The label is the name that it would like. */
  readonly constant?: { readonly value: Value; readonly label: string };
  /** The matrix that it is the transpose of. */
  readonly transposed?: Wire;
}

/** A node's input: a value, its name, or nothing for one that is left out. */
export type NodeInput = Wire | string | undefined;

export type NodeAttributes = Readonly<Record<string, AttributeContent | undefined>>;

/** A dimension that varies, and where the graph can read it. */
interface Measure {
  readonly samples: readonly number[];
  readonly source: string;
  readonly dim: number;
}

export const MAX_ADVICE = "if that is so only at sizes that you do not need, give the axis a max";

/** How far a formula may be from a float that it stands for: a few roundings. */
export function toleranceFor(dtype: DType): number {
  return dtype === "float64" ? 1e-12 : 1e-6;
}

export class GraphWriter {
  readonly nodes: NodeProto[] = [];
  readonly #initializers = new Map<string, () => TensorProto>();
  readonly #names: Set<string>;
  readonly #counts = new Map<string, number>();
  /** What was written before, by its recipe, so that nothing is computed or stored twice. */
  readonly #written = new Map<string | Value, string[]>();
  readonly #measures = new Map<string, Measure>();

  /** `describeSamples` words a varying number for an error. */
  constructor(
    reserved: readonly string[],
    readonly describeSamples: (samples: readonly unknown[]) => string,
  ) {
    this.#names = new Set(reserved);
  }

  /** Only those in use are read from the device. */
  initializers(isUsed: (name: string) => boolean): TensorProto[] {
    return [...this.#initializers].flatMap(([name, make]) => (isUsed(name) ? make() : []));
  }

  node(opType: string, inputs: readonly NodeInput[], attributes?: NodeAttributes): string {
    return this.nodeWith(1, opType, inputs, attributes)[0];
  }

  /** A node with `count` outputs. */
  nodeWith(count: number, opType: string, inputs: readonly NodeInput[], attributes: NodeAttributes = {}): string[] {
    const names = inputs.map((input) => (typeof input === "object" ? input.name : (input ?? "")));
    while (names.at(-1) === "") names.pop();
    const unique = opType.startsWith("Random") ? this.nodes.length : undefined;
    return this.#once(JSON.stringify([opType, names, attributes, count, unique]), () => {
      const outputs = Array.from({ length: count }, () => this.#numbered(opType));
      this.nodes.push(makeNode(opType, names, outputs, attributes, { name: outputs[0] }));
      return outputs;
    });
  }

  /** An initializer with the elements of `value`. */
  store(value: Value, label?: string): string {
    return this.#once(value, () => {
      const name = label === undefined || this.#names.has(label) ? this.#numbered(label ?? "constant") : label;
      const fields = { name, dataType: DataType[value.dtype], dims: [...value.shape] };
      this.#names.add(name);
      this.#initializers.set(name, () => create("tensor", { ...fields, rawData: toBytes("exportOnnx", value) }));
      return [name];
    })[0];
  }

  /** A small initializer. */
  literal(dtype: DType, shape: Shape, elements: HostElements): string {
    const tensor = makeTensor("", dtype, shape, elements);
    return this.#once(`${dtype} ${shape} ${tensor.rawData}`, () => {
      const name = this.#numbered("constant");
      this.#initializers.set(name, () => ({ ...tensor, name }));
      return [name];
    })[0];
  }

  cast(source: NodeInput, from: DType, to: DType): string {
    if (from === to) return typeof source === "object" ? source.name : (source as string);
    return this.node("Cast", [source], { to: DataType[to] });
  }

  /** Lets later sizes be computed from the dimensions of `wire`. */
  measure({ name, shape }: Wire): void {
    shape.forEach((samples, dim) => {
      if (isFixed(samples) || this.#measures.has(`${samples}`)) return;
      this.#measures.set(`${samples}`, { samples, source: name, dim });
    });
  }

  /** A vector of numbers, by default the int64 that ONNX takes for shapes and axes. */
  vector(sizes: readonly Size[], dtype: DType = "int64"): string {
    if (sizes.every(isFixed)) return this.literal(dtype, [sizes.length], sizes);
    if (sizes.length === 1) return this.#formula(sizes[0] as number[], dtype);
    const parts = sizes.map((size) => this.vector([size], dtype));
    return this.node("Concat", parts, { axis: 0 });
  }

  scalar(size: Size, dtype: DType): string {
    return isFixed(size) ? this.literal(dtype, [], [size]) : this.node("Squeeze", [this.#formula(size, dtype)]);
  }

  /** 0, 1, 2 and so on, as int64. */
  count(length: Size): string {
    const bounds = [0, length, 1].map((size) => this.scalar(size, "int64"));
    return this.node("Range", bounds);
  }

  /** ONNX's own 0 (as the input) and -1 (the rest) save computing most sizes, and are right by construction. */
  reshape(x: Wire, shape: readonly Size[]): Wire {
    if (sameSizes(x.shape, shape)) return x;
    const wire = (name: string): Wire => ({ name, dtype: x.dtype, shape });
    if (shape.includes(0)) return wire(this.node("Reshape", [x, this.vector(shape)], { allowzero: 1 }));
    if (shape.length === 2 && x.shape.length > 2 && sameSize(shape[0], x.shape[0])) {
      return wire(this.node("Flatten", [x], { axis: 1 }));
    }
    const target = shape.map((size, dim) => (!isFixed(size) && sameSize(size, x.shape[dim]) ? 0 : size));
    const open = target.flatMap((size, dim) => (isFixed(size) ? [] : dim));
    const rest = open.find((dim) => !this.#measures.has(`${target[dim]}`)) ?? open[0];
    if (rest !== undefined) target[rest] = -1;
    return wire(this.node("Reshape", [x, this.vector(target)]));
  }

  /** ONNX has no assertion, so this is a reshape that fails past `max`. Runtimes quote its name, `label`, when it does. */
  atMost(x: Wire, dim: number, max: number, label: string): Wire {
    const limits = this.vector(x.shape.map((_, at) => (at === dim ? max : MAX_ELEMENTS)));
    const shape = this.node("Min", [this.node("Shape", [x]), limits]);
    const name = this.#numbered("Reshape");
    this.nodes.push(makeNode("Reshape", [x.name, shape], [name], { allowzero: 1 }, { name: `${name}: ${label}` }));
    return { ...x, name };
  }

  #once(recipe: string | Value, write: () => string[]): string[] {
    const names = this.#written.get(recipe) ?? write();
    this.#written.set(recipe, names);
    return names;
  }

  #numbered(stem: string): string {
    let count = this.#counts.get(stem) ?? 0;
    while (this.#names.has(`${stem}_${count}`)) count++;
    this.#counts.set(stem, count + 1);
    this.#names.add(`${stem}_${count}`);
    return `${stem}_${count}`;
  }

  /** A vector of one element that is `samples[i]` at the sizes of trace `i`. */
  #formula(samples: readonly number[], dtype: DType): string {
    return this.#once(`formula ${dtype} ${samples}`, () => {
      const measures = [...this.#measures.values()];
      const same = this.#measures.get(`${samples}`);
      if (same) return [this.cast(this.#dimension(same), "int64", dtype)];
      // A large float32 is rounded, so it can bear a formula out but cannot help to find it.
      const isRounded = (sample: number): boolean => dtype === "float32" && Math.abs(sample) >= 2 ** 24;
      const exact = samples.map((sample) => (isRounded(sample) ? Number.NaN : sample));
      const holds = (term: Term<Measure>, { scale, shift, divisor }: WholeFormula): boolean =>
        samples.every(
          (y, i) =>
            !isRounded(y) || Math.fround(Math.floor((scale * term.samples[i] + shift) / divisor)) === Math.fround(y),
        );
      for (const fit of [fitLine, fitQuotient]) {
        for (const term of termsOf(measures)) {
          const formula = fit(term.samples, exact);
          if (formula && holds(term, formula)) return [this.cast(this.#whole(term, formula), "int64", dtype)];
          if (fit === fitQuotient && term.measures.length > 1) break;
        }
      }
      for (const term of isFloat(dtype) ? termsOf(measures) : []) {
        const formula = fitPower(term.samples, samples, toleranceFor(dtype));
        if (!formula) continue;
        const working = dtype === "float64" ? dtype : "float32";
        let result = this.cast(this.#term(term), "int64", working);
        result = this.#adjust("Add", this.#adjust("Mul", result, formula.scale, working), formula.shift, working);
        result = this.#adjust("Mul", this.#adjust("Pow", result, formula.power, working), formula.sign, working);
        return [this.cast(result, working, dtype)];
      }
      const problem = "a number depends on the dynamic axes in a way that cannot be exported";
      return fail("TRACE", `exportOnnx: ${problem}: it is ${this.describeSamples(samples)}; ${MAX_ADVICE}`);
    })[0];
  }

  #dimension({ source, dim }: Measure): string {
    return this.node("Shape", [source], { start: dim, end: dim + 1 });
  }

  #term({ operator, measures }: Term<Measure>): string {
    return measures.map((measure) => this.#dimension(measure)).reduce((a, b) => this.node(operator, [a, b]));
  }

  #whole(term: Term<Measure>, { scale, shift, divisor }: WholeFormula): string {
    const scaled = this.#adjust("Mul", this.#term(term), scale, "int64");
    return this.#adjust("Div", this.#adjust("Add", scaled, shift, "int64"), divisor, "int64");
  }

  /** Leaves out a node that would change nothing. */
  #adjust(opType: "Add" | "Mul" | "Div" | "Pow", x: string, operand: number, dtype: DType): string {
    return operand === (opType === "Add" ? 0 : 1) ? x : this.node(opType, [x, this.literal(dtype, [], [operand])]);
  }
}
