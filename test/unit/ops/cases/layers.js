import { booleans, fixed, floats, given, integers, op } from "../case.js";

/** By the number of spatial dimensions. */
const SIZES = { 1: [7], 2: [5, 4], 3: [3, 4, 3] };
const DIMS = [1, 2, 3];
const POSITIVE = { low: 0.5, high: 2 };
const AFFINE = { weight: floats([4]), bias: floats([4]) };
const HEADS = [floats([2, 2, 3, 4]), floats([2, 2, 5, 4]), floats([2, 2, 5, 2])];

const kernel = (dims) => [2, 3, 2].slice(0, dims);

export const cases = [
  op("nn.linear", [floats([2, 2, 3]), floats([4, 3]), floats([4])]),
  op("nn.linear", [floats([3]), floats([2, 3]), null]),
  op("nn.linear", [floats([0, 3]), floats([2, 3]), floats([2])]),
  op("nn.embedding", [integers([2, 3], 0, 4), floats([4, 2])]),
  op("nn.embedding", [integers([], 0, 4, "int32"), floats([4, 2])]),
  op("nn.embedding", [integers([0], 0, 4), floats([4, 2])]),
  op("nn.embedding", [given([3, 0, 3], "int64"), floats([4, 2]), { paddingIdx: -1 }], { differences: false }),

  ...DIMS.flatMap((dims) => {
    const image = floats([1, 2, ...SIZES[dims]]);
    const item = floats([2, ...SIZES[dims]]);
    const small = floats([2, 2, ...kernel(dims)]);
    return [
      op(`nn.conv${dims}d`, [image, floats([3, 2, ...kernel(dims)]), floats([3]), { stride: 2, padding: 1 }]),
      op(`nn.conv${dims}d`, [item, floats([2, 1, ...kernel(dims)]), { padding: "same", groups: 2 }]),
      op(`nn.convTranspose${dims}d`, [small, floats([2, 1, ...kernel(dims)]), floats([2]), { groups: 2 }]),
      op(`nn.convTranspose${dims}d`, [
        small,
        floats([2, 1, ...kernel(dims)]),
        { stride: 2, padding: 1, outputPadding: 1 },
      ]),
      ...["max", "avg"].flatMap((kind) => [
        op(`nn.${kind}Pool${dims}d`, [item, 2]),
        op(`nn.${kind}Pool${dims}d`, [image, 3, 2, { padding: 1, ceilMode: true }]),
      ]),
      op(`nn.avgPool${dims}d`, [image, 2, { padding: 1, countIncludePad: false }]),
      op(`nn.maxPool${dims}d`, [image, 2, { stride: 1, dilation: 2 }]),
      ...["Max", "Avg"].flatMap((kind) => [
        op(`nn.adaptive${kind}Pool${dims}d`, [image, kernel(dims)]),
        op(`nn.adaptive${kind}Pool${dims}d`, [item, 1]),
      ]),
    ];
  }),
  op("nn.conv2d", [floats([1, 2, 5, 4]), floats([2, 2, 2, 2]), { dilation: [2, 1], stride: [1, 2] }]),
  op("nn.conv2d", [floats([0, 2, 3, 3]), floats([1, 2, 2, 2]), floats([1])]),
  op("nn.maxPool2d", [floats([0, 2, 2, 2]), 2]),

  ...[true, false].map((training) =>
    op("nn.batchNorm", [floats([2, 4, 3]), fixed(floats([4])), fixed(floats([4], POSITIVE)), { ...AFFINE, training }]),
  ),
  op("nn.batchNorm", [floats([5, 2]), null, null, { training: true, eps: 0.1 }]),
  op("nn.layerNorm", [floats([2, 3, 4]), [4], AFFINE]),
  op("nn.layerNorm", [floats([2, 3, 2]), [3, 2], { eps: 0.1 }]),
  op("nn.layerNorm", [floats([0, 4]), [4], AFFINE]),
  op("nn.rmsNorm", [floats([3, 4]), [4], { weight: floats([4]) }]),
  op("nn.groupNorm", [floats([2, 4, 3]), 2, AFFINE]),
  ...[2, 3].map((size) => op("nn.localResponseNorm", [floats([1, 4, 2, 2]), size, { alpha: 0.5, beta: 0.6, k: 2 }])),
  op("nn.normalize", [floats([2, 3])]),
  op("nn.normalize", [floats([2, 3]), { p: 1, dim: 0 }]),

  op("nn.dropout", [floats([2, 3]), 0.5, { training: false }]),
  op("nn.dropout", [floats([2, 3]), 1]),
  op("nn.dropout2d", [floats([1, 2, 2, 1]), 0]),
  op("nn.interpolate", [floats([1, 2, 2, 3]), { scaleFactor: 2 }]),
  op("nn.interpolate", [floats([1, 2, 3]), { size: 5, mode: "linear", alignCorners: true }]),
  ...["bilinear", "bicubic", "area"].map((mode) =>
    op("nn.interpolate", [floats([1, 1, 3, 4]), { size: [4, 3], mode }]),
  ),

  ...[{}, { isCausal: true }, { attnMask: booleans([3, 5]), scale: 0.3 }, { attnMask: floats([2, 1, 3, 5]) }].map(
    (options) => op("nn.scaledDotProductAttention", [...HEADS, options]),
  ),
  op("nn.scaledDotProductAttention", [floats([4, 2, 2]), floats([2, 3, 2]), floats([2, 3, 2]), { enableGqa: true }]),
  op("nn.scaledDotProductAttention", [
    floats([4, 2, 2]),
    floats([2, 3, 2]),
    floats([2, 3, 2]),
    { enableGqa: true, dropoutP: 1 },
  ]),

  ...["bilinear", "nearest", "bicubic"].flatMap((mode) =>
    ["zeros", "border", "reflection"].map((paddingMode, i) =>
      op("nn.gridSample", [
        floats([2, 2, 3, 4]),
        floats([2, 2, 3, 2], { low: -1.6, high: 1.6 }),
        { mode, paddingMode, alignCorners: i === mode.length % 3 },
      ]),
    ),
  ),
  op("nn.gridSample", [
    floats([1, 2, 2, 3, 2]),
    floats([1, 2, 1, 2, 3], { low: -1.2, high: 1.2 }),
    { alignCorners: false },
  ]),

  op("nn.instanceNorm", [floats([2, 3, 5])]),
  op("nn.instanceNorm", [floats([2, 2, 3, 2]), { weight: floats([2]), bias: floats([2]), eps: 0.1 }]),
  op("nn.instanceNorm", [
    floats([2, 2, 3]),
    { runningMean: fixed(floats([2])), runningVar: fixed(floats([2], { low: 0.5 })), useInputStats: false },
  ]),
];
