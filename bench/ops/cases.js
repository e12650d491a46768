// What the sweep of ops times. test/unit/op-sweep.test.js fails when a public function has no case and no excuse here.
//
// A case's name starts with the function's own. `run` destructures the operands that it wants, from operands.js, and
// also gets the library and the dtype. A case with `operator` in place of `run` is an ONNX operator by itself.
import { operand as onHost } from "./operands.js";

const FLOAT32 = ["float32"];
const WIDE = ["float32", "float64"];
const FLOATS = [...WIDE, "float16"];
const INTEGERS = ["int32", "int64", "uint8"];
const NUMBERS = [...FLOATS, ...INTEGERS];
const BITS = [...INTEGERS, "bool"];
const ALL = [...NUMBERS, "bool"];
/** Ops that only move elements depend on their size alone. */
const SIZES = ["float32", "int64", "uint8"];
const KEYS = ["float32", "int64"];
const SQUARE = [1024, 1024];
const MILLION = 2 ** 20;
const PLAIN_NUMBERS = Array.from({ length: MILLION }, (_, i) => i / 8);

const one = (name, dtypes, run) => [{ name, dtypes, run }];
/** For results that cannot be compared, such as random ones. */
const unraced = (name, run) => [{ name, dtypes: FLOAT32, run, isRaced: false }];
const operator = (name, inputs, attributes, constants = {}) => [
  { name, dtypes: FLOAT32, operator: { inputs, attributes, constants } },
];

/** A case for each of `names`, whose `run` gets the name first. `variant` tells cases of one function apart. */
function each(names, dtypes, run, variant = "") {
  return names.split(" ").flatMap((name) => one(`${name} ${variant}`.trim(), dtypes, run.bind(undefined, name)));
}

const unary = (name, { x }) => x[name]();
const binary = (name, { x, y }) => x[name](y);
const layer = (name, { x }, { nn }) => nn[name](x);

const ELEMENTWISE = [
  each("neg abs sign square relu", NUMBERS, unary),
  each("floor ceil round trunc reciprocal exp expm1 sin cos tan atan sinh cosh tanh asinh", FLOATS, unary),
  each("erf sigmoid isnan isinf isfinite nanToNum", FLOATS, unary),
  each("sqrt rsqrt log log1p log2 log10 acosh lgamma", FLOATS, (name, { positive }) => positive[name]()),
  each("asin acos atanh", FLOATS, (name, { fraction }) => fraction[name]()),
  each("sin cos", FLOAT32, (name, { angle }) => angle[name](), "of large angles"),
  each("add sub mul div floorDivide remainder fmod maximum minimum lt le gt ge", NUMBERS, binary),
  each("eq ne", ALL, binary),
  each("atan2 logaddexp isclose", FLOATS, binary),
  each("allclose equal", KEYS, (name, { x }) => x[name](x)),
  each("logicalAnd logicalOr logicalXor", ["bool"], binary),
  each("logicalNot", ["bool"], unary),
  each("bitwiseAnd bitwiseOr bitwiseXor", BITS, binary),
  each("bitwiseNot", BITS, unary),
  each("bitwiseLeftShift bitwiseRightShift", INTEGERS, (name, { x, small }) => x[name](small)),
  each("add mul eq clampMin clampMax", KEYS, (name, { x }) => x[name](3), "a number"),
  one("add a row", KEYS, ({ x, row }) => x.add(row)),
  one("add a column", KEYS, ({ x, column }) => x.add(column)),
  one("pow", FLOATS, ({ positive, y }) => positive.pow(y)),
  one("pow whole", ["int32", "int64"], ({ positive, small }) => positive.pow(small)),
  [2, 3, 0.5, 1.7].flatMap((power) => one(`pow ${power}`, FLOAT32, ({ positive }) => positive.pow(power))),
  one("clamp", NUMBERS, ({ x }) => x.clamp(1, 3)),
  one("where", ALL, ({ mask, x, y }, { lw }) => lw.where(mask, x, y)),
  one("maskedFill", SIZES, ({ x, mask }) => x.maskedFill(mask, 1)),
  each("lerp addcmul addcdiv", FLOAT32, (name, { x, y, z }) => x[name](y, z)),
  each("gelu silu hardswish", FLOATS, layer),
  each("elu selu glu hardsigmoid hardtanh leakyRelu logsigmoid mish relu6 softplus", FLOAT32, layer),
  // These export as several nodes, so the operators themselves have rows too.
  "Elu Selu LeakyRelu HardSigmoid Softplus Softsign Mish IsNaN IsInf Sign Trilu"
    .split(" ")
    .flatMap((name) => operator(name, ["x"])),
  operator("PRelu", ["x", "row"]),
  one("prelu", FLOAT32, ({ image, channel }, { nn }) => nn.prelu(image, channel)),
  ALL.flatMap((target) =>
    one(
      `to ${target} from`,
      ALL.filter((dtype) => dtype !== target),
      ({ small }) => small.to(target),
    ),
  ),
];

