// Copies, primitives and chains: one thread for each element of the result.

import { type DType, ITEM_SIZE, isFloat } from "../../core/dtype.js";
import { storedArrayType, toStored } from "../../core/host-array.js";
import { broadcastStrides, physicalOrder } from "../../core/layout.js";
import type { Op } from "../../core/op.js";
import { unownedValue, type Value } from "../../core/value.js";
import { chainOp } from "../../ops/chain.js";
import { copyOp } from "../../ops/copy.js";
import { Shader, type ShaderLaunch } from "../shader.js";
import { type Domain, domainOf } from "../wgsl/elements.js";
import { primitive } from "../wgsl/library.js";
import { asBits, type Kernel, type KernelEntry, kernel, viewed } from "./kernel.js";

/** Sets `output` to `result`, an expression in `x0`, `x1` and so on: the broadcast inputs, as elements of `domain`. */
export function mapping(
  inputs: readonly (Value | number)[],
  output: Value,
  domain: Domain,
  result: string,
  statements = "",
  shader = new Shader(),
): ShaderLaunch {
  const strides: Record<string, readonly number[]> = { y: output.strides };
  const loads = inputs.map((input, i) => {
    shader.read({ [`in${i}`]: input }, domain);
    if (typeof input === "number" || input.literal !== undefined) return `let x${i} = in${i}(0);`;
    strides[`in${i}`] = broadcastStrides(input, output.shape);
    return `let x${i} = in${i}(at.in${i});`;
  });
  return shader
    .write({ y: output }, domain)
    .walk("locate", output.shape, strides, physicalOrder(output))
    .forEach(output.numel, `let at = locate(id); ${loads.join(" ")} ${statements} set_y(at.y, ${result});`);
}

/** A value that is in the uniforms, and has no buffer. */
export function literalOf(like: Value, dtype: DType, element: number | bigint): Value {
  const value = unownedValue(like.backend, { dtype, shape: [] });
  value.storage.known = { dtype, elements: [element] };
  return value;
}

/** Copies between two values of one dtype share a shader for each size of element. */
export function copying(source: Value, target: Value): ShaderLaunch {
  const bits = asBits(target);
  if (source.literal !== undefined) {
    const stored = toStored(target.dtype, [source.literal]);
    const [element] = new (storedArrayType(bits.dtype))(stored.buffer, 0, 1);
    return mapping([literalOf(target, bits.dtype, element)], bits, "integer", "x0");
  }
  if (source.dtype === target.dtype) return mapping([asBits(source)], bits, "integer", "x0");
  const throughFloat = isFloat(source.dtype) || isFloat(target.dtype);
  return mapping([source], target, throughFloat ? "float" : "integer", "x0");
}

/** Adds 1 to the int64 at `offset` from the first element of `counters`. */
export function counting(counters: Value, offset = 0): ShaderLaunch {
  const counter = viewed(counters, { shape: [], strides: [], offset: counters.offset + offset });
  return mapping([counter], counter, "integer", "add_i(x0, vec2u(1, 0))");
}

/** The kernel of any op that is `elementwise`, but for `copy`. */
export function primitiveKernel({ name }: Op): Kernel<readonly Value[]> {
  const dtypeOf = (inputs: readonly Value[]): DType => inputs[inputs.length - 1].dtype;
  return {
    supports: (inputs) => primitive(name, dtypeOf(inputs)) !== undefined,
    prepare(steps, { inputs, outputs: [output] }) {
      const result = `${primitive(name, dtypeOf(inputs))}(${inputs.map((_, i) => `x${i}`)})`;
      steps.launch(mapping(inputs, output, domainOf(dtypeOf(inputs)), result));
    },
  };
}

export const elementwiseKernels = (): KernelEntry[] => [
  kernel(copyOp, {
    takesFloat64: true,
    // A float32 passes on all that the other dtype can take of a float64, or give to one, only if it is that dtype.
    supports({ 0: source }, { dtype }) {
      const dtypes = [source.dtype, dtype];
      if (source.literal !== undefined || source.dtype === dtype || !dtypes.includes("float64")) return true;
      return dtypes.includes("float32") || ITEM_SIZE[source.dtype] <= 2;
    },
    prepare: (steps, { inputs: [source], outputs: [target] }) => steps.launch(copying(source, target)),
  }),
  kernel(chainOp, {
    supports: (_, { links, dtype }) => dtype !== "float64" && links.every(({ op }) => primitive(op.name, "float32")),
    prepare(steps, { inputs, attrs: { links }, outputs: [output] }) {
      const statements = links.map(
        ({ op, operands }, i) =>
          `let x${inputs.length + i} = ${primitive(op.name, "float32")}(${operands.map((operand) => `x${operand}`)});`,
      );
      steps.launch(mapping(inputs, output, "float", `x${inputs.length + links.length - 1}`, statements.join(" ")));
    },
  }),
];
