// To and from 8-bit codes. The expansions give the same numbers, but pass through integers in several dispatches.

import { ITEM_SIZE } from "../../core/dtype.js";
import { range } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { quantizedAddOp } from "../../ops/quantized/combine.js";
import { type CodeRange, dequantizeOp, fullRange, quantizeDynamicOp, quantizeOp } from "../../ops/quantized/convert.js";
import { Shader, type ShaderLaunch } from "../shader.js";
import { mapping } from "./elementwise.js";
import { type KernelEntry, kernel } from "./kernel.js";
import { fold } from "./reduce.js";

/** Stores the codes of `quotient`. The zero point is `x0`, and the other operands follow it. */
function encoding(
  zero: Value | undefined,
  operands: (Value | undefined)[],
  y: Value,
  { least, most }: CodeRange,
  quotient: string,
): ShaderLaunch {
  const inputs = [zero, ...operands].map((operand) => operand ?? 0);
  const result = `clamp_f(round(${quotient}) + x0, u.least, u.most)`;
  return mapping(inputs, y, "float", result, "", new Shader().floats({ least, most }));
}

export const codeKernels = (): KernelEntry[] => [
  kernel(quantizeOp, {
    supports: ([x, scale]) => x.dtype === "float32" && scale.dtype === "float32",
    prepare: (steps, { inputs: [x, scale, zero], attrs, outputs: [y] }) =>
      steps.launch(encoding(zero, [x, scale], y, attrs, "x1 / x2")),
  }),
  kernel(dequantizeOp, {
    supports: ([codes]) => ITEM_SIZE[codes.dtype] <= 2,
    prepare: (steps, { inputs: [codes, scale, zero], outputs: [y] }) =>
      steps.launch(mapping([codes, scale, zero ?? 0], y, "float", "(x0 - x2) * x1")),
  }),
  kernel(quantizedAddOp, {
    supports: ([a, , , b]) => ITEM_SIZE[a.dtype] <= 2 && ITEM_SIZE[b.dtype] <= 2,
    prepare: (steps, { inputs, attrs, outputs: [y] }) =>
      steps.launch(encoding(inputs[6], inputs.slice(0, 6), y, attrs, "(x1 - x3) * x2 + (x4 - x6) * x5")),
  }),
  kernel(quantizeDynamicOp, {
    prepare(steps, { inputs: [x], outputs: [codes, scale, zero] }) {
      const [least, greatest] = (["minimum", "maximum"] as const).map((combiner) => {
        if (x.numel === 0) return 0;
        const bound = steps.temporary(scale);
        fold(steps, combiner, x, range(x.rank), bound);
        return bound;
      });
      const launch = new Shader()
        .read({ least, greatest })
        .write({ scale, zero }, "float")
        .forEach(
          1,
          `
        let low = minimum_f(least(0), 0);
        let width = (maximum_f(greatest(0), 0) - low) / 255;
        let chosen = where_f(lt_f(0, width), width, 1);
        set_scale(0, chosen);
        set_zero(0, minimum_f(round(-low / chosen), 255));`,
        );
      steps.launch(launch);
      steps.launch(encoding(zero, [x, scale], codes, fullRange("uint8"), "x1 / x2"));
    },
  }),
];
