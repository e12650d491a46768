import { numel } from "../../core/shape.js";
import { convFilterGradientOp, convOp, convTransposeOp } from "../../ops/conv.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import type { ConvNode } from "./products/conv-node.js";
import { prepareDepthwise } from "./products/depthwise.js";
import { epilogueOf } from "./products/epilogue.js";
import { prepareFilterGradient } from "./products/filter-gradient.js";
import { gemm, packed, packedSize } from "./products/gemm.js";
import { paddedImage, pixelLoops, windowLoops } from "./products/image.js";
import { loop, loopsOf, nested } from "./products/loops.js";
import { prepareTransposed } from "./products/transposed.js";
import { prepareWinograd } from "./products/winograd.js";
import { chooseWinograd } from "./products/winograd-rule.js";

/** The depthwise kernel takes all its taps in one float32 sum, which would drift past this many. */
const MOST_DEPTHWISE_TAPS = 2 ** 15;

function prepareConvolution(steps: Steps, node: ConvNode): void {
  const transposed = node.op === convTransposeOp;
  const { groups } = node.attrs;
  const [x, weight] = node.inputs;
  const output = node.outputs[0].shape;
  const [items, , ...sizes] = transposed ? x.shape : output;
  const size = {
    geometry: node.attrs,
    kernel: weight.shape.slice(2),
    channels: x.shape[1],
    output,
    windows: items * numel(sizes),
  };
  const winograd = steps.settings.winograd && chooseWinograd(size);
  const isDepthwise = groups > 1 && groups === x.shape[1] && (transposed || numel(size.kernel) <= MOST_DEPTHWISE_TAPS);
  if (winograd) prepareWinograd(steps, node, winograd, transposed);
  else if (isDepthwise) prepareDepthwise(steps, node, transposed);
  else if (transposed) prepareTransposed(steps, node);
  else prepareDirect(steps, node);
}

/** A matrix product whose rows are the windows of the input, read in place. */
function prepareDirect(steps: Steps, node: ConvNode): void {
  const [x, weight] = node.inputs;
  const { groups, stride, dilation } = node.attrs;
  const [allFilters, channels, ...kernel] = weight.shape;
  const filters = allFilters / groups;
  const sizes = node.outputs[0].shape.slice(2);
  const image = paddedImage(steps, x, sizes, kernel, node.attrs);
  const aLoops = {
    batch: loop(groups, channels),
    rows: pixelLoops(image, sizes, stride),
    depth: windowLoops(image, kernel, dilation, channels),
  };
  const panels = packed(steps, weight, {
    batch: loop(groups, filters * weight.strides[0]),
    depth: nested(loopsOf(weight, 2), loopsOf(weight, 1, 2)),
    columns: loop(filters, weight.strides[0]),
  });
  const panelBatch = loop(groups, packedSize(numel(kernel) * channels, filters));
  gemm(
    steps,
    { a: steps.at(image), aLoops, panels, panelBatch, columns: filters, grouped: true },
    epilogueOf(steps, node),
  );
}

export const convBindings: readonly Binding[] = [
  /* @__PURE__ */ bind(convOp, { supports: allFloat32, prepare: prepareConvolution }),
  /* @__PURE__ */ bind(convTransposeOp, { supports: allFloat32, prepare: prepareConvolution }),
  /* @__PURE__ */ bind(convFilterGradientOp, { supports: allFloat32, prepare: prepareFilterGradient }),
];