const TRANSFERS = [
  one("tensor from bytes", ALL, (_, { lw, dtype }) => lw.tensor(onHost("small", "uint8").data, { dtype })),
  one("tensor from floats", ALL, (_, { lw, dtype }) => lw.tensor(onHost("small", "float32").data, { dtype })),
  one("tensor from an array", KEYS, (_, { lw, dtype }) => lw.tensor(PLAIN_NUMBERS, { dtype })),
  one("dataSync", FLOATS, ({ x }) => x.dataSync()),
];

const CREATION = [
  one("arange", [...WIDE, "int32", "int64"], (_, { lw, dtype }) => lw.arange(MILLION, { dtype })),
  operator("Range", ["zero", "million", "unit"]),
  one("linspace", WIDE, (_, { lw, dtype }) => lw.linspace(0, 1, MILLION, { dtype })),
  each("zeros ones", SIZES, (name, _, { lw, dtype }) => lw[name](SQUARE, { dtype })),
  one("full", ALL, (_, { lw, dtype }) => lw.full(SQUARE, 1, { dtype })),
  one("eye", KEYS, (_, { lw, dtype }) => lw.eye(1024, { dtype })),
  one("oneHot", ["int64"], ({ rows }, { lw }) => lw.oneHot(rows, 1024)),
  unraced("rand", (_, { lw }) => lw.rand(SQUARE)),
  unraced("randn", (_, { lw }) => lw.randn(SQUARE)),
  unraced("randint", (_, { lw }) => lw.randint(100, SQUARE)),
  unraced("randperm", (_, { lw }) => lw.randperm(MILLION)),
  unraced("bernoulli", ({ fraction }) => fraction.bernoulli()),
  unraced("multinomial", ({ fraction }) => fraction.multinomial(1)),
  unraced("dropout", ({ x }, { nn }) => nn.dropout(x)),
  unraced("dropout2d", ({ image }, { nn }) => nn.dropout2d(image)),
];

const MOVES = [
  one("clone", ALL, ({ x }) => x.clone()),
  one("contiguous transposed", SIZES, ({ x }) => x.t().contiguous()),
  one("contiguous channels last", SIZES, ({ image }) => image.permute(0, 2, 3, 1).contiguous()),
  one("contiguous every other", SIZES, ({ x }) => x.slice(1, 0, 1024, 2).contiguous()),
  one("contiguous expanded", SIZES, ({ column }) => column.expand(SQUARE).contiguous()),
  each("cat stack", SIZES, (name, { x, y }, { lw }) => lw[name]([x, y], 1)),
  one("flip", SIZES, ({ vector }) => vector.flip(0)),
  [0, 1].flatMap((dim) => one(`flip dim ${dim}`, SIZES, ({ x }) => x.flip(dim))),
  one("unfold", FLOAT32, ({ vector }) => vector.unfold(0, 400, 160)),
  one("roll", SIZES, ({ x }) => x.roll(100, 1)),
  each("tile repeat", SIZES, (name, { x }) => x[name](1, 2)),
  one("repeatInterleave", SIZES, ({ vector }) => vector.repeatInterleave(2)),
  one("repeatInterleave by counts", SIZES, ({ vector, counts }) => vector.repeatInterleave(counts)),
  ["constant", "reflect", "replicate", "circular"].flatMap((mode) => [
    ...one(`pad ${mode} sound`, FLOAT32, ({ sound }) => sound.pad([200, 200], { mode })),
    ...one(`pad ${mode}`, SIZES, ({ image }) => image.pad([2, 2, 2, 2], { mode })),
  ]),
  each("pixelShuffle pixelUnshuffle", FLOAT32, (name, { image }, { lw }) => lw[name](image, 2)),
  each("tril triu", KEYS, unary),
  each("diag diagEmbed", FLOAT32, (name, { row }) => row[name]()),
  one("diff", KEYS, ({ x }) => x.diff()),
];

const resized = (name, operand, options, dtypes = FLOAT32) =>
  one(`interpolate ${name}`, dtypes, (operands, { nn }) => nn.interpolate(operands[operand], options));

