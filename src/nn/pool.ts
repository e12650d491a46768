// Pooling of [N, C, ...spatial] or [C, ...spatial].

import { resolveGeometry, type Sizes } from "../ops/conv-geometry.js";
import * as ops from "../ops/pool.js";
import { named } from "../tensor/methods.js";
import { call, type Tensor } from "../tensor.js";
import { batched, type Leading, spatialSizes } from "./arguments.js";
import { type Operation, Stateless } from "./stateless.js";

interface PoolOptions {
  /** On both sides. */
  padding?: Sizes;
  /** Keeps a last window that hangs over the end. */
  ceilMode?: boolean;
}

interface MaxPoolOptions extends PoolOptions {
  dilation?: Sizes;
}

interface AvgPoolOptions extends PoolOptions {
  /** Whether the padding counts as zeros in the mean, as it does by default. */
  countIncludePad?: boolean;
}

/** The stride is by default the size of the kernel. */
type Sliding<Options> = [kernelSize: Sizes, ...Leading<"stride", Sizes, Options>];

function sliding(kind: "maxPool" | "avgPool", dims: number, args: Sliding<MaxPoolOptions & AvgPoolOptions>): Operation {
  const who = `${kind}${dims}d`;
  const [kernelSize, ...rest] = args;
  const special = kind === "maxPool" ? "dilation" : "countIncludePad";
  const settings = named(who, rest, ["stride"], ["padding", "ceilMode", special]);
  const kernel = spatialSizes(who, "kernelSize", dims, kernelSize);
  resolveGeometry(who, kernel, settings);
  const pool = kind === "maxPool" ? ops.maxPool : ops.avgPool;
  return (x) => batched(who, dims, x, (batch) => pool(batch, kernel, settings));
}

function adaptive(kind: "adaptiveMaxPool" | "adaptiveAvgPool", dims: number, [outputSize]: [Sizes]): Operation {
  const who = `${kind}${dims}d`;
  const size = spatialSizes(who, "outputSize", dims, outputSize);
  const pool = kind === "adaptiveMaxPool" ? ops.adaptiveMaxPool : ops.adaptiveAvgPool;
  return (x) => batched(who, dims, x, (batch) => pool(batch, size));
}

/** The greatest element of each window of [N, C, L]. */
export function maxPool1d(input: Tensor, ...args: Sliding<MaxPoolOptions>): Tensor {
  return call("maxPool1d", sliding("maxPool", 1, args), input);
}

/** {@link maxPool1d} as a layer. */
export class MaxPool1d extends Stateless {
  constructor(...args: Sliding<MaxPoolOptions>) {
    super(sliding("maxPool", 1, args), args);
  }
}

/** The greatest element of each window of [N, C, H, W]. */
export function maxPool2d(input: Tensor, ...args: Sliding<MaxPoolOptions>): Tensor {
  return call("maxPool2d", sliding("maxPool", 2, args), input);
}

/** {@link maxPool2d} as a layer. */
export class MaxPool2d extends Stateless {
  constructor(...args: Sliding<MaxPoolOptions>) {
    super(sliding("maxPool", 2, args), args);
  }
}

/** The greatest element of each window of [N, C, D, H, W]. */
export function maxPool3d(input: Tensor, ...args: Sliding<MaxPoolOptions>): Tensor {
  return call("maxPool3d", sliding("maxPool", 3, args), input);
}

/** {@link maxPool3d} as a layer. */
export class MaxPool3d extends Stateless {
  constructor(...args: Sliding<MaxPoolOptions>) {
    super(sliding("maxPool", 3, args), args);
  }
}

/** The mean of each window of [N, C, L]. */
export function avgPool1d(input: Tensor, ...args: Sliding<AvgPoolOptions>): Tensor {
  return call("avgPool1d", sliding("avgPool", 1, args), input);
}

/** {@link avgPool1d} as a layer. */
export class AvgPool1d extends Stateless {
  constructor(...args: Sliding<AvgPoolOptions>) {
    super(sliding("avgPool", 1, args), args);
  }
}

/** The mean of each window of [N, C, H, W]. */
export function avgPool2d(input: Tensor, ...args: Sliding<AvgPoolOptions>): Tensor {
  return call("avgPool2d", sliding("avgPool", 2, args), input);
}

/** {@link avgPool2d} as a layer. */
export class AvgPool2d extends Stateless {
  constructor(...args: Sliding<AvgPoolOptions>) {
    super(sliding("avgPool", 2, args), args);
  }
}

/** The mean of each window of [N, C, D, H, W]. */
export function avgPool3d(input: Tensor, ...args: Sliding<AvgPoolOptions>): Tensor {
  return call("avgPool3d", sliding("avgPool", 3, args), input);
}

/** {@link avgPool3d} as a layer. */
export class AvgPool3d extends Stateless {
  constructor(...args: Sliding<AvgPoolOptions>) {
    super(sliding("avgPool", 3, args), args);
  }
}

/** Max pooling of [N, C, L], with the windows that give `outputSize`. */
export function adaptiveMaxPool1d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveMaxPool1d", adaptive("adaptiveMaxPool", 1, args), input);
}

/** {@link adaptiveMaxPool1d} as a layer. */
export class AdaptiveMaxPool1d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveMaxPool", 1, args), args);
  }
}

/** Max pooling of [N, C, H, W], with the windows that give `outputSize`. */
export function adaptiveMaxPool2d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveMaxPool2d", adaptive("adaptiveMaxPool", 2, args), input);
}

/** {@link adaptiveMaxPool2d} as a layer. */
export class AdaptiveMaxPool2d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveMaxPool", 2, args), args);
  }
}

/** Max pooling of [N, C, D, H, W], with the windows that give `outputSize`. */
export function adaptiveMaxPool3d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveMaxPool3d", adaptive("adaptiveMaxPool", 3, args), input);
}

/** {@link adaptiveMaxPool3d} as a layer. */
export class AdaptiveMaxPool3d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveMaxPool", 3, args), args);
  }
}

/** Average pooling of [N, C, L], with the windows that give `outputSize`. */
export function adaptiveAvgPool1d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveAvgPool1d", adaptive("adaptiveAvgPool", 1, args), input);
}

/** {@link adaptiveAvgPool1d} as a layer. */
export class AdaptiveAvgPool1d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveAvgPool", 1, args), args);
  }
}

/** Average pooling of [N, C, H, W], with the windows that give `outputSize`. */
export function adaptiveAvgPool2d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveAvgPool2d", adaptive("adaptiveAvgPool", 2, args), input);
}

/** {@link adaptiveAvgPool2d} as a layer. */
export class AdaptiveAvgPool2d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveAvgPool", 2, args), args);
  }
}

/** Average pooling of [N, C, D, H, W], with the windows that give `outputSize`. */
export function adaptiveAvgPool3d(input: Tensor, ...args: [outputSize: Sizes]): Tensor {
  return call("adaptiveAvgPool3d", adaptive("adaptiveAvgPool", 3, args), input);
}

/** {@link adaptiveAvgPool3d} as a layer. */
export class AdaptiveAvgPool3d extends Stateless {
  constructor(...args: [outputSize: Sizes]) {
    super(adaptive("adaptiveAvgPool", 3, args), args);
  }
}
