// Every row of the benchmark, as plain data that can be sent to another process or to a page.
import { convolutionShapes, describeConvolution } from "./runner/convolutions.js";

const ONNX_ENGINES = ["lanewise", "onnxruntime-web", "onnxruntime-native"];
const WEB_ENGINES = ["lanewise", "onnxruntime-web"];
const TENSOR_ENGINES = ["lanewise", "tfjs-wasm", "jax-js"];
const QUANTIZED_COSINE = 0.99;
const SWEEP_SIZES = [64, 67, 97, 128, 211, 256, 509, 512, 1021, 1024, 1531, 2048];

/** A model from test/reference/SCRIPT.py, timed from host arrays to host arrays. */
function model(group, title, script, name, caseName, ...moreEngines) {
  const engines = [...ONNX_ENGINES, ...moreEngines];
  const leastCosine = /-int\d\b/.test(name) ? QUANTIZED_COSINE : undefined;
  return { id: name, group, title, kind: "model", engines, script, name, caseName, leastCosine };
}

/** A model of task_models.py, with its published weights. */
function shipped(title, name, caseName, options) {
  return { ...model("shipped", title, "task_models", name, caseName), ...options };
}

/** One operation of runner/operations.js, on tensors that are already on the device. */
function operation(id, title, name, shapes, options) {
  return { id, group: "ops", title, kind: "operation", engines: TENSOR_ENGINES, name, shapes, ...options };
}

/** `layout` has an N for an operand stored by rows and a T for one stored by columns, as in BLAS. */
function product(size, layout) {
  const square = [size, size];
  const options = {
    group: "sweep",
    engines: ["lanewise", "fma-limit"],
    size,
    layout,
    flops: 2 * size ** 3,
    weight: 0.2,
  };
  return operation(`matmul-${size}-${layout}`, `${size}³ ${layout}`, "matmul", [square, square], options);
}

/** A model of one convolution, timed from host arrays to host arrays. Its folder is named after all of its shape. */
function convolution(shape, index) {
  const title = describeConvolution(shape);
  const folder = `.cache/bench/convolutions/${JSON.stringify(Object.values(shape)).replace(/\W+/g, "-").slice(1, -1)}`;
  const row = { id: `conv-${index}`, group: "convolutions", title, kind: "convolution", weight: 0.05 };
  return { ...row, engines: WEB_ENGINES, shape, folder };
}

/** The first of these rows is the unit in which the others are also given. */
function numerical(id, title, name, shapes, dtype, ...peers) {
  const engines = ["lanewise", "numpy", ...peers];
  return operation(id, title, name, shapes, { group: "numerical", engines, dtype, layout: "NN", weight: 0.5 });
}

function training(network, title, ...peers) {
  return {
    id: `train-${network}`,
    group: "training",
    title,
    kind: "training",
    engines: ["lanewise", "lanewise-eager", "pytorch", ...peers],
    network,
  };
}

function gpt(network, title, dropout) {
  const sizes = { layers: 4, width: 128, heads: 4, vocabulary: 96, sequences: 24, length: 64 };
  return { ...training(network, title), gpt: { ...sizes, dropout } };
}

/** A cost that shows only once for each process or shape, so `method` of the runner measures it in its own way. */
function firstTime(id, title, method, base, options) {
  return { ...base, id, group: "startup", title, method, engines: WEB_ENGINES, ...options };
}

function decoding(title, script, name, options) {
  const base = model("decoding", title, script, name, "next");
  return firstTime(`decode-${name}`, title, "decode", base, { group: "decoding", ...options });
}

/** A model of dynamic_models.py. Unless `options` names a case, the row runs all of them in order. */
function dynamic(id, title, name, options) {
  return { ...model("dynamic", title, "dynamic_models", name), id, engines: WEB_ENGINES, ...options };
}

/** vad-web calls onnxruntime-web's API, and so does this. */
function silero(name, title, carried) {
  return dynamic(name, title, name, { kind: "stream", carried, throughOrt: true });
}

function cacheWrite(capacity) {
  const title = `A compiled write of one token into a cache of 8 × ${capacity.toLocaleString("en")} × 128`;
  return { id: `write-${capacity}`, group: "dynamic", title, kind: "cacheWrite", engines: ["lanewise"], capacity };
}

