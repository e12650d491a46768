// A model as a module. Its weights become further inputs of the graph, so nothing is folded into them, and each call
// applies the same ops that a network of layers would.

import { isPlainObject } from "../core/arguments.js";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { own } from "../core/frame.js";
import type { Value } from "../core/value.js";
import { Module } from "../nn/module.js";
import { ownedTensor, type Role } from "../nn/parameter.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import { checkFeeds } from "./feeds.js";
import { makeValueInfo } from "./format/build.js";
import type { GraphProto, NodeProto } from "./format/proto.js";
import { allNodes } from "./format/walk.js";
import type { LoadedModel } from "./model.js";
import { asTensor } from "./operators/sequence.js";
import { placeOf } from "./order.js";
import { finishNow } from "./pacing.js";
import { inputsOf, type ValueInfo, valueInfoOf } from "./signature.js";
import type { Weights } from "./weights.js";

/** Operators whose inputs after the first are settings, though they may be floats. */
const TAKES_SETTINGS = /^(Resize|Upsample|Clip|Pad|Dropout|OneHot|Pow|Range|NonMaxSuppression|RotaryEmbedding)$/;

/** Operators whose inputs after the first are weights, even where they have just one element. */
const TAKES_WEIGHTS = /^(Conv|ConvTranspose|Gemm|MatMul|PRelu|\w+Normalization)$/;

const QUANTIZED = /[Qq]uantize|QLinear|Integer|NBits|^QGemm|^QAttention/;

type Use = readonly [node: NodeProto, input: number];

/** Nothing, for a tensor that stays a constant. */
function roleOf(name: string, value: Value, uses: readonly Use[]): Role | undefined {
  const isReadBy = (opTypes: RegExp, first: number): boolean =>
    uses.some(([{ opType }, input]) => input >= first && opTypes.test(opType));
  if (!isFloat(value.dtype) || isReadBy(TAKES_SETTINGS, 1)) return undefined;
  if (isReadBy(/^BatchNormalization$/, 3)) return "buffer";
  return value.numel > 1 || isReadBy(TAKES_WEIGHTS, 1) || /(weight|bias)$/.test(name) ? "parameter" : undefined;
}

/** Moves the weights out of the initializers, and to the end of the inputs. The caller owns the tensors. */
function extractWeights(graph: GraphProto, weights: Weights, tensors: Map<string, Tensor>): void {
  const uses = new Map<string, Use[]>();
  for (const node of allNodes(graph.node)) {
    if (QUANTIZED.test(node.opType)) {
      fail("UNSUPPORTED", `loadOnnx: a quantized model cannot be trained; load its float form. See ${placeOf(node)}`);
    }
    for (const [i, name] of node.input.entries()) (uses.get(name) ?? uses.set(name, []).get(name))?.push([node, i]);
  }
  const extract = (name: string, value: Value): boolean => {
    const role = roleOf(name, value, uses.get(name) ?? []);
    if (role)
      tensors.set(
        name,
        ownedTensor("loadOnnx", role, role === "parameter", () => value),
      );
    return role !== undefined;
  };

  // PyTorch stores weights that happen to be equal once, and names the others by Identity nodes. Each trains apart.
  const stored = new Map(graph.initializer.map((tensor) => [tensor.name, tensor]));
  graph.node = graph.node.filter(({ opType, input, output }) => {
    const source = opType === "Identity" && stored.get(input[0]);
    return !source || !extract(output[0], weights.get(source));
  });
  graph.initializer = graph.initializer.filter((tensor) => {
    if (!extract(tensor.name, weights.get(tensor))) return true;
    weights.forget(tensor);
    return false;
  });
  graph.input = graph.input.filter(({ name }) => !tensors.has(name));
  for (const [name, { dtype }] of tensors) graph.input.push(makeValueInfo(name, dtype));
}

