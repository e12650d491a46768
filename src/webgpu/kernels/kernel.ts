import { type DType, ITEM_SIZE } from "../../core/dtype.js";
import type { Layout } from "../../core/layout.js";
import type { Inputs, Node, Op } from "../../core/op.js";
import { Value } from "../../core/value.js";
import type { GpuSteps } from "../steps.js";

/** How the GPU runs one op. */
export interface Kernel<In extends Inputs = Inputs, Attrs = unknown> {
  /** By default it takes any inputs but float64. */
  supports?(inputs: In, attrs: Attrs): boolean;
  /** It only moves its elements, or knows what to do with float64. */
  readonly takesFloat64?: boolean;
  /** Adds the dispatches. At least one output has elements. */
  prepare(steps: GpuSteps, node: Node<In, Attrs>): void;
}

export type KernelEntry = readonly [Op, Kernel];

export function kernel<In extends Inputs, Attrs>(
  op: Op<In, Attrs>,
  definition: NoInfer<Kernel<In, Attrs>>,
): KernelEntry {
  return [op, definition];
}

export function allFloat32(inputs: Inputs): boolean {
  return inputs.every((input) => !input || input.dtype === "float32");
}

/** Another window on the same storage. It holds no count, so it serves only while a node is prepared. */
export function viewed(value: Value, layout: Partial<Layout>, dtype: DType = value.dtype): Value {
  const { shape = value.shape, strides = value.strides, offset = value.offset } = layout;
  return new Value(value.storage, dtype, { shape, strides, offset });
}

const UNSIGNED: Readonly<Record<number, DType>> = { 1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64" };

/** The same bits as unsigned integers, which a shader moves unchanged whatever they stand for. */
export function asBits(value: Value): Value {
  return viewed(value, {}, UNSIGNED[ITEM_SIZE[value.dtype]]);
}

/** The strides along which an index can move. */
export function movesOf({ shape, strides }: Layout, except?: number): number[] {
  return strides.filter((_, dim) => shape[dim] > 1 && dim !== except);
}

/** WGSL for `item(0)` to `item(3)`, with commas between. */
export function four(item: (lane: number) => string): string {
  return [0, 1, 2, 3].map(item).join(", ");
}
