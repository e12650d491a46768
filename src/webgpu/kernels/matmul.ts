// Products of matrices: of floats, of 8-bit codes, and with a weight in its stored width.

import { broadcastStrides, contiguousStrides, reshapedStrides } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { matmulOp } from "../../ops/matmul.js";
import { isByte } from "../../ops/quantized/convert.js";
import { type CodeProductAttrs, type CodeProductInputs, quantizedMatmulOp } from "../../ops/quantized/product.js";
import { storedLinearOp, storedRowsOp } from "../../ops/stored/matrix.js";
import { Shader } from "../shader.js";
import type { GpuSteps } from "../steps.js";
import { allFloat32, four, type KernelEntry, kernel, movesOf, viewed } from "./kernel.js";
import { definePanels } from "./panels.js";
import { type Arithmetic, codeArithmetic, defineLeft, defineRight, floatArithmetic, oneRow, tiles } from "./product.js";

/** `a @ b` into `y`, whose rows are gapless. `defineB` stands in for the elements of a `b` that is not plain. */
export function multiply(
  steps: GpuSteps,
  a: Value,
  b: Value,
  y: Value,
  arithmetic: Arithmetic,
  defineB?: (shader: Shader) => void,
) {
  const [depth, columns] = b.shape.slice(-2);
  // With one right factor for all, the batch is only more rows.
  const allRows = [y.numel / columns, depth];
  const folded = numel(b.shape.slice(0, -2)) === 1 && depth > 0 ? reshapedStrides(a, allRows) : undefined;
  const left = folded ? viewed(a, { shape: allRows, strides: folded }) : a;
  const batch = folded ? [] : y.shape.slice(0, -2);
  const [rows] = left.shape.slice(-2);
  const [aRowStep, aDepthStep] = left.strides.slice(-2);
  const [aStrides, bStrides] = [left, b].map((factor) => broadcastStrides(factor, [...batch, 0, 0]).slice(0, -2));
  const yStrides = contiguousStrides([...batch, rows * columns]);

  const shader = new Shader().integers({ aRowStep });
  shader.walk("item_of", batch, { a: aStrides, b: bStrides, y: yStrides, channel: batch.map(() => 0) });
  if (aRowStep === 1 && aDepthStep !== 1 && rows > 1) {
    shader
      .readQuads("a", left, 1, movesOf(left, left.rank - 2))
      .integers({ aDepthStep })
      .define(`
      fn left(at: vec4i, k: i32) -> mat4x4f {
        return transpose(mat4x4f(${four((i) => `a4(at.x + (k + ${i}) * u.aDepthStep)`)}));
      }`);
  } else defineLeft(shader, left, aDepthStep, movesOf(left, left.rank - 1));
  if (defineB) defineB(shader);
  else defineRight(shader, b, b.strides[b.rank - 2], b.strides[b.rank - 1], bStrides);
  arithmetic.define(steps, shader, y, [columns]);
  steps.launch(
    (rows === 1 ? oneRow : tiles)(shader, { items: numel(batch), rows, columns, depth, rowStep: columns }, arithmetic),
  );
}

/** Codes and zero points of 8 bits, whose products floats hold exactly. A sum after them stays a dispatch of its own. */
export function areByteCodes([a, , aZero, bZero]: CodeProductInputs, { range, sumRange }: CodeProductAttrs): boolean {
  return !sumRange && [a, aZero, bZero, range].every((each) => !each || isByte(each.dtype));
}

function rowMajor(steps: GpuSteps, output: Value, fill: (y: Value) => void): void {
  steps.through(output, contiguousStrides(output.shape), fill);
}

export const matmulKernels = (): KernelEntry[] => [
  kernel(matmulOp, {
    supports: allFloat32,
    prepare: (steps, { inputs, attrs, outputs: [output] }) =>
      rowMajor(steps, output, (y) => multiply(steps, inputs[0], inputs[1], y, floatArithmetic(inputs, attrs))),
  }),
  kernel(quantizedMatmulOp, {
    supports: areByteCodes,
    prepare: (steps, { inputs, attrs, outputs: [output] }) =>
      rowMajor(steps, output, (y) => multiply(steps, inputs[0], inputs[1], y, codeArithmetic(inputs, attrs))),
  }),
  kernel(storedLinearOp, {
    prepare(steps, { inputs, attrs, outputs: [output] }) {
      const [x, data] = inputs;
      const { rows, depth, layout } = attrs;
      const a = x.rank === 1 ? viewed(x, { shape: [1, depth], strides: [0, x.strides[0]] }) : x;
      const b = viewed(data, { shape: [depth, rows], strides: data.strides.toReversed() });
      const defineB = layout && ((shader: Shader) => definePanels(shader, data, layout, depth));
      rowMajor(steps, output, (y) => multiply(steps, a, b, y, floatArithmetic(inputs, attrs), defineB));
    },
  }),
  kernel(storedRowsOp, {
    prepare(steps, { inputs: [data, ids], attrs: { rows, depth, layout, wraps }, outputs: [output] }) {
      const quads = Math.ceil(depth / 4);
      rowMajor(steps, output, (y) => {
        const shader = new Shader().read({ ids }).writeQuads("y", y, [depth]).integers({ rows, depth, quads, wraps });
        definePanels(shader.walk("locate", ids.shape, { ids: ids.strides }), data, layout, depth);
        const launch = shader.forEach(
          ids.numel * quads,
          `
          let row = checked_index(ids(locate(id / u.quads).ids), u.rows, u.wraps != 0);
          let k = 4 * (id % u.quads);
          set_y4(id / u.quads * u.depth + k, transpose(right(0, k, row & ~3))[row & 3], u.depth - k);`,
        );
        steps.launch(launch);
      });
    },
  }),
];
