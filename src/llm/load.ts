import { checkChoice, checkInteger, checkOptions } from "../core/arguments.js";
import type { Backend } from "../core/backend.js";
import { describe, fail } from "../core/errors.js";
import { numel } from "../core/shape.js";
import { backendFor } from "../device.js";
import { readGguf } from "../io/gguf.js";
import { JointProgress } from "../io/joint-progress.js";
import { expectFormat } from "../io/sniff.js";
import { type Source, type SourceFile, withSource } from "../io/source.js";
import { LOAD_OPTIONS, type LoadOptions } from "../io/stored.js";
import { isFloatFormat } from "../ops/stored/formats.js";
import { loadedFormat, QUANTIZE_TARGETS } from "../ops/stored/writer.js";
import type { DecoderSettings } from "./architecture.js";
import { BATCH_TOKENS, cacheBytes, positionsFor } from "./context.js";
import type { ModelDescription } from "./description.js";
import { describeFolder } from "./from-folder.js";
import { describeGguf } from "./from-gguf.js";
import { type Llm, type LlmInfo, LoadedLlm } from "./model.js";
import { bytesOnDevice, type FoundWeight, findWeights, loadDecoder } from "./weights.js";

/** How to load a language model. */
export interface LoadLlmOptions extends LoadOptions {
  /** The format that float matrices take as they load. Those that are already in blocks stay as they are. */
  quantize?: "q8_0" | "q4_0";
  /** How many tokens a context holds, prompt and reply together. By default the model's most, up to 4,096. */
  contextLength?: number;
  /** The other files of a folder or of a split GGUF file, by name. Without this they are looked for beside the source. */
  externalData?: Readonly<Record<string, Source>>;
}

const DEFAULT_CONTEXT_LENGTH = 4096;

/** Loads a GGUF file, or a Hugging Face model's folder. It checks the model before it reads any weight. */
export async function loadLlm(source: Source, options?: LoadLlmOptions): Promise<Llm> {
  const who = "loadLlm";
  const known = ["quantize", "contextLength", "externalData", ...LOAD_OPTIONS] as const;
  const { quantize, contextLength, externalData, device, onProgress, ...reading } = checkOptions(who, options, known);
  if (quantize !== undefined) checkChoice(who, "quantize", quantize, QUANTIZE_TARGETS);
  if (contextLength !== undefined) checkInteger(who, "contextLength", contextLength, 1);
  if (onProgress !== undefined && typeof onProgress !== "function") {
    fail("ARGUMENT", `${who}: onProgress must be a function, not ${describe(onProgress)}`);
  }

  const backend = backendFor(who, device);
  const progress = new JointProgress(onProgress);
  const opening = { siblings: externalData, sequential: true, inFolder: ["config.json"], onProgress: progress.report };
  let llm: Llm | undefined;
  try {
    await withSource(who, source, { ...reading, ...opening }, async (file) => {
      const model = await describeModel(file);
      const weights = findWeights(model, quantize);
      const info = infoOf(model, weights, contextLength);
      checkMemory(backend, model, weights, info);
      progress.expect([...new Set(weights.map(({ tensor }) => tensor.file))]);
      const decoder = await loadDecoder(backend, model, weights, positionsFor(info.contextLength));
      llm = new LoadedLlm(info, { backend, decoder, codec: model.codec, template: model.template });
    });
    progress.finish();
    return llm as Llm;
  } catch (error) {
    // The end of a download can still fail once the weights are in.
    llm?.dispose();
    throw error;
  }
}

async function describeModel(file: SourceFile): Promise<ModelDescription> {
  const format = await expectFormat(file, "a GGUF file or a model's folder", "gguf", "json");
  return format === "json" ? describeFolder(file) : describeGguf(file.label, await readGguf(file));
}

export function infoOf(model: ModelDescription, weights: readonly FoundWeight[], wantedLength?: number): LlmInfo {
  const { label, architecture, settings } = model;
  const { layers, vocabularySize, trainedLength } = settings;
  const contextLength = wantedLength ?? Math.min(trainedLength, DEFAULT_CONTEXT_LENGTH);
  if (contextLength > trainedLength) {
    fail(
      "LIMIT",
      `${label}: a contextLength of ${contextLength} is past the ${trainedLength} that the model was made for`,
    );
  }
  const counts = new Map<string, number>();
  for (const { matrix } of weights) {
    if (matrix) counts.set(loadedFormat(matrix), (counts.get(loadedFormat(matrix)) ?? 0) + matrix.rows * matrix.depth);
  }
  return Object.freeze({
    architecture,
    parameters: weights.reduce((sum, { tensor }) => sum + numel(tensor.shape), 0),
    layers,
    vocabularySize,
    contextLength,
    maxContextLength: trainedLength,
    formats: [...counts].sort(([, a], [, b]) => b - a).map(([format]) => format),
    weightBytes: weights.reduce((sum, weight) => sum + bytesOnDevice(weight), 0),
    cacheBytes: cacheBytes(settings, contextLength),
    hasChatTemplate: model.template !== undefined,
  });
}

/** A generous bound on what is neither weights nor cache: a batch's activations, the logits and the rope's tables. */
function workingBytes(settings: DecoderSettings, contextLength: number): number {
  const { width, feedForwardWidth, heads, headSize, vocabularySize } = settings;
  const activations = BATCH_TOKENS * 4 * (feedForwardWidth + width + heads * headSize);
  return 4 * (activations + 2 * vocabularySize + 2 * positionsFor(contextLength) * headSize);
}

function checkMemory(backend: Backend, model: ModelDescription, weights: readonly FoundWeight[], info: LlmInfo): void {
  const { weightBytes, cacheBytes, contextLength } = info;
  const needed = weightBytes + cacheBytes + workingBytes(model.settings, contextLength);
  const room = backend.maxBytes - backend.memory().liveBytes;
  if (needed <= room) return;
  const megabytes = (bytes: number): string => `${Number((bytes / 1e6).toPrecision(3))} MB`;
  const hasFloats = weights.some(({ matrix }) => matrix && isFloatFormat(loadedFormat(matrix)));
  const remedies = [
    ...(needed - cacheBytes < room ? ["a shorter contextLength"] : []),
    hasFloats ? 'quantize: "q8_0" or "q4_0"' : "a file with fewer bits",
    "a smaller model",
  ];
  fail(
    "OUT_OF_MEMORY",
    `${model.label}: needs ${megabytes(needed)}, of which ${megabytes(weightBytes)} are weights and ` +
      `${megabytes(cacheBytes)} the cache for ${contextLength} tokens, but the device has room for ${megabytes(room)}; ` +
      `try ${remedies.join(", or ")}`,
  );
}