const WINDOWS = [
  resized("linear sound", "sound", { scaleFactor: 2, mode: "linear" }),
  // onnxruntime finds its positions in float32, which here misses by a sixteenth of a sample.
  unraced("interpolate linear sound to an odd size", ({ sound }, { nn }) =>
    nn.interpolate(sound, { size: 1_000_003, mode: "linear" }),
  ),
  resized("nearest sound", "sound", { scaleFactor: 2 }),
  resized("linear", "signals", { scaleFactor: 2, mode: "linear" }),
  resized("nearest", "image", { scaleFactor: 2 }, ["float32", "uint8"]),
  resized("bilinear", "image", { scaleFactor: 2, mode: "bilinear" }),
  resized("bilinear down", "image", { size: 50, mode: "bilinear" }),
  resized("antialiased", "image", { size: 50, mode: "bilinear", antialias: true }),
  resized("bicubic", "image", { size: 150, mode: "bicubic" }),
  resized("trilinear", "volume", { size: 40, mode: "trilinear" }),
  ["sound", "signals", "image", "volume"].flatMap((operand) => {
    const rank = { image: 2, volume: 3 }[operand] ?? 1;
    const pool =
      (size) =>
      (name, operands, { nn }) =>
        nn[name](operands[operand], size);
    return [
      ...each(`maxPool${rank}d avgPool${rank}d`, operand === "image" ? WIDE : FLOAT32, pool(2), operand),
      ...each(`adaptiveMaxPool${rank}d adaptiveAvgPool${rank}d`, FLOAT32, pool(1), operand),
    ];
  }),
  each("maxPool2d avgPool2d", FLOAT32, (name, { image }, { nn }) => nn[name](image, 3, 1, { padding: 1 }), "3×3"),
  one("gridSample", FLOAT32, ({ image, grid }, { nn }) => nn.gridSample(image, grid)),
  operator("GridSample", ["image", "grid"]),
  operator("GridSample of a photo", ["photo", "photoGrid"]),
  operator(
    "NonMaxSuppression",
    ["boxes", "scores"],
    {},
    { most: ["int64", [], [10_000]], iou: ["float32", [], [0.5]] },
  ),
  operator("RoiAlign", ["image", "regions", "regionImages"], { output_height: 7, output_width: 7, sampling_ratio: 2 }),
  operator("RoiAlign adaptive", ["image", "regions", "regionImages"], { output_height: 7, output_width: 7 }),
];

const REDUCTIONS = [
  each("sum amax", ALL, unary),
  each("sum amax amin argmax argmin", NUMBERS, (name, { x }) => x[name](1), "of rows"),
  each("sum amax argmax", NUMBERS, (name, { x }) => x[name](0), "of columns"),
  each("sum amax argmax softmax", FLOAT32, (name, { triples }) => triples[name](1), "of triples"),
  each("max min", KEYS, (name, { x }) => x[name](1)),
  each("mean var std norm logsumexp softmax logSoftmax", FLOATS, (name, { x }) => x[name](1)),
  each("mean softmax", FLOAT32, (name, { x }) => x[name](0), "of columns"),
  each("nansum nanmean countNonzero", FLOAT32, unary),
  each("prod cumprod", WIDE, (name, { nearOne }) => nearOne[name](1)),
  each("any all", ["bool"], (name, { x }) => x[name](1)),
  one("dot", FLOAT32, ({ vector }) => vector.dot(vector)),
  one("outer", FLOAT32, ({ row }) => row.outer(row)),
  one("cross", FLOAT32, ({ triples }) => triples.cross(triples, 1)),
  each("layerNorm rmsNorm", FLOATS, (name, { x, row }, { nn }) => nn[name](x, 1024, { weight: row })),
  one("batchNorm", FLOAT32, ({ image, channel }, { nn }) => nn.batchNorm(image, channel, channel)),
  one("groupNorm", FLOAT32, ({ image }, { nn }) => nn.groupNorm(image, 8)),
  each("instanceNorm normalize", FLOAT32, (name, { image }, { nn }) => nn[name](image)),
  operator("LRN", ["image"], { size: 5 }),
  one("localResponseNorm", FLOAT32, ({ image }, { nn }) => nn.localResponseNorm(image, 5)),
  each("cosineSimilarity l1Loss mseLoss huberLoss smoothL1Loss", FLOAT32, (name, { x, y }, { nn }) => nn[name](x, y)),
  each("crossEntropy nllLoss", FLOAT32, (name, { x, rows }, { nn }) => nn[name](x, rows)),
  each("binaryCrossEntropy binaryCrossEntropyWithLogits klDiv", FLOAT32, (name, { fraction }, { nn }) =>
    nn[name](fraction, fraction),
  ),
  one("marginRankingLoss", FLOAT32, ({ x, y, z }, { nn }) => nn.marginRankingLoss(x, y, z)),
  one("cosineEmbeddingLoss", FLOAT32, ({ x, y, row }, { nn }) => nn.cosineEmbeddingLoss(x, y, row.sign())),
];

