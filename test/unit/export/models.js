// What is exported and then run at other sizes. A shape such as "N 3 H W" names its dynamic axes; "int64 N T" also has
// a dtype. An axis takes the sizes of `SIZES`, the example's first, unless the entry gives others.
import * as lw from "lanewise";
import * as nn from "lanewise/nn";

/** Each axis has a size that the exporter does not trace at, past its sweep. */
export const SIZES = { N: [2, 1, 35], T: [5, 39, 1], S: [4, 1, 37], D: [4, 37, 5], H: [8, 5, 41], W: [6, 39, 4] };

/** The dimensions of a batch with 4 channels, by the number of spatial ones. */
const IMAGE = [undefined, "N 4 W", "N 4 H W", "N 4 D H W"];

const model = (name, make, ...shapes) => ({ name, make, shapes });
const formula = (run, ...shapes) => model(String(run).replace(/\s+/g, " ").slice(0, 100), () => run, ...shapes);
const sized = (sizes, entry) => ({ ...entry, sizes });

function layer(name, args, ...shapes) {
  return {
    ...model(`${name}(${JSON.stringify(args).slice(1, -1)})`, () => new nn[name](...args), ...shapes),
    layer: name,
  };
}

function stackOf(name, ...shapes) {
  const make = () => new nn[name](() => new nn[`${name}Layer`](8, 2, { dimFeedforward: 6 }), 2);
  return { ...model(name, make, ...shapes), layer: name };
}

/** A module around layers, for a forward that is not a chain of them. */
function network(layers, forward) {
  return Object.assign(new (class extends nn.Module {})(), layers, {
    forward: (...inputs) => forward(layers, ...inputs),
  });
}

const ACTIVATIONS = `Identity Dropout Dropout2d ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Mish Softplus Sigmoid
  LogSigmoid Tanh Hardtanh Hardsigmoid Hardswish Flatten`.split(/\s+/);

const windowed = [1, 2, 3].flatMap((dims) => [
  layer(`Conv${dims}d`, [4, 6, 3, { padding: 1, stride: 2, groups: 2 }], IMAGE[dims]),
  layer(`Conv${dims}d`, [4, 3, 2, { padding: "same", dilation: 3, bias: false }], IMAGE[dims]),
  layer(`ConvTranspose${dims}d`, [4, 2, 3, { stride: 2, padding: 1, outputPadding: 1 }], IMAGE[dims]),
  layer(`ConvTranspose${dims}d`, [4, 4, 2, { stride: 3, outputPadding: 2, groups: 2, dilation: 2 }], IMAGE[dims]),
  layer(`MaxPool${dims}d`, [2], IMAGE[dims]),
  layer(`MaxPool${dims}d`, [2, { stride: 3, padding: 1, dilation: 2, ceilMode: true }], IMAGE[dims]),
  layer(`AvgPool${dims}d`, [3, { stride: 2, padding: 1 }], IMAGE[dims]),
  layer(`AvgPool${dims}d`, [3, { stride: 2, padding: 1, ceilMode: true }], IMAGE[dims]),
  layer(`AvgPool${dims}d`, [2, { padding: 1, ceilMode: true, countIncludePad: false }], IMAGE[dims]),
  ...["Avg", "Max"].flatMap((kind) => [
    layer(`Adaptive${kind}Pool${dims}d`, [1], IMAGE[dims]),
    ...[2, 4].map((size) => layer(`Adaptive${kind}Pool${dims}d`, [size], `N 4${" 6".repeat(dims)}`)),
  ]),
  layer(`BatchNorm${dims}d`, [4], IMAGE[dims]),
]);

const upsampling = [
  ...["nearest", "nearest-exact", "bilinear", "bicubic"].flatMap((mode) =>
    [{ scaleFactor: 2 }, { scaleFactor: [1.5, 0.75] }, { size: [7, 10] }].map((amount) => ({ ...amount, mode })),
  ),
  { scaleFactor: 2, mode: "bilinear", alignCorners: true },
  { size: [5, 1], mode: "bicubic", alignCorners: true },
  { size: [1, 1], mode: "bilinear" },
  { scaleFactor: 0.5, mode: "bilinear", recomputeScaleFactor: true },
].map((options) => layer("Upsample", [options], IMAGE[2]));

