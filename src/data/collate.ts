import { isPlainObject } from "../core/arguments.js";
import type { Device } from "../core/device.js";
import { describe, fail, locate } from "../core/errors.js";
import type { TypedArray } from "../core/host-array.js";
import { formatShape, sameShape } from "../core/shape.js";
import { stack } from "../ops/join.js";
import { tensor } from "../tensor/create.js";
import { call, Tensor } from "../tensor.js";

/** What collating samples of this type gives. */
export type Collated<Sample> = Sample extends Tensor | TypedArray | number | bigint | boolean
  ? Tensor
  : Sample extends string
    ? string[]
    : { [Key in keyof Sample]: Collated<Sample[Key]> };

const DTYPE_OF: Readonly<Record<string, "float32" | "int64" | "bool">> = {
  number: "float32",
  bigint: "int64",
  boolean: "bool",
};

/** Joins samples field by field, as PyTorch's `default_collate` does. It leaves its intermediates to a scope. */
export function collate(samples: readonly unknown[], device: Device | undefined): unknown {
  const [first] = samples;
  const kind = kindOf(first);
  for (const sample of samples) {
    if (kindOf(sample) !== kind)
      fail("ARGUMENT", `DataLoader: one sample has ${kind} where another has ${kindOf(sample)}`);
  }
  const field = (key: string | number): unknown => {
    try {
      return collate(
        samples.map((sample) => (sample as Record<string, unknown>)[key]),
        device,
      );
    } catch (error) {
      throw locate(error, `field ${describe(key)}`);
    }
  };

  if (first instanceof Tensor) return stackAlike(samples as Tensor[]);
  if (ArrayBuffer.isView(first)) return stackAlike(samples.map((sample) => tensor(sample as TypedArray, { device })));
  if (Array.isArray(first)) return first.map((_, index) => field(index));
  if (isPlainObject(first)) return Object.fromEntries(Object.keys(first).map((key) => [key, field(key)]));
  if (typeof first === "string") return [...samples];
  const dtype = DTYPE_OF[typeof first] ?? fail("ARGUMENT", `DataLoader: cannot batch ${describe(first)}; pass collate`);
  return tensor(samples as number[], { dtype, device });
}

function kindOf(sample: unknown): string {
  if (sample instanceof Tensor) return `a tensor of ${sample.dtype}`;
  if (Array.isArray(sample)) return `an array of ${sample.length}`;
  if (isPlainObject(sample)) return `{ ${Object.keys(sample).sort().join(", ")} }`;
  return typeof sample === "object" || sample === undefined ? describe(sample) : `a ${typeof sample}`;
}

function stackAlike(tensors: Tensor[]): Tensor {
  const other = tensors.find(({ shape }) => !sameShape(shape, tensors[0].shape));
  if (other === undefined) return call("DataLoader", stack, tensors, 0);
  const shapes = `${formatShape(tensors[0].shape)} and ${formatShape(other.shape)}`;
  return fail(
    "SHAPE",
    `DataLoader: samples have the shapes ${shapes}; resize or pad them in transform, or pass collate`,
  );
}