const SELECTION = [
  one("cumsum", [...WIDE, "int64"], ({ x }) => x.cumsum(1)),
  one("cumsum of columns", FLOAT32, ({ x }) => x.cumsum(0)),
  each("sort argsort median unique", KEYS, (name, { vector }) => vector[name]()),
  each("sort median mode", FLOAT32, (name, { x }) => x[name](1), "of rows"),
  each("topk kthvalue", KEYS, (name, { x }) => x[name](10)),
  operator("TopK of rows", ["x"], {}, { k: ["int64", [1], [10]] }),
  operator("TopK", ["vector"], {}, { k: ["int64", [1], [50]] }),
  one("quantile", FLOAT32, ({ vector }) => vector.quantile(0.3)),
  one("histc", FLOAT32, ({ x }) => x.histc(100)),
  one("bincount", ["int64"], ({ counts }) => counts.bincount()),
  one("nonzero", ["float32", "bool"], ({ small }) => small.nonzero()),
  operator("NonZero", ["small"]),
  operator("Unique", ["small"]),
  operator("GatherND", ["x", "pairs"]),
  operator("ScatterND", ["x", "pairs", "vector"], { reduction: "add" }),
  one("maskedSelect", SIZES, ({ x, mask }) => x.maskedSelect(mask)),
  one("searchsorted", FLOAT32, ({ ascending, x }, { lw }) => lw.searchsorted(ascending, x)),
  one("bucketize", FLOAT32, ({ x, ascending }, { lw }) => lw.bucketize(x, ascending)),
  one("isin", KEYS, ({ x, row }, { lw }) => lw.isin(x, row)),
  [0, 1].flatMap((dim) => one(`indexSelect dim ${dim}`, SIZES, ({ x, rows }) => x.indexSelect(dim, rows))),
  one("index", FLOAT32, ({ x, rows }) => x.index(rows)),
  one("embedding", FLOAT32, ({ rows, x }, { nn }) => nn.embedding(rows, x)),
  one("embeddingBag", FLOAT32, ({ rows, x }, { nn }) => nn.embeddingBag(rows.view(32, 32), x)),
  one("gather", SIZES, ({ x, index }) => x.gather(1, index)),
  one("take", FLOAT32, ({ x, index }) => x.take(index)),
  one("takeAlongDim", FLOAT32, ({ x, index }) => x.takeAlongDim(index, 1)),
  each("scatter scatterAdd", KEYS, (name, { x, index, y }) => x[name](1, index, y)),
  one("scatterReduce", FLOAT32, ({ x, index, y }) => x.scatterReduce(1, index, y, "amax")),
  each("indexAdd indexCopy", FLOAT32, (name, { x, rows, y }) => x[name](0, rows, y)),
  one("indexFill", FLOAT32, ({ x, rows }) => x.indexFill(0, rows, 1)),
];

export const CASES = [ELEMENTWISE, TRANSFERS, CREATION, MOVES, WINDOWS, REDUCTIONS, SELECTION].flat(2);

/** The public functions that have no case, by the reason. Those that end in `_` write another's result in place. */
export const NOT_SWEPT = {
  "They compute nothing": `constructor shape ndim dim size numel dtype device isContiguous requiresGrad grad retainGrad
    backward detach derive update isDisposed dispose compile createDevice defaultDevice defineOp enableGrad getRngState init
    isGradEnabled keep manualSeed noGrad profile scope setPrintoptions setRngState buffer checkpoint parameter empty`,
  "They read as dataSync does, and some then make an object of each element":
    "data toArray toArrayAsync item itemAsync toAsync toString toJSON",
  "They are views": `reshape view reshapeAs flatten unflatten squeeze unsqueeze permute transpose t T mT movedim expand expandAs
    slice narrow select split chunk unbind diagonal meshgrid`,
  "They are another case by another name": `typeAs float double half bfloat16 int long bool emptyLike fullLike onesLike
    zerosLike randLike randnLike variance trace padSequence`,
  "Their work grows faster than their elements, and the main benchmark has their kernels": `matmul mm bmm mv det inverse cov
    corrcoef cdist einsum solve svd tensordot linear conv1d conv2d conv3d convTranspose1d convTranspose2d convTranspose3d
    ctcLoss scaledDotProductAttention`,
};
