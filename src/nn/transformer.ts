import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { range } from "../core/shape.js";
import { relu } from "../tensor/function-forms.js";
import { scope } from "../tensor/handle.js";
import type { Tensor } from "../tensor.js";
import { gelu } from "./activation.js";
import type { Optional } from "./arguments.js";
import { MultiheadAttention } from "./attention.js";
import { type Layer, ModuleList } from "./containers.js";
import { Dropout } from "./dropout.js";
import { Linear } from "./linear.js";
import { Module } from "./module.js";
import { LayerNorm } from "./norm.js";
import { PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

interface TransformerOptions extends Placement {
  /** By default 2048. */
  dimFeedforward?: number;
  /** By default 0.1. */
  dropout?: number;
  /** By default "relu". */
  activation?: "relu" | "gelu" | ((input: Tensor) => Tensor);
  layerNormEps?: number;
  /** Takes and gives [N, S, E] instead of [S, N, E]. */
  batchFirst?: boolean;
  /** Normalizes before each block, instead of after. */
  normFirst?: boolean;
  bias?: boolean;
}

/** The masks of {@link MultiheadAttention}, under the names that an encoder gives them. */
interface EncoderMasks {
  srcMask?: Optional;
  srcKeyPaddingMask?: Optional;
  isCausal?: boolean;
}

/** The masks of {@link MultiheadAttention}, for the target's attention to itself and then to the memory. */
interface DecoderMasks {
  tgtMask?: Optional;
  tgtKeyPaddingMask?: Optional;
  tgtIsCausal?: boolean;
  memoryMask?: Optional;
  memoryKeyPaddingMask?: Optional;
  memoryIsCausal?: boolean;
}

type Block = (input: Tensor) => Tensor;

const OPTIONS = ["dimFeedforward", "dropout", "activation", "layerNormEps", "batchFirst", "normFirst", "bias"] as const;

/** Checks the options that both kinds of layer have, and makes their parts. */
function partsFor(who: string, dModel: number, nhead: number, options: TransformerOptions | undefined) {
  const given = { ...checkOptions(who, options, [...OPTIONS, ...PLACEMENT]) };
  const { dimFeedforward = 2048, dropout = 0.1, activation = "relu", layerNormEps: eps = 1e-5, ...rest } = given;
  const { batchFirst, normFirst = false, ...shared } = rest;
  checkInteger(who, "dimFeedforward", dimFeedforward, 1);
  checkNumber(who, "layerNormEps", eps, 0);
  const activate: Block =
    typeof activation === "function"
      ? activation
      : { relu, gelu }[checkChoice(who, "activation", activation, ["relu", "gelu"] as const)];
  return {
    given,
    activate,
    normFirst: checkFlag(who, "normFirst", normFirst),
    attention: () => new MultiheadAttention(dModel, nhead, { dropout, batchFirst, ...shared }),
    widening: () => new Linear(dModel, dimFeedforward, shared),
    narrowing: () => new Linear(dimFeedforward, dModel, shared),
    norm: () => new LayerNorm(dModel, { eps, ...shared }),
    dropout: () => new Dropout(dropout),
  };
}

/** How to make another layer like a given one. A subclass has no entry, since its constructor may take anything. */
const makers = /* @__PURE__ */ new WeakMap<Module, () => Module>();

type AnyLayer = TransformerEncoderLayer | TransformerDecoderLayer;

function feedForward({ linear1, dropout, linear2 }: AnyLayer, activate: Block): Block {
  return (x) => linear2.forward(dropout.forward(activate(linear1.forward(x))));
}

/** Runs the blocks in turn, each with its dropout, a residual connection and its norm. */
function residuals(input: Tensor, normFirst: boolean, blocks: readonly [Block, Dropout, LayerNorm][]): Tensor {
  return scope(() =>
    blocks.reduce((x, [block, dropout, norm]) => {
      const sum = dropout.forward(block(normFirst ? norm.forward(x) : x)).add(x);
      return normFirst ? sum : norm.forward(sum);
    }, input),
  );
}

/** Self-attention and then a feed-forward network, each with a residual connection and a layer norm. */
export class TransformerEncoderLayer extends Module {
  selfAttn: MultiheadAttention;
  linear1: Linear;
  dropout: Dropout;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  dropout1: Dropout;
  dropout2: Dropout;
  readonly normFirst: boolean;
  readonly #activation: Block;

  constructor(dModel: number, nhead: number, options?: TransformerOptions) {
    super();
    const parts = partsFor("TransformerEncoderLayer", dModel, nhead, options);
    this.normFirst = parts.normFirst;
    this.#activation = parts.activate;
    this.selfAttn = parts.attention();
    this.linear1 = parts.widening();
    this.linear2 = parts.narrowing();
    [this.norm1, this.norm2] = range(2).map(parts.norm);
    [this.dropout, this.dropout1, this.dropout2] = range(3).map(parts.dropout);
    if (new.target === TransformerEncoderLayer) makers.set(this, () => new new.target(dModel, nhead, parts.given));
    this.built();
  }

  /** For [S, N, dModel] or [S, dModel]. */
  override forward(src: Tensor, options?: EncoderMasks): Tensor {
    const known = ["srcMask", "srcKeyPaddingMask", "isCausal"] as const;
    const { srcMask, srcKeyPaddingMask, isCausal } = checkOptions("TransformerEncoderLayer", options, known);
    const settings = { attnMask: srcMask, keyPaddingMask: srcKeyPaddingMask, isCausal, needWeights: false };
    return residuals(src, this.normFirst, [
      [(x) => this.selfAttn.forward(x, x, x, settings)[0], this.dropout1, this.norm1],
      [feedForward(this, this.#activation), this.dropout2, this.norm2],
    ]);
  }
}

const DECODER_MASKS = [
  "tgtMask",
  "tgtKeyPaddingMask",
  "tgtIsCausal",
  "memoryMask",
  "memoryKeyPaddingMask",
  "memoryIsCausal",
] as const;

/** As {@link TransformerEncoderLayer}, with attention to an encoder's output between the two blocks. */
export class TransformerDecoderLayer extends Module {
  selfAttn: MultiheadAttention;
  multiheadAttn: MultiheadAttention;
  linear1: Linear;
  dropout: Dropout;
  linear2: Linear;
  norm1: LayerNorm;
  norm2: LayerNorm;
  norm3: LayerNorm;
  dropout1: Dropout;
  dropout2: Dropout;
  dropout3: Dropout;
  readonly normFirst: boolean;
  readonly #activation: Block;

  constructor(dModel: number, nhead: number, options?: TransformerOptions) {
    super();
    const parts = partsFor("TransformerDecoderLayer", dModel, nhead, options);
    this.normFirst = parts.normFirst;
    this.#activation = parts.activate;
    [this.selfAttn, this.multiheadAttn] = range(2).map(parts.attention);
    this.linear1 = parts.widening();
    this.linear2 = parts.narrowing();
    [this.norm1, this.norm2, this.norm3] = range(3).map(parts.norm);
    [this.dropout, this.dropout1, this.dropout2, this.dropout3] = range(4).map(parts.dropout);
    if (new.target === TransformerDecoderLayer) makers.set(this, () => new new.target(dModel, nhead, parts.given));
    this.built();
  }

  /** For a target [T, N, dModel] and a memory [S, N, dModel]. N may be left out. */
  override forward(tgt: Tensor, memory: Tensor, options?: DecoderMasks): Tensor {
    const masks = checkOptions("TransformerDecoderLayer", options, DECODER_MASKS);
    const [own, cross] = (["tgt", "memory"] as const).map((side) => ({
      attnMask: masks[`${side}Mask`],
      keyPaddingMask: masks[`${side}KeyPaddingMask`],
      isCausal: masks[`${side}IsCausal`],
      needWeights: false,
    }));
    return residuals(tgt, this.normFirst, [
      [(x) => this.selfAttn.forward(x, x, x, own)[0], this.dropout1, this.norm1],
      [(x) => this.multiheadAttn.forward(x, memory, memory, cross)[0], this.dropout2, this.norm2],
      [feedForward(this, this.#activation), this.dropout3, this.norm3],
    ]);
  }
}

/** A layer with the weights, dtype, device and mode of `layer`. */
function copyOf(who: string, layer: Module): Module {
  const copy = makers.get(layer)?.();
  if (!copy || String(copy) !== String(layer)) {
    copy?.dispose();
    const advice = "pass a function that makes each layer instead";
    fail("ARGUMENT", `${who}: only an unaltered built-in layer can be copied, not ${describe(layer)}; ${advice}`);
  }
  scope(() => void copy.loadStateDict(layer.stateDict({ copy: true }), { assign: true }));
  const originals = layer.parameters();
  for (const [i, parameter] of copy.parameters().entries()) parameter.requiresGrad = originals[i].requiresGrad;
  return copy.train(layer.training);
}

function stackOf<Item extends Module>(who: string, layer: Item | (() => Item), numLayers: number): ModuleList<Item> {
  const next = (): Item => (typeof layer === "function" ? layer() : (copyOf(who, layer) as Item));
  return new ModuleList(range(checkInteger(who, "numLayers", numLayers, 1)).map(next));
}

function finalNorm(who: string, options: { norm?: Layer | null } | undefined): Layer | null {
  const { norm = null } = checkOptions(who, options, ["norm"]);
  if (norm === null || norm instanceof Module) return norm;
  return fail("ARGUMENT", `${who}: norm must be a module, not ${describe(norm)}`);
}

/** A stack of encoder layers, and then `norm` if there is one. */
export class TransformerEncoder extends Module {
  layers: ModuleList<TransformerEncoderLayer>;
  norm: Layer | null;

  /** A layer is copied, weights and all, and stays yours. A function is called once for each layer. */
  constructor(
    encoderLayer: TransformerEncoderLayer | (() => TransformerEncoderLayer),
    readonly numLayers: number,
    options?: { norm?: Layer | null },
  ) {
    super();
    this.norm = finalNorm("TransformerEncoder", options);
    this.layers = stackOf("TransformerEncoder", encoderLayer, numLayers);
    this.built();
  }

  /** For [S, N, dModel] or [S, dModel]. `mask` is each layer's `srcMask`. */
  override forward(src: Tensor, options?: Omit<EncoderMasks, "srcMask"> & { mask?: Optional }): Tensor {
    const { mask, ...masks } = checkOptions("TransformerEncoder", options, ["mask", "srcKeyPaddingMask", "isCausal"]);
    return scope(() => {
      const output = [...this.layers].reduce((x, layer) => layer.forward(x, { srcMask: mask, ...masks }), src);
      return this.norm?.forward(output) ?? output;
    });
  }
}

/** A stack of decoder layers, and then `norm` if there is one. */
export class TransformerDecoder extends Module {
  layers: ModuleList<TransformerDecoderLayer>;
  norm: Layer | null;

  /** A layer is copied, weights and all, and stays yours. A function is called once for each layer. */
  constructor(
    decoderLayer: TransformerDecoderLayer | (() => TransformerDecoderLayer),
    readonly numLayers: number,
    options?: { norm?: Layer | null },
  ) {
    super();
    this.norm = finalNorm("TransformerDecoder", options);
    this.layers = stackOf("TransformerDecoder", decoderLayer, numLayers);
    this.built();
  }

  /** For a target [T, N, dModel] and a memory [S, N, dModel]. N may be left out. */
  override forward(tgt: Tensor, memory: Tensor, options?: DecoderMasks): Tensor {
    const masks = checkOptions("TransformerDecoder", options, DECODER_MASKS);
    return scope(() => {
      const output = [...this.layers].reduce((x, layer) => layer.forward(x, memory, masks), tgt);
      return this.norm?.forward(output) ?? output;
    });
  }
}
