import { channelsLastStrides, hasStrides } from "../../core/layout.js";
import { numel } from "../../core/shape.js";
import { convFilterGradientOp, convOp, convTransposeOp } from "../../ops/conv.js";
import { allFloat32, type Binding, bind, type Steps } from "../steps.js";
import { rankMethods } from "./products/conv-method.js";
import { type ConvNode, convShape } from "./products/conv-node.js";
import { prepareDepthwise } from "./products/depthwise.js";
import { epilogueOf } from "./products/epilogue.js";
import { prepareFilterGradient } from "./products/filter-gradient.js";
import { gemm, packed, packedSize } from "./products/gemm.js";
import { paddedImage, pixelLoops, windowLoops } from "./products/image.js";
import { loop, loopsOf, nested } from "./products/loops.js";
import { preparePlanar } from "./products/planar.js";
import { prepareTransposed } from "./products/transposed.js";
import { prepareWinograd } from "./products/winograd.js";

function prepareConvolution(steps: Steps, node: ConvNode): void {
  const transposed = node.op === convTransposeOp;
  const [x, weight] = node.inputs;
  const [y] = node.outputs;
  const shape = convShape(x, weight, y, node.attrs, transposed);
  const settings = node.attrs.isPlain ? { ...steps.settings, winograd: false } : steps.settings;
  const [{ name, variant, points }] = rankMethods(shape, settings);
  if (points) {
    preparePlanar(steps, node, shape, points);
    return;
  }
  const strides = channelsLastStrides(y.shape);
  const result = hasStrides(y, strides) ? y : steps.temporary({ dtype: y.dtype, shape: y.shape, strides });
  const channelsLast = { ...node, outputs: [result] };
  if (variant) prepareWinograd(steps, channelsLast, variant, transposed);
  else if (name === "depthwise") prepareDepthwise(steps, channelsLast, transposed);
  else if (name === "transposed") prepareTransposed(steps, channelsLast);
  else prepareDirect(steps, channelsLast);
  if (result !== y) steps.copy(result, y);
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
