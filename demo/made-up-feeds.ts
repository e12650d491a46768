// Inputs for a model that the page knows nothing about.

import type { Shape } from "lanewise";
import type { ArrayFeed } from "lanewise/background";
import type { ValueInfo } from "lanewise/onnx";
import { Problem } from "./problem.ts";

/** Fills in what a model's file leaves open. */
export interface Sizes {
  /** By the size's name. */
  named: Map<string, number>;
  /** By the input's name, for those that declare no shape. */
  shapes: Map<string, Shape>;
}

/** The page makes each element, and more would freeze it. */
const MOST_ELEMENTS = 2 ** 24;

/** The inputs to feed. A size that has no name gets one of its own, so that the page can ask for it. */
export function neededInputs(inputs: readonly ValueInfo[]): ValueInfo[] {
  return inputs
    .filter(({ type }) => !type?.startsWith("optional"))
    .map((input) => {
      if (input.type && input.type !== "string") {
        throw new Problem(`This page can make up only tensors, and the input “${input.name}” is not one.`);
      }
      return { ...input, shape: input.shape?.map((size, dim) => (size === "?" ? `${input.name}[${dim}]` : size)) };
    });
}

/** A size that most models take, to judge by its name and its place. */
function usualSize(name: string, dim: number, shape: readonly (number | string)[]): number {
  if (/^past.*length$/i.test(name)) return 0;
  if (dim === 0 || /batch/i.test(name)) return 1;
  if (/sample/i.test(name)) return 16_000;
  if (shape.length !== 4 || /seq|len/i.test(name)) return 32;
  const isChannelsLast = [1, 3, 4].includes(Number(shape[3])) || /chan/i.test(String(shape[3]));
  return dim === (isChannelsLast ? 3 : 1) ? 3 : 224;
}

export function usualSizes(inputs: ValueInfo[]): Sizes {
  const named = new Map<string, number>();
  for (const { shape = [] } of inputs) {
    for (const [dim, size] of shape.entries()) {
      if (typeof size === "string" && !named.has(size)) named.set(size, usualSize(size, dim, shape));
    }
  }
  return { named, shapes: new Map() };
}

function madeUpFeed({ name, dtype, shape: declared }: ValueInfo, { named, shapes }: Sizes): ArrayFeed {
  const shape = declared?.map((size) => (typeof size === "number" ? size : (named.get(size) ?? 1))) ?? shapes.get(name);
  if (!shape) throw new Problem(`The model does not say what shape “${name}” has. Enter one, and run it.`);
  const length = shape.reduce((product, size) => product * size, 1);
  if (length > MOST_ELEMENTS) throw new Problem(`At these sizes “${name}” is too large for this page to make up.`);

  if (!dtype) return { shape, data: new Array<string>(length).fill("text") };
  if (dtype.includes("float")) return { shape, dtype, data: new Float32Array(length).map(Math.random) };
  // 1 is a valid token, token type and mask alike.
  return { shape, dtype, data: new Uint8Array(length).fill(1) };
}

export function madeUpFeeds(inputs: ValueInfo[], sizes: Sizes): Record<string, ArrayFeed> {
  return Object.fromEntries(inputs.map((input) => [input.name, madeUpFeed(input, sizes)]));
}
