// Quantized ops. The 8-bit products are in quant-product.ts and quant-conv.ts.

import { numel, sameShape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { quantizedAddOp, quantizedAvgPoolOp } from "../../ops/quantized/combine.js";
import { type CodeRange, dequantizeOp, isByte, quantizeDynamicOp, quantizeOp } from "../../ops/quantized/convert.js";
import * as kernels from "../generated/kernels.js";
import type { Launch } from "../step-code.js";
import { type Binding, bind, type Steps } from "../steps.js";
import { poolLaunch } from "./pool.js";
import { codeConvBinding } from "./quant-conv.js";
import { codeMatmulBinding, sumArgs } from "./quant-product.js";

function runsOf(count: number): Launch {
  return { tiles: Math.ceil(count / kernels.CODE_RUN), work: 2 * count, scratch: kernels.ENCODER_BYTES };
}

function isPerTensor(floats: Value | undefined, scale: Value, zero: Value | undefined): boolean {
  const isFloat32 = scale.dtype === "float32" && (floats ?? scale).dtype === "float32";
  return isFloat32 && scale.numel === 1 && (zero?.numel ?? 1) === 1;
}

function conversion(steps: Steps, floats: Value, codes: Value, scale: Value, zero?: Value): kernels.CodeConversionArgs {
  return {
    count: codes.numel,
    floats: steps.at(floats),
    codes: steps.at(codes),
    signed: codes.dtype === "int8",
    scale: steps.at(scale),
    zero: steps.at(zero),
  };
}

function encodingArgs(steps: Steps, zero: Value | undefined, { dtype, least, most }: CodeRange) {
  return { outZero: steps.at(zero), outSigned: dtype === "int8", least, most };
}

const quantizeBinding = /* @__PURE__ */ bind(quantizeOp, {
  supports: ([x, scale, zero], { dtype, least, most }) =>
    isByte(dtype) && most - least === 255 && isPerTensor(x, scale, zero),
  prepare(steps, { inputs: [x, scale, zero], outputs: [codes] }) {
    const args = conversion(steps, steps.arranged(x, codes.strides), codes, scale, zero);
    kernels.quantizeFloats(steps, runsOf(x.numel), args);
  },
});

const dequantizeBinding = /* @__PURE__ */ bind(dequantizeOp, {
  supports: ([codes, scale, zero]) => isByte(codes.dtype) && isPerTensor(undefined, scale, zero),
  prepare(steps, { inputs: [codes, scale, zero], outputs: [floats] }) {
    const args = conversion(steps, floats, steps.arranged(codes, floats.strides), scale, zero);
    kernels.dequantizeCodes(steps, runsOf(codes.numel), args);
  },
});

const quantizeDynamicBinding = /* @__PURE__ */ bind(quantizeDynamicOp, {
  prepare(steps, { inputs: [x], outputs: [codes, scale, zero] }) {
    const runs = runsOf(x.numel);
    const converted = conversion(steps, steps.arranged(x, codes.strides), codes, scale, zero);
    const args = { ...converted, bounds: steps.workspace(32 * runs.tiles) };
    kernels.boundFloats(steps, runs, args);
    kernels.coverBounds(steps, { tiles: 1, work: 0 }, args);
    kernels.quantizeFloats(steps, runs, args);
  },
});

const addBinding = /* @__PURE__ */ bind(quantizedAddOp, {
  supports: ([a, , , b], { dtype }) => [a.dtype, b.dtype, dtype].every(isByte) && sameShape(a.shape, b.shape),
  prepare(steps, { inputs, outputs: [out], attrs }) {
    kernels.addCodes(steps, runsOf(out.numel), { ...sumArgs(steps, inputs, attrs, out), count: out.numel });
  },
});

/** The sum of more codes than this could overflow 32 bits. */
const MOST_POOLED = 2 ** 23;

const avgPoolBinding = /* @__PURE__ */ bind(quantizedAvgPoolOp, {
  // Where padding counts, a window that hangs over the end has a divisor of its own.
  supports: ([x], { dtype, countIncludePad, sliding }) =>
    [x.dtype, dtype].every(isByte) && numel(x.shape.slice(2)) <= MOST_POOLED && !(countIncludePad && sliding?.ceilMode),
  prepare(steps, { inputs: [x, ratio, zero, outZero], outputs: [out], attrs }) {
    const [{ scratch = 0, ...launch }, windows] = poolLaunch(steps, x, out, attrs);
    kernels.avgPoolCodes(
      steps,
      { ...launch, scratch: kernels.ENCODER_BYTES + scratch },
      {
        ...windows,
        signed: x.dtype === "int8",
        ratio: steps.at(ratio),
        inputZero: steps.at(zero),
        divisor: attrs.countIncludePad && attrs.sliding ? numel(attrs.sliding.kernel) : 0,
        ...encodingArgs(steps, outZero, attrs),
      },
    );
  },
});

export const quantBindings: readonly Binding[] = [
  codeMatmulBinding,
  codeConvBinding,
  quantizeBinding,
  dequantizeBinding,
  quantizeDynamicBinding,
  addBinding,
  avgPoolBinding,
];
