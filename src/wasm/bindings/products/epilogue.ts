import { broadcastStrides } from "../../../core/layout.js";
import type { Node } from "../../../core/op.js";
import { Value } from "../../../core/value.js";
import type { EpilogueAttrs, ProductInputs } from "../../../ops/epilogue.js";
import { type GemmArgs, Opcode } from "../../generated/kernels.js";
import type { Steps } from "../../steps.js";

/** The arguments that every kernel with an epilogue starts with. */
export type Epilogue = Pick<GemmArgs, "output" | "scale" | "bias" | "residual" | "low" | "high" | "curve">;

/** Stores the sums as they are. */
export const NO_EPILOGUE: Omit<Epilogue, "output"> = {
  scale: undefined,
  bias: undefined,
  residual: undefined,
  low: -Infinity,
  high: Infinity,
  curve: Opcode.copy,
};

const UNIT_STRIDE = [1];

export function epilogueOf(steps: Steps, { inputs, attrs, outputs }: Node<ProductInputs, EpilogueAttrs>): Epilogue {
  const [, , scale, bias, residual] = inputs;
  const { activation } = attrs;
  const clamps = activation?.kind === "clamp";
  return {
    output: steps.at(outputs[0]),
    scale: scale && steps.at(steps.arranged(scale, UNIT_STRIDE)),
    bias: bias && steps.at(steps.arranged(bias, UNIT_STRIDE)),
    residual: residual && steps.at(arrangedLike(steps, residual, outputs[0])),
    low: clamps ? activation.low : -Infinity,
    high: clamps ? activation.high : Infinity,
    curve: clamps || !activation ? Opcode.copy : Opcode[activation.kind],
  };
}

function arrangedLike(steps: Steps, value: Value, { shape, strides }: Value): Value {
  return steps.arranged(windowOn(value, shape, broadcastStrides(value, shape)), strides);
}

/** Another view of the same elements, which lasts only while steps are prepared and so holds no count. */
export function windowOn(value: Value, shape: readonly number[], strides: readonly number[]): Value {
  return new Value(value.storage, value.dtype, { shape, strides, offset: value.offset });
}
