import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import type { Shape } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { assign } from "../ops/assign.js";
import { eq, where } from "../ops/compare.js";
import { type BagMode, embeddingBag as bagsOf } from "../ops/embedding-bag.js";
import { asIndices, embedding as rowsOf } from "../ops/indexing.js";
import { linear as product } from "../ops/matmul.js";
import { randn } from "../ops/random.js";
import { detach, select, unsqueeze } from "../ops/view.js";
import { call, type Tensor, unwrap } from "../tensor.js";
import type { Optional } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

/** `input @ weight.T + bias`, for an input of [..., in] and a weight of [out, in]. */
export function linear(input: Tensor, weight: Tensor, bias?: Optional): Tensor {
  return call("linear", product, input, weight, bias ?? undefined);
}

/** A fully connected layer, from [..., inFeatures] to [..., outFeatures]. */
export class Linear extends Module {
  weight: Tensor;
  bias: Tensor | null;

  constructor(
    readonly inFeatures: number,
    readonly outFeatures: number,
    options?: Placement & { bias?: boolean },
  ) {
    super();
    const who = "Linear";
    const { bias = true, ...placement } = checkOptions(who, options, ["bias", ...PLACEMENT]);
    checkInteger(who, "inFeatures", inFeatures, 0);
    checkInteger(who, "outFeatures", outFeatures, 0);
    checkFlag(who, "bias", bias);
    const make = new Maker(who, placement);
    this.weight = make.uniform([outFeatures, inFeatures], inFeatures);
    this.bias = bias ? make.uniform([outFeatures], inFeatures) : null;
    this.built(inFeatures, outFeatures, options);
  }

  override forward(input: Tensor): Tensor {
    return linear(input, this.weight, this.bias);
  }
}

interface EmbeddingOptions {
  /** This row gets no gradient. A layer starts it at zero. */
  paddingIdx?: number;
}

function paddingRow(who: string, paddingIdx: number | undefined, rows: number): number | undefined {
  if (paddingIdx === undefined) return undefined;
  if (checkInteger(who, "paddingIdx", paddingIdx) < -rows || paddingIdx >= rows) {
    fail("INDEX", `${who}: paddingIdx ${paddingIdx} is out of range for ${rows} rows`);
  }
  return paddingIdx < 0 ? paddingIdx + rows : paddingIdx;
}

function tableOf(make: Maker, shape: Shape, padding: number | undefined): Tensor {
  return make.parameter(shape, (backend, dtype) => {
    const table = randn(backend, dtype, shape);
    if (padding !== undefined) assign(select(table, 0, padding), 0);
    return table;
  });
}

/** The rows of `weight` that the integers in `input` name. */
export function embedding(input: Tensor, weight: Tensor, options?: EmbeddingOptions): Tensor {
  const who = "embedding";
  const { paddingIdx } = checkOptions(who, options, ["paddingIdx"]);
  const lookUp = (ids: Value, table: Value): Value => {
    const rows = rowsOf(ids, table);
    const padding = paddingRow(who, paddingIdx, table.shape[0]);
    if (padding === undefined || !rows.history) return rows;
    return where(unsqueeze(eq(asIndices(who, ids), padding), -1), detach(rows), rows);
  };
  return call(who, lookUp, input, weight);
}

/** A table of vectors, from integers [...] to [..., embeddingDim]. */
export class Embedding extends Module {
  weight: Tensor;
  readonly paddingIdx: number | undefined;

  constructor(
    readonly numEmbeddings: number,
    readonly embeddingDim: number,
    options?: Placement & EmbeddingOptions,
  ) {
    super();
    const who = "Embedding";
    const { paddingIdx, ...placement } = checkOptions(who, options, ["paddingIdx", ...PLACEMENT]);
    checkInteger(who, "numEmbeddings", numEmbeddings, 0);
    checkInteger(who, "embeddingDim", embeddingDim, 0);
    this.paddingIdx = paddingRow(who, paddingIdx, numEmbeddings);
    this.weight = tableOf(new Maker(who, placement), [numEmbeddings, embeddingDim], this.paddingIdx);
    this.built(numEmbeddings, embeddingDim, options);
  }

  override forward(input: Tensor): Tensor {
    return embedding(input, this.weight, { paddingIdx: this.paddingIdx });
  }
}

interface BagOptions {
  /** How a bag's rows are combined, by default "mean". An empty bag gives zeros. */
  mode?: BagMode;
  /** This row is left out of every bag. A layer starts it at zero. */
  paddingIdx?: number;
  /** Whether the last offset is the end of the last bag, and not the start of another. */
  includeLastOffset?: boolean;
}

interface BagWeights {
  /** With mode "sum", a factor for each id. */
  perSampleWeights?: Optional;
}

const BAG_OPTIONS = ["mode", "paddingIdx", "includeLastOffset"] as const;

function checkedBagging(
  who: string,
  { mode = "mean", paddingIdx, includeLastOffset = false }: BagOptions,
  rows: number,
) {
  return {
    mode: checkChoice<BagMode>(who, "mode", mode, ["sum", "mean", "max"]),
    paddingIdx: paddingRow(who, paddingIdx, rows),
    includeLastOffset: checkFlag(who, "includeLastOffset", includeLastOffset),
  };
}

/** Combines the rows of `weight` in each bag: a row of `input` [B, L], or the run of `input` [N] from each of `offsets`. */
export function embeddingBag(
  input: Tensor,
  weight: Tensor,
  offsets?: Optional,
  options?: BagOptions & BagWeights,
): Tensor {
  const who = "embeddingBag";
  const { perSampleWeights, ...given } = checkOptions(who, options, [...BAG_OPTIONS, "perSampleWeights"]);
  const bagging = checkedBagging(who, given, unwrap(weight, who).shape[0]);
  return call(who, bagsOf, input, weight, offsets ?? undefined, {
    ...bagging,
    perSampleWeights: perSampleWeights ?? undefined,
  });
}

/** {@link embeddingBag} with a table of its own. It gives [B, embeddingDim]. */
export class EmbeddingBag extends Module {
  weight: Tensor;
  readonly #bagging: BagOptions;

  constructor(
    readonly numEmbeddings: number,
    readonly embeddingDim: number,
    options?: Placement & BagOptions,
  ) {
    super();
    const who = "EmbeddingBag";
    const given = checkOptions(who, options, [...BAG_OPTIONS, ...PLACEMENT]);
    checkInteger(who, "embeddingDim", embeddingDim, 0);
    this.#bagging = checkedBagging(who, given, checkInteger(who, "numEmbeddings", numEmbeddings, 0));
    this.weight = tableOf(new Maker(who, given), [numEmbeddings, embeddingDim], this.#bagging.paddingIdx);
    this.built(numEmbeddings, embeddingDim, options);
  }

  override forward(input: Tensor, offsets?: Optional, options?: BagWeights): Tensor {
    const weights = checkOptions("EmbeddingBag", options, ["perSampleWeights"]);
    return embeddingBag(input, this.weight, offsets, { ...this.#bagging, ...weights });
  }
}
