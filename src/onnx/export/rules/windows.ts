import { range } from "../../../core/shape.js";
import { convOp, convTransposeOp } from "../../../ops/conv.js";
import { interpolateOp } from "../../../ops/interpolate.js";
import { avgPoolOp, maxPoolIndicesOp, maxPoolOp } from "../../../ops/pool.js";
import type { SlidingGeometry } from "../../../ops/pool-geometry.js";
import { resampleOp } from "../../../ops/resample.js";
import type { NodeAttributes } from "../graph.js";
import { type RuleEntry, refuse, rule } from "../rule.js";
import { countOf, isFixed } from "../sizes.js";
import { asWeight } from "./layers.js";

function poolAttributes({ kernel, stride, dilation, padBefore, padAfter, ceilMode }: SlidingGeometry): NodeAttributes {
  return {
    kernel_shape: kernel,
    strides: stride,
    pads: [...padBefore, ...padAfter],
    dilations: dilation.some((step) => step > 1) ? dilation : undefined,
    ceil_mode: Number(ceilMode),
  };
}

export const WINDOWS: readonly RuleEntry[] = [
  rule(convOp, ({ graph, inputs: [x, weight, , bias], attrs: { stride, dilation, padBefore, padAfter, groups } }) => {
    const kernel = weight.shape.slice(2);
    if ([...padBefore, ...padAfter].some((pad) => pad < 0)) refuse("a convolution that crops");
    return graph.node("Conv", [x, asWeight(graph, weight), bias], {
      kernel_shape: kernel.every(isFixed) ? kernel : undefined,
      strides: stride,
      pads: [...padBefore, ...padAfter],
      dilations: dilation,
      group: groups,
    });
  }),

  rule(convTransposeOp, ({ graph, inputs: [x, weight, , bias], attrs }) => {
    const { stride, dilation, padBefore, padAfter, groups } = attrs;
    const extra = padAfter.map((pad) => Math.max(-pad, 0));
    if (padBefore.some((pad) => pad < 0)) refuse("a transposed convolution with negative padding");
    return graph.node("ConvTranspose", [x, asWeight(graph, weight), bias], {
      strides: stride,
      pads: [...padBefore, ...padAfter.map((pad) => Math.max(pad, 0))],
      output_padding: extra,
      dilations: dilation,
      group: groups,
    });
  }),

  // Other adaptive windows are decomposed, so one that does not slide is global.
  rule(maxPoolOp, (call) => {
    const sliding = call.fixed(({ sliding }) => sliding);
    return call.graph.node(sliding ? "MaxPool" : "GlobalMaxPool", call.inputs, sliding && poolAttributes(sliding));
  }),
  rule(avgPoolOp, (call) => {
    const [sliding, countsPad] = call.fixed(({ sliding, countIncludePad }) => [sliding, countIncludePad] as const);
    if (!sliding) return call.graph.node("GlobalAveragePool", call.inputs);
    return call.graph.node("AveragePool", call.inputs, {
      ...poolAttributes(sliding),
      count_include_pad: Number(countsPad),
    });
  }),
  rule(maxPoolIndicesOp, (call) => {
    const { graph, inputs } = call;
    const sliding = call.fixed(({ sliding }) => sliding) ?? refuse("adaptive max pooling that returns indices");
    // ONNX counts through the whole tensor, not through one channel.
    const [, indices] = graph.nodeWith(2, "MaxPool", inputs, poolAttributes(sliding));
    return graph.node("Mod", [indices, graph.vector([countOf(inputs[0].shape.slice(2))])]);
  }),

  rule(interpolateOp, (call) => {
    const { graph, inputs, outputs } = call;
    const [mode, alignCorners, scales] = call.fixed((attrs) => [attrs.mode, attrs.alignCorners, attrs.scales] as const);
    const isNearest = mode.startsWith("nearest");
    const byScales = scales !== undefined && !alignCorners;
    const [x] = inputs;
    const amounts = byScales
      ? [graph.vector([1, 1, ...scales], "float32")]
      : [undefined, graph.vector([...x.shape.slice(0, 2), ...outputs[0].shape.slice(2)])];
    return graph.node("Resize", [x, undefined, ...amounts], {
      mode: isNearest ? "nearest" : mode === "bicubic" ? "cubic" : "linear",
      coordinate_transformation_mode: alignCorners ? "align_corners" : mode === "nearest" ? "asymmetric" : "half_pixel",
      nearest_mode: isNearest ? (mode === "nearest" ? "floor" : "round_prefer_ceil") : undefined,
    });
  }),

  // Any table of weights, as a product with its matrix.
  rule(resampleOp, ({ graph, inputs: [x], attrs: { dim, taps, transposed } }) => {
    const { inputSize, firsts, counts, step, width, weights } = taps;
    const matrix = new Float64Array(inputSize * firsts.length);
    for (const [output, first] of firsts.entries()) {
      for (let tap = 0; tap < counts[output]; tap++) {
        const input = first + tap * step;
        const at = transposed ? output * inputSize + input : input * firsts.length + output;
        matrix[at] = weights[output * width + (width > 1 ? tap : 0)];
      }
    }
    const shape = transposed ? [firsts.length, inputSize] : [inputSize, firsts.length];
    const last = x.shape.length - 1;
    const perm = range(last + 1).map((each) => (each === dim ? last : each === last ? dim : each));
    const swapped = (name: string): string => (dim === last ? name : graph.node("Transpose", [name], { perm }));
    return swapped(graph.node("MatMul", [swapped(x.name), graph.literal(x.dtype, shape, matrix)]));
  }),
];
