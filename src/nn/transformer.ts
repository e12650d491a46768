import { checkChoice, checkInteger, checkNumber, checkOptions } from "../core/arguments.js";
import { relu } from "../tensor/function-forms.js";
import { scope } from "../tensor/handle.js";
import type { Tensor } from "../tensor.js";
import { gelu } from "./activation.js";
import type { Optional } from "./arguments.js";
import { MultiheadAttention } from "./attention.js";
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
  /** Normalizes before each of the two blocks, instead of after. */
  normFirst?: boolean;
  bias?: boolean;
}

/** The masks of {@link MultiheadAttention}, under the names that an encoder gives them. */
interface EncoderMasks {
  srcMask?: Optional;
  srcKeyPaddingMask?: Optional;
  isCausal?: boolean;
}

const WHO = "TransformerEncoderLayer";
const OPTIONS = ["dimFeedforward", "dropout", "activation", "layerNormEps", "batchFirst", "normFirst", "bias"] as const;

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
  readonly #activation: (input: Tensor) => Tensor;

  constructor(dModel: number, nhead: number, options?: TransformerOptions) {
    super();
    const given = checkOptions(WHO, options, [...OPTIONS, ...PLACEMENT]);
    const { dimFeedforward = 2048, dropout = 0.1, activation = "relu", layerNormEps: eps = 1e-5, ...rest } = given;
    const { batchFirst, normFirst = false, ...shared } = rest;
    checkInteger(WHO, "dimFeedforward", dimFeedforward, 1);
    checkNumber(WHO, "layerNormEps", eps, 0);
    this.normFirst = checkFlag(WHO, "normFirst", normFirst);
    this.#activation =
      typeof activation === "function"
        ? activation
        : { relu, gelu }[checkChoice(WHO, "activation", activation, ["relu", "gelu"] as const)];
    this.selfAttn = new MultiheadAttention(dModel, nhead, { dropout, batchFirst, ...shared });
    this.linear1 = new Linear(dModel, dimFeedforward, shared);
    this.linear2 = new Linear(dimFeedforward, dModel, shared);
    this.norm1 = new LayerNorm(dModel, { eps, ...shared });
    this.norm2 = new LayerNorm(dModel, { eps, ...shared });
    this.dropout = new Dropout(dropout);
    this.dropout1 = new Dropout(dropout);
    this.dropout2 = new Dropout(dropout);
    this.built();
  }

  /** For [S, N, dModel] or [S, dModel]. */
  override forward(src: Tensor, options?: EncoderMasks): Tensor {
    const { srcMask, srcKeyPaddingMask, isCausal } = checkOptions(WHO, options, [
      "srcMask",
      "srcKeyPaddingMask",
      "isCausal",
    ]);
    const settings = { attnMask: srcMask, keyPaddingMask: srcKeyPaddingMask, isCausal, needWeights: false };
    const attend = (x: Tensor): Tensor => this.dropout1.forward(this.selfAttn.forward(x, x, x, settings)[0]);
    const feedForward = (x: Tensor): Tensor =>
      this.dropout2.forward(this.linear2.forward(this.dropout.forward(this.#activation(this.linear1.forward(x)))));
    const residual = (x: Tensor, block: (input: Tensor) => Tensor, norm: LayerNorm): Tensor =>
      this.normFirst ? block(norm.forward(x)).add(x) : norm.forward(block(x).add(x));
    return scope(() => residual(residual(src, attend, this.norm1), feedForward, this.norm2));
  }
}