/** `compile` makes the program of `graph`, as that then is. */
export function trainableModule(graph: GraphProto, weights: Weights, compile: () => LoadedModel): OnnxModule {
  const inputs = inputsOf(graph).map((input) => valueInfoOf("input", input));
  for (const { name, type } of [...inputs, ...graph.output.map((output) => valueInfoOf("output", output))]) {
    if (type)
      fail("UNSUPPORTED", `loadOnnx: a trainable model takes and gives tensors, but ${describe(name)} is ${type}`);
  }
  const tensors = new Map<string, Tensor>();
  try {
    extractWeights(graph, weights, tensors);
    return new OnnxModule(compile(), tensors);
  } catch (error) {
    for (const tensor of tensors.values()) tensor.dispose();
    throw error;
  }
}

/**
 * An ONNX model as an `nn.Module`, from `loadOnnx(source, { trainable: true })`. Its state dict has the file's names.
 * It computes what the file does in either mode, so batch norm keeps its statistics.
 */
export class OnnxModule extends Module {
  #loaded: LoadedModel | undefined;
  readonly #signature: Pick<LoadedModel, "inputs" | "outputs" | "metadata">;
  readonly #fields: string[] = [];

  /** @internal */
  constructor(loaded: LoadedModel, tensors: ReadonlyMap<string, Tensor>) {
    super();
    const inputs = Object.freeze(loaded.inputs.filter(({ name }) => !tensors.has(name)));
    this.#loaded = loaded;
    this.#signature = { inputs, outputs: loaded.outputs, metadata: loaded.metadata };
    for (const [name, tensor] of tensors) {
      // A weight may be called "training", or "forward".
      let field = name;
      while (field in this) field += "_";
      Reflect.set(this, field, tensor);
      this.#fields.push(field);
    }
  }

  get inputs(): readonly ValueInfo[] {
    return this.#signature.inputs;
  }

  get outputs(): readonly ValueInfo[] {
    return this.#signature.outputs;
  }

  /** The file's `metadata_props`. */
  get metadata(): Readonly<Record<string, string>> {
    return this.#signature.metadata;
  }

  /** Takes the inputs in order, or a record of them by name. Returns the one output, or a record of several. */
  override forward<Result extends Tensor | Record<string, Tensor> = Tensor>(
    ...inputs: Tensor[] | [feeds: Readonly<Record<string, Tensor>>]
  ): Result {
    const loaded = this.#loaded ?? fail("DISPOSED", "forward: the model was disposed");
    const isByName = inputs.length === 1 && isPlainObject(inputs[0]);
    if (!isByName && inputs.length !== this.inputs.length) {
      const names = this.inputs.map(({ name }) => name).join(", ");
      fail("ARGUMENT", `forward: the model takes ${this.inputs.length} inputs (${names}), not ${inputs.length}`);
    }
    const feeds = isByName ? inputs[0] : Object.fromEntries(this.inputs.map(({ name }, i) => [name, inputs[i]]));
    const values = checkFeeds("forward", this.inputs, loaded.backend, feeds);
    for (const field of this.#fields) values.push(unwrap(Reflect.get(this, field) as Tensor, `forward: ${field}`));
    const results = call("forward", () =>
      finishNow("forward", loaded.interpret(values))
        .map((item) => item && own(item))
        .map((item) => asTensor("forward", item)),
    );
    if (results.length === 1) return results[0] as Result;
    return Object.fromEntries(this.outputs.map(({ name }, i) => [name, results[i]])) as Result;
  }

  /** Its constants are not parameters, so it can be neither moved nor cast. */
  override to(): never {
    return fail("UNSUPPORTED", "to: an ONNX model keeps its dtypes and its device; pass a device to loadOnnx");
  }

  /** @internal */
  protected override disposed(): void {
    this.#loaded?.release();
    this.#loaded = undefined;
  }

  protected override extraRepr(): string {
    return [this.inputs, this.outputs].map((values) => values.map(({ name }) => name).join(", ")).join(" -> ");
  }
}