const recurrent = ["RNN", "GRU", "LSTM"].flatMap((kind) => {
  const withState = ({ rnn }, x, state, lengths) =>
    rnn.forward(x, kind === "LSTM" ? [state, state.neg()] : state, { lengths: lengths.minimum(x.shape[0]) });
  const deep = () => network({ rnn: new nn[kind](3, 4, { bidirectional: true }) }, withState);
  return [
    layer(kind, [3, 4], "T N 3"),
    layer(kind, [3, 4, { numLayers: 2, bidirectional: true, batchFirst: true, bias: false }], "N T 3"),
    model(`${kind} with a state and lengths`, deep, "T N 3", "2 N 4", "int64 N"),
  ];
});

const LOSSES = [
  ...["MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss", "BCEWithLogitsLoss"].map((name) =>
    layer(name, [], "N 3", "N 3"),
  ),
  ...["CrossEntropyLoss", "NLLLoss"].map((name) => layer(name, [], "N 5", "int64 N")),
  layer("CrossEntropyLoss", [{ labelSmoothing: 0.1, ignoreIndex: 2 }], "N 5 W", "int64 N W"),
  layer("BCELoss", [], "unit N 3", "unit N 3"),
  layer("KLDivLoss", [{ reduction: "batchmean" }], "N 3", "unit N 3"),
  layer("MarginRankingLoss", [], "N", "N", "sign N"),
  layer("CosineEmbeddingLoss", [], "N 3", "N 3", "sign N"),
];

function cnn() {
  const features = [new nn.Conv2d(1, 4, 3), new nn.BatchNorm2d(4), new nn.ReLU(), new nn.MaxPool2d(2)];
  return new nn.Sequential(...features, new nn.Flatten(), new nn.Dropout(), new nn.Linear(36, 5));
}

/** Attention as people write it, with sizes read from `shape`. */
function languageModel() {
  const layers = { tokens: new nn.Embedding(5, 8), places: new nn.Embedding(64, 8), qkv: new nn.Linear(8, 24) };
  return network(layers, ({ tokens, places, qkv }, ids) => {
    const [batch, length] = ids.shape;
    const x = tokens.forward(ids).add(places.forward(lw.arange(length)));
    const [q, k, v] = qkv.forward(x).reshape([batch, length, 3, 2, 4]).permute([2, 0, 3, 1, 4]).unbind(0);
    const hidden = lw.ones([length, length], { dtype: "bool" }).triu(1);
    const weights = q.matmul(k.mT).div(2).maskedFill(hidden, -Infinity).softmax(-1);
    return weights
      .matmul(v)
      .transpose(1, 2)
      .reshape([batch * length, 8])
      .matmul(tokens.weight.T)
      .view(batch, length, 5);
  });
}

function patchEncoder() {
  const layers = {
    patches: new nn.Conv2d(3, 4, 4, { stride: 4 }),
    token: lw.scope(() => nn.parameter(lw.randn([1, 1, 4]))),
  };
  return network(layers, ({ patches, token }, x) => {
    const grid = patches.forward(x);
    const [batch, , rows, columns] = grid.shape;
    const tokens = lw.cat([token.expand([batch, -1, -1]), grid.flatten(2).transpose(1, 2)], 1).softmax(1);
    return [
      tokens.select(1, 0),
      tokens.slice(1, 1).reshape([batch, rows, columns, 4]),
      tokens.sum(1).div(rows * columns),
    ];
  });
}

function uNet() {
  const layers = { down: new nn.Conv2d(2, 2, 3, { stride: 2, padding: 1, paddingMode: "reflect" }) };
  return network(layers, ({ down }, x) => {
    const restored = nn.interpolate(down.forward(x), { size: x.shape.slice(2), mode: "bilinear" });
    return { joined: lw.cat([x, restored], 1) };
  });
}

