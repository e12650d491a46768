// Convolutions of [N, C, ...spatial] or [C, ...spatial].

import { checkValue } from "../core/apply.js";
import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import { formatShape, numel } from "../core/shape.js";
import type { Value } from "../core/value.js";
import { conv, convTranspose } from "../ops/conv.js";
import { resolveGeometry, resolveTransposedGeometry, type Sizes } from "../ops/conv-geometry.js";
import { type PadMode, pad } from "../ops/rearrange.js";
import { scope } from "../tensor/handle.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import { batched, type Leading, type Optional, spatialSizes } from "./arguments.js";
import { Module } from "./module.js";
import { Maker, PLACEMENT, type Placement } from "./parameter.js";
import { checkFlag } from "./state.js";

interface ConvOptions {
  stride?: Sizes;
  /** Zeros on both sides. "same" keeps the size, and needs a stride of 1. */
  padding?: Sizes | "same" | "valid";
  dilation?: Sizes;
  groups?: number;
}

interface ConvTransposeOptions extends ConvOptions {
  padding?: Sizes;
  /** Added to the far side of the output. */
  outputPadding?: Sizes;
}

type Convolve<Options> = (input: Tensor, weight: Tensor, ...args: Leading<"bias", Optional, Options>) => Tensor;
type LayerOptions<Options> = Options & Placement & { bias?: boolean };
type ConvLayerOptions = LayerOptions<ConvOptions> & { paddingMode?: "zeros" | Exclude<PadMode, "constant"> };

const GEOMETRY = ["stride", "padding", "dilation", "groups"] as const;
const TRANSPOSED_GEOMETRY = ["stride", "padding", "outputPadding", "dilation", "groups"] as const;

function convolution(name: "conv" | "convTranspose", dims: number): Convolve<ConvTransposeOptions | ConvOptions> {
  const who = `${name}${dims}d`;
  const [op, known] = name === "conv" ? [conv, GEOMETRY] : [convTranspose, TRANSPOSED_GEOMETRY];
  return (input, weight, ...args) => {
    const { bias, ...settings } = named(who, args as Leading<"bias", Optional, ConvTransposeOptions>, ["bias"], known);
    const convolve = (x: Value, filters: Value, shift?: Value): Value => {
      if (checkValue(who, filters).rank !== dims + 2) {
        fail("SHAPE", `${who}: the weight needs ${dims + 2} dimensions, not ${formatShape(filters.shape)}`);
      }
      return batched(who, dims, x, (batch) => op(batch, filters, shift, settings));
    };
    return call(who, convolve, input, weight, bias ?? undefined);
  };
}

/** Convolves [N, C, L] with a weight of [F, C / groups, k]. */
export const conv1d: Convolve<ConvOptions> = /* @__PURE__ */ convolution("conv", 1);
/** Convolves [N, C, H, W] with a weight of [F, C / groups, kH, kW]. */
export const conv2d: Convolve<ConvOptions> = /* @__PURE__ */ convolution("conv", 2);
/** Convolves [N, C, D, H, W] with a weight of [F, C / groups, kD, kH, kW]. */
export const conv3d: Convolve<ConvOptions> = /* @__PURE__ */ convolution("conv", 3);
/** The transpose of {@link conv1d}, with a weight of [C, F / groups, k]. */
export const convTranspose1d: Convolve<ConvTransposeOptions> = /* @__PURE__ */ convolution("convTranspose", 1);
/** The transpose of {@link conv2d}, with a weight of [C, F / groups, kH, kW]. */
export const convTranspose2d: Convolve<ConvTransposeOptions> = /* @__PURE__ */ convolution("convTranspose", 2);
/** The transpose of {@link conv3d}, with a weight of [C, F / groups, kD, kH, kW]. */
export const convTranspose3d: Convolve<ConvTransposeOptions> = /* @__PURE__ */ convolution("convTranspose", 3);

type Arguments<Options> = [inChannels: number, outChannels: number, kernelSize: Sizes, options?: Options];

/** The parameters of a convolution or of its transpose. */
abstract class Filters extends Module {
  weight: Tensor;
  bias: Tensor | null;