/** SmolLM2-135M from a GGUF file: a prompt of `length` tokens, or `decoded` tokens after one. Times are for a token. */
function language(id, title, format, length, decoded, engines) {
  const name = "smollm2-135m-gguf";
  const file = { script: "language_models", name, path: `.cache/models/${name}/${format}.gguf` };
  return { id, group: "llm", title, kind: "language", engines, ...file, length, decoded, unit: "tokens/s" };
}

const LLM_ENGINES = ["lanewise", "lanewise-plain", "wllama", "llama.cpp"];

const SQUARE = [1024, 1024];
const MEDIUM = [512, 512];
const resnet50 = model("float", "ResNet-50", "vision_models", "resnet50", "photo", "litert");
const mobilenet = model("float", "MobileNetV2", "vision_models", "mobilenetv2", "photo", "litert");
const minilm = model("float", "MiniLM-L6, 128 tokens", "text_models", "minilm", "tokens128");

export const WORKLOADS = [
  { ...model("float", "GEMM 1024³", "gemm_model", "gemm1024", "random", "litert", "fma-limit"), flops: 2 * 1024 ** 3 },
  model("float", "ResNet-18", "vision_models", "resnet18", "photo"),
  resnet50,
  mobilenet,
  minilm,

  model("int8", "ResNet-50, int8", "vision_models", "resnet50-int8", "photo", "litert"),
  model("int8", "MobileNetV2, int8", "vision_models", "mobilenetv2-int8", "photo", "litert"),
  model("int8", "MiniLM-L6, int8", "text_models", "minilm-int8", "tokens128"),

  model("int8-weights", "ResNet-50, int8, random", "vision_models", "resnet50-random-int8", "photo"),
  model("int8-weights", "MobileNetV2, int8, published", "vision_models", "mobilenetv2-published-int8", "photo"),
  model("int8-weights", "MiniLM-L6, int8, random", "text_models", "minilm-random-int8", "tokens128"),

  shipped("Piper, 1.9 s of speech", "piper", "long"),
  // Its vocoder reads the phases of an STFT, which flip between π and −π with the rounding.
  shipped("Kokoro, 1.5 s of speech", "kokoro", "short", { leastCosine: 0.985 }),
  shipped("wav2vec2-base, 1.9 s of speech", "wav2vec2", "speech"),
  shipped("DETR, ResNet-50, 320 × 480", "detr", "cat"),
  shipped("DINOv2-small, 224 × 224", "dinov2", "cat"),

  model("untuned", "EfficientNet-B0", "untuned_models", "untuned-efficientnet", "photo"),
  model("untuned", "U-Net", "untuned_models", "untuned-unet", "photo"),
  model("untuned", "ViT-S/16", "untuned_models", "untuned-vit", "photo"),
  model("untuned", "whisper-tiny encoder", "untuned_models", "untuned-whisper", "noise"),
  model("untuned", "LSTM, 2 × 256, both ways, 100 steps", "untuned_models", "untuned-lstm", "noise"),
  model("untuned", "GRU, 2 × 256, both ways, 100 steps", "untuned_models", "untuned-gru", "noise"),

  // Its time is that of reading the weights, which differs by a third from one loading to the next.
  decoding("distilgpt2", "task_models", "distilgpt2", { rounds: 3 }),
  decoding("distilgpt2, int4", "int4_model", "distilgpt2-int4"),
  decoding("SmolLM2-135M, int4", "dynamic_models", "smollm2-int4", { throughOrt: true }),

  ...["Q4_0", "Q4_K_M", "Q8_0"].flatMap((format) => [
    language(`prompt-${format}`, `${format}, prompt`, format, 128, undefined, LLM_ENGINES),
    language(`decode-${format}`, `${format}, decoding`, format, 128, 8, [...LLM_ENGINES, "memory-limit"]),
  ]),
  // wllama would take minutes to get there.
  language("long-context", "Q4_0, decoding after 2,048 tokens", "Q4_0", 2048, 8, ["lanewise", "llama.cpp"]),

  silero("silero-v6", "Silero VAD v6, a frame of 32 ms", { state: "stateN" }),
  silero("silero-legacy", "Silero VAD, legacy, a frame of 96 ms", { h: "hn", c: "cn" }),
  dynamic("branches", "Eight 32-wide layers behind an `If`", "branches", { kind: "stream", carried: {} }),
  dynamic("loop", "A `Loop` of 10,000 small turns", "loop", { caseName: "turns10000" }),
  dynamic("new-step", "SmolLM2-135M, int4: a step at a new length, over the same step repeated", "smollm2-int4", {
    method: "newStepRatio",
    caseName: "next",
    throughOrt: true,
    isRelative: true,
    unit: "×",
  }),
  dynamic("first-queries", "MiniLM-L6, int8, just loaded: 5 to 20 tokens, each length new", "minilm-int8-queries", {
    method: "eachCaseOnce",
    inFreshProcess: true,
    rounds: 5,
  }),
  dynamic("fixed-width", "MobileNetV2 at 128 × 224", "any-width", { caseName: "width224" }),
  dynamic("new-width", "MobileNetV2 at 128 × 192 to 256, each width new", "any-width", {
    method: "eachCaseOnce",
    rounds: 3,
  }),
  dynamic("trees-one-row", "XGBoost, 500 trees: one row", "trees-500", { script: "tabular_models", caseName: "one" }),
  dynamic("trees-many-rows", "XGBoost, 500 trees: 10,000 rows", "trees-500", {
    script: "tabular_models",
    caseName: "many",
  }),
  cacheWrite(256),
  cacheWrite(4096),

  operation("matmul", "matmul", "matmul", [SQUARE, SQUARE], { layout: "NN" }),
  operation("sum", "sum", "sum", [SQUARE]),
  operation("column-sum", "column sum", "columnSum", [SQUARE]),
  operation("softmax", "softmax", "softmax", [SQUARE]),
  operation("exp", "exp", "exp", [SQUARE]),
  operation("transpose", "transpose", "transpose", [SQUARE]),
  operation("tiny-add", "add, 16 elements", "add", [[16], [16]], { repeats: 1000, engines: ["lanewise", "tfjs-wasm"] }),

  numerical("matmul-float32", "Product of 512², float32", "matmul", [MEDIUM, MEDIUM], "float32"),
  numerical("matmul-float64", "Product of 512², float64", "matmul", [MEDIUM, MEDIUM], "float64"),
  numerical("inv", "Inverse of 512², float64", "inv", [MEDIUM], "float64"),
  numerical("svd", "SVD of 256², float64", "svd", [[256, 256]], "float64"),
  numerical("svd-900", "SVD of 900 × 8, float64, with a square U", "svd", [[900, 8]], "float64"),
  numerical("svd-1800", "SVD of 1,800 × 8, whose U is four times as large", "svd", [[1800, 8]], "float64"),
  numerical("fft", "256 FFTs of 1,024 complex points, float32", "fft", [[256, 1024, 2]], "float32", "fft.js"),

  ...SWEEP_SIZES.flatMap((size) => ["NN", "NT", "TN", "TT"].map((layout) => product(size, layout))),

  ...convolutionShapes().map(convolution),

  training("cnn", "CNN, Adam"),
  training("mlp", "784-256-10, SGD", "tfjs-wasm"),
  gpt("gpt", "GPT, AdamW", 0),
  gpt("gpt-dropout", "GPT, AdamW, dropout of 0.1", 0.1),

  firstTime("new-length", "Extra time for a new sequence length, MiniLM-L6", "newLengthCost", minilm, {
    isRelative: true,
  }),
  firstTime("cold-start", "From import to the first result, MobileNetV2", "coldStart", mobilenet, {
    inFreshProcess: true,
    rounds: 5,
  }),
  firstTime("peak-memory", "Peak resident memory, ResNet-50", "peakMemory", resnet50, {
    inFreshProcess: true,
    unit: "MB",
  }),
];

export const GPU_ENGINES = ["lanewise", "onnxruntime-web", "jax-js"];

/** A model's rows on WebGPU: from importing the engine to the first result, and then a warm run. */
export function gpuWorkloads(base) {
  const options = { engines: GPU_ENGINES, inFreshProcess: true };
  return [firstTime(`${base.id}-first`, base.title, "coldStart", base, options), { ...base, engines: GPU_ENGINES }];
}
