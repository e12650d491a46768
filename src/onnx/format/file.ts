// A model in a file, with the files of its external data.

import { describe, fail, locate } from "../../core/errors.js";
import { expectFormat } from "../../io/sniff.js";
import { READ_OPTIONS, type ReadOptions, type Source, type SourceFile, withSource } from "../../io/source.js";
import { skimModel } from "./decode.js";
import type { GraphProto, ModelProto, Span, TensorProto } from "./proto.js";
import { byteLengthOf, checkByteLength, describeTensor, isExternal } from "./tensor-data.js";
import { allTensors } from "./walk.js";

export interface ModelFileOptions extends ReadOptions {
  /** The files of external data, by the names that the model gives them. By default they are found beside it. */
  externalData?: Readonly<Record<string, Source>>;
}

export const MODEL_FILE_OPTIONS = ["externalData", ...READ_OPTIONS] as const;

/** Where exporters put a model in its folder. */
export const USUAL_MODEL_NAMES = ["model.onnx", "onnx/model.onnx"];

export type Model = ModelProto & { graph: GraphProto };

/** Calls `use` with the model, whose large tensors stay in their files: see `storedPlaceOf`. */
export function withModelFile<Result>(
  who: string,
  source: Source,
  { externalData, onProgress, signal, headers, cache }: ModelFileOptions,
  use: (model: Model, file: SourceFile) => Promise<Result>,
): Promise<Result> {
  const options = { siblings: externalData, onProgress, signal, headers, cache, inFolder: USUAL_MODEL_NAMES };
  return withSource(who, source, options, async (file) => {
    // Protobuf has no mark of its own, so a file of no known format may be a model.
    const format = await expectFormat(file, "an ONNX model", "onnx", undefined);
    const model = await skimModel(file, file.label).catch((error) => {
      if (format === "onnx" || error?.code !== "FORMAT") throw error;
      const advice = "if it is a model's external data, load the .onnx file instead";
      return fail("FORMAT", `${file.label}: is not an ONNX model; ${advice}`, error);
    });
    if (!model.graph) fail("FORMAT", `${file.label} has no graph, so it is not an ONNX model`);
    if (model.opsetImport.length === 0) fail("FORMAT", `${file.label} names no operator set; it may be truncated`);
    // Without the await, an error that comes at once would have no frame of the caller's in its stack.
    return await use(model as Model, file);
  });
}

/** Opens the files of external data before any is read, so that one error names all that are missing. */
export async function openExternalFiles(model: Model, modelFile: SourceFile): Promise<void> {
  const locations = allTensors(model).flatMap((tensor) => (isExternal(tensor) && entryOf(tensor, "location")) || []);
  // Any other failure comes again when its tensor is read, and then names that.
  await modelFile.siblings(new Set(locations)).catch((error) => error?.missingFiles && Promise.reject(error));
}

function entryOf({ externalData }: TensorProto, key: string): string | undefined {
  return externalData.find((each) => each.key === key)?.value;
}

/** Where the raw elements of a tensor lie, or undefined if it holds them itself. The range is checked. */
export async function storedPlaceOf(
  tensor: TensorProto,
  modelFile: SourceFile,
): Promise<(Span & { file: SourceFile }) | undefined> {
  const place = isExternal(tensor)
    ? await externalPlaceOf(tensor, modelFile)
    : tensor.span && { ...tensor.span, file: modelFile };
  if (!place) return undefined;
  checkByteLength(tensor, place.length);
  place.file.checkRange(place.offset, place.length, describeTensor(tensor));
  return place;
}

async function externalPlaceOf(tensor: TensorProto, modelFile: SourceFile): Promise<Span & { file: SourceFile }> {
  const who = `${modelFile.label}: ${describeTensor(tensor)}`;
  const count = (key: string): number | undefined => {
    const text = entryOf(tensor, key);
    if (text !== undefined && !/^\d+$/.test(text)) fail("FORMAT", `${who} has the external ${key} ${describe(text)}`);
    return text === undefined ? undefined : Number(text);
  };
  const location = entryOf(tensor, "location") ?? fail("FORMAT", `${who} has external data but no location`);
  const span = { offset: count("offset") ?? 0, length: count("length") ?? byteLengthOf(tensor) };
  try {
    return { ...span, file: await modelFile.sibling(location) };
  } catch (error) {
    throw locate(error, describeTensor(tensor));
  }
}

/** The whole model in memory, with every tensor holding its own elements. For tools that rewrite a model. */
export function readModel(who: string, source: Source, options: ModelFileOptions = {}): Promise<Model> {
  return withModelFile(who, source, options, async (model, file) => {
    await openExternalFiles(model, file);
    for (const tensor of allTensors(model)) {
      const place = await storedPlaceOf(tensor, file);
      if (!place) continue;
      const rawData = await place.file.read(place.offset, place.length);
      Object.assign(tensor, { rawData, span: undefined, dataLocation: 0, externalData: [] });
    }
    return model;
  });
}