  /** @internal */
  constructor(
    who: string,
    readonly inChannels: number,
    readonly outChannels: number,
    readonly kernelSize: readonly number[],
    { bias = true, groups = 1, transposed, ...placement }: LayerOptions<{ groups?: number; transposed: boolean }>,
  ) {
    super();
    for (const [name, channels] of Object.entries({ inChannels, outChannels })) {
      if (checkInteger(who, name, channels, 1) % groups !== 0) {
        fail("ARGUMENT", `${who}: ${name} ${channels} does not divide into ${groups} groups`);
      }
    }
    checkFlag(who, "bias", bias);
    const [outer, inner] = transposed ? [inChannels, outChannels] : [outChannels, inChannels];
    const filter = [inner / groups, ...kernelSize];
    const make = new Maker(who, placement);
    this.weight = make.uniform([outer, ...filter], numel(filter));
    this.bias = bias ? make.uniform([outChannels], numel(filter)) : null;
  }
}

abstract class Conv extends Filters {
  readonly #convolve: (input: Tensor, weight: Tensor, bias: Optional) => Tensor;

  /** @internal */
  constructor(dims: number, ...[inChannels, outChannels, kernelSize, options]: Arguments<ConvLayerOptions>) {
    const who = `Conv${dims}d`;
    const given = checkOptions(who, options, [...GEOMETRY, "bias", "paddingMode", ...PLACEMENT]);
    const { bias, paddingMode = "zeros", device, dtype, ...settings } = given;
    const kernel = spatialSizes(who, "kernelSize", dims, kernelSize);
    const { padBefore, padAfter, groups } = resolveGeometry(who, kernel, settings);
    checkChoice(who, "paddingMode", paddingMode, ["zeros", "reflect", "replicate", "circular"]);
    super(who, inChannels, outChannels, kernel, { bias, groups, device, dtype, transposed: false });

    const convolve = convolution("conv", dims);
    const pads = padBefore
      .map((before, dim) => [before, padAfter[dim]])
      .reverse()
      .flat();
    this.#convolve = (input, weight, shift) => {
      if (paddingMode === "zeros") return convolve(input, weight, shift, settings);
      return scope(() =>
        convolve(call(who, pad, input, pads, paddingMode), weight, shift, { ...settings, padding: 0 }),
      );
    };
    this.built(inChannels, outChannels, kernelSize, options);
  }

  override forward(input: Tensor): Tensor {
    return this.#convolve(input, this.weight, this.bias);
  }
}

abstract class ConvTranspose extends Filters {
  readonly #settings: ConvTransposeOptions;

  /** @internal */
  constructor(dims: number, ...args: Arguments<LayerOptions<ConvTransposeOptions>>) {
    const who = `ConvTranspose${dims}d`;
    const [inChannels, outChannels, kernelSize, options] = args;
    const given = checkOptions(who, options, [...TRANSPOSED_GEOMETRY, "bias", ...PLACEMENT]);
    const { bias, device, dtype, ...settings } = given;
    const kernel = spatialSizes(who, "kernelSize", dims, kernelSize);
    const { groups } = resolveTransposedGeometry(who, kernel, settings);
    super(who, inChannels, outChannels, kernel, { bias, groups, device, dtype, transposed: true });
    this.#settings = settings;
    this.built(...args);
  }

  override forward(input: Tensor): Tensor {
    return convolution("convTranspose", this.kernelSize.length)(input, this.weight, this.bias, this.#settings);
  }
}

/** {@link conv1d} with a weight and a bias of its own. */
export class Conv1d extends Conv {
  constructor(...args: Arguments<ConvLayerOptions>) {
    super(1, ...args);
  }
}

/** {@link conv2d} with a weight and a bias of its own. */
export class Conv2d extends Conv {
  constructor(...args: Arguments<ConvLayerOptions>) {
    super(2, ...args);
  }
}

/** {@link conv3d} with a weight and a bias of its own. */
export class Conv3d extends Conv {
  constructor(...args: Arguments<ConvLayerOptions>) {
    super(3, ...args);
  }
}

/** {@link convTranspose1d} with a weight and a bias of its own. */
export class ConvTranspose1d extends ConvTranspose {
  constructor(...args: Arguments<LayerOptions<ConvTransposeOptions>>) {
    super(1, ...args);
  }
}

/** {@link convTranspose2d} with a weight and a bias of its own. */
export class ConvTranspose2d extends ConvTranspose {
  constructor(...args: Arguments<LayerOptions<ConvTransposeOptions>>) {
    super(2, ...args);
  }
}

/** {@link convTranspose3d} with a weight and a bias of its own. */
export class ConvTranspose3d extends ConvTranspose {
  constructor(...args: Arguments<LayerOptions<ConvTransposeOptions>>) {
    super(3, ...args);
  }
}