const attending = (options, call) => () => network({ mha: new nn.MultiheadAttention(8, 2, options) }, call);

function overwrite(x) {
  const y = x.clone();
  const column = y.select(1, -1);
  y.slice(0, 1).mul_(3);
  y.T.select(0, 0).fill_(7);
  y.view(-1).add_(1);
  return [y, column, x];
}

export const MODELS = [
  ...ACTIVATIONS.map((name) => layer(name, [], IMAGE[2])),
  layer("GELU", [{ approximate: "tanh" }], "N 3"),
  layer("PReLU", [4], IMAGE[2]),
  ...["Softmax", "LogSoftmax", "GLU"].map((name) => layer(name, [1], IMAGE[1])),
  layer("Softmax", [-1], "N T"),
  layer("Flatten", [0, 2], IMAGE[2]),
  layer("Unflatten", [1, [2, 2]], IMAGE[1]),
  ...["3", "N 3", "N T 3"].map((shape) => layer("Linear", [3, 2], shape)),
  layer("Linear", [3, 2, { bias: false }], "N 3"),
  layer("Embedding", [5, 3], "int64 N T"),
  ...windowed,
  ...["reflect", "replicate", "circular"].map((paddingMode) =>
    layer("Conv2d", [4, 2, 3, { padding: 2, paddingMode }], IMAGE[2]),
  ),
  layer("Conv2d", [4, 2, 3], "4 H W"),
  ...upsampling,
  layer("Upsample", [{ scaleFactor: 3, mode: "linear" }], IMAGE[1]),
  layer("Upsample", [{ scaleFactor: 2, mode: "trilinear" }], IMAGE[3]),
  layer("Upsample", [{ size: 3, mode: "area" }], "N 2 8 6"),
  layer("Upsample", [{ size: 3, mode: "bicubic", antialias: true }], "N 2 8 6"),
  layer("PixelShuffle", [2], IMAGE[2]),
  sized({ H: [8, 74, 18], W: [6, 22, 2] }, layer("PixelUnshuffle", [2], IMAGE[2])),
  layer("BatchNorm1d", [4, { affine: false }], "N 4"),
  layer("BatchNorm2d", [4, { trackRunningStats: false }], IMAGE[2]),
  layer("LayerNorm", [4], "N T 4"),
  layer("LayerNorm", [[2, 4], { elementwiseAffine: false }], "N 2 4"),
  layer("RMSNorm", [4], "N T 4"),
  ...[1, 2, 4].map((groups) => layer("GroupNorm", [groups, 4], IMAGE[2])),
  layer("GroupNorm", [2, 8, { affine: false }], "N 8"),
  layer("LocalResponseNorm", [2, { alpha: 0.5 }], IMAGE[2]),
  ...recurrent,
  layer("RNN", [3, 4, { nonlinearity: "relu" }], "T 3"),
  layer("MultiheadAttention", [8, 2], "S N 8", "T N 8", "T N 8"),
  layer("TransformerEncoderLayer", [8, 2, { dimFeedforward: 6, batchFirst: true, activation: "gelu" }], "N T 8"),
  layer("TransformerDecoderLayer", [8, 2, { dimFeedforward: 6 }], "T N 8", "S N 8"),
  stackOf("TransformerEncoder", "T N 8"),
  stackOf("TransformerDecoder", "T N 8", "S N 8"),
  ...["RNNCell", "GRUCell", "LSTMCell"].map((name) => layer(name, [3, 4], "N 3")),
  layer("GRUCell", [3, 4], "N 3", "N 4"),
  ...[1, 2, 3].map((dims) =>
    layer(`InstanceNorm${dims}d`, [4, { affine: true, trackRunningStats: dims === 1 }], IMAGE[dims]),
  ),
  layer("EmbeddingBag", [5, 3], "int64 N T"),
  layer("EmbeddingBag", [5, 3, { mode: "max", paddingIdx: 0 }], "int64 N T"),
  layer("CosineSimilarity", [], "N 3", "N 3"),
  layer("CTCLoss", [{ zeroInfinity: true }], "6 N 5", "int64 N 4", "int64 N", "int64 N"),
  formula((x, grid) => nn.gridSample(x, grid), IMAGE[2], "N S 3 2"),
  formula((x, ids) => x.index("1:", ids, -1), "H 5 W", "int64 N"),
  formula((x, mask) => x.clone().indexPut_([mask, ":2"], 0), "N 3", "bool N"),
  model(
    "causal attention with padding",
    attending({ batchFirst: true }, ({ mha }, x, keyPaddingMask) =>
      mha.forward(x, x, x, { keyPaddingMask, isCausal: true, needWeights: false }),
    ),
    "N T 8",
    "bool N T",
  ),
  ...LOSSES,

  { ...model("a CNN", cnn, "N 1 8 8"), layer: "Sequential" },
  sized({ N: [1, 3, 39] }, model("a CNN, from an example of one item", cnn, "N 1 8 8")),
  model("a language model", languageModel, "int64 N T"),
  sized({ T: [2, 45, 1] }, model("a language model, from equal sizes", languageModel, "int64 N T")),
  sized({ T: [64, 11, 1] }, model("a language model, from its longest input", languageModel, "int64 N T")),
  model("a patch encoder", patchEncoder, "N 3 H W"),
  model("a U-Net", uNet, "N 2 H W"),
  model("writes through views", () => overwrite, "N 3"),

  formula((q, k) => nn.scaledDotProductAttention(q, k, k, { isCausal: true, enableGqa: true }), "N 4 S 3", "N 2 T 3"),
  formula((x) => [x.slice(1, 0, 9), x.slice(1, -3), x.slice(1, 1, -1, 2), x.select(1, -1), x.slice(1, 0, 2000)], "N T"),
  formula((x) => [x.slice(1, 0, Math.floor(x.shape[1] / 2)), x.narrow(1, x.shape[1] - 1, 1)], "N T"),
  formula((past, x) => lw.arange(past.shape[0], past.shape[0] + x.shape[0]).add(x), "T", "S"),
  sized(
    { T: [5, 47, 63] },
    formula((x) => [x.add(Math.floor((x.shape[0] + 1) / 16)), x.median(0).values], "T"),
  ),
  formula((past, x) => lw.ones([past.shape[0] + x.shape[0], 2]), "T", "S"),
  formula((x) => [x.mul(x.shape[1] ** -0.5), x.add(1 / x.numel()), x.sub(x.shape[0] * 0.3)], "N T"),
  formula((x) => [x.var(1), x.std([0, 1]), x.gt(0).all(1), x.logsumexp(0), x.argmax()], "N H"),
  formula((x) => [lw.linspace(-1, 1, x.shape[1]), lw.arange(0, x.shape[0], 0.5), lw.tensor(x.shape)], "N H"),
  formula((x) => [x.add(lw.linspace(0, 1, x.shape[0])), lw.linspace(3, -7, x.shape[0], { dtype: "float64" })], "T"),
  formula((x) => [x.flip([0, 1]), x.tril(-3), x.triu(2), lw.eye(x.shape[0]), x.cumsum(1)], "N T"),
  formula((x) => [x.roll(2, 1), x.roll(-1, 0)], "N T"),
  formula((x) => [x.sort(1).values, x.topk(3).indices, x.max(0).values], "N H"),
  formula((x) => [x.repeat([2, 3]), x.repeatInterleave(2, 1), lw.stack([x, x.neg()], 1), lw.zerosLike(x)], "N T"),
  formula((x) => x.split([1, x.shape[1] - 1], 1), "N H"),
  formula((x) => [lw.pad(x, [1, -2, 0, 1], { value: 3 }), lw.pad(x, [2, -1], { mode: "reflect" })], "N H"),
  formula((a, b) => [lw.einsum("bij,bkj->bik", a, b), a.reshape([-1, 3]).matmul(b.sum(0).T)], "N S 3", "N T 3"),
  formula(
    (x, ids) => [x.gather(1, ids), lw.oneHot(ids, 5), x.scatterAdd(1, ids, x.gather(1, ids))],
    "N 5",
    "int64 N T",
  ),
];
