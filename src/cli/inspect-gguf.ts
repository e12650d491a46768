import { LanewiseError } from "../core/errors.js";
import { numel } from "../core/shape.js";
import { type Gguf, readGguf, storedBytes } from "../io/gguf.js";
import type { SourceFile } from "../io/source.js";
import { describeGguf } from "../llm/from-gguf.js";
import type { LlmInfo } from "../llm/index.js";
import { infoOf } from "../llm/load.js";
import { findWeights } from "../llm/weights.js";
import type { Report } from "./command.js";
import { formatBytes, formatCount, formatType, table } from "./terminal.js";

/** Longer lists, such as the vocabulary, are only counted. */
const MOST_LISTED = 64;
const MOST_CHARACTERS = 80;

export async function inspectGguf(file: SourceFile): Promise<Report> {
  const gguf = await readGguf(file);
  const tensors = gguf.tensors.map((tensor) => {
    const { name, format, shape } = tensor;
    return { name, dtype: format, shape, bytes: storedBytes(tensor) };
  });
  const elements = tensors.reduce((sum, { shape }) => sum + numel(shape), 0);
  const bytes = [...new Set(gguf.tensors.map((tensor) => tensor.file))].reduce((sum, { size }) => sum + size, 0);
  const entries = [...gguf.metadata].map(([key, value]) => {
    return [key, Array.isArray(value) && value.length > MOST_LISTED ? `${formatCount(value.length)} items` : value];
  });
  const shorten = (text: string): string =>
    text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;

  const { model, refusal } = await tryModel(file, gguf);
  const lines = [
    `gguf: ${formatCount(tensors.length)} tensors, ${formatCount(elements)} elements, ${formatBytes(bytes)}`,
    ...table(tensors.map((tensor) => [tensor.name, formatType(tensor), tensor.bytes ? formatBytes(tensor.bytes) : ""])),
    ...["", "Metadata", ...table(entries.map((entry) => entry.map((part) => shorten(String(part)))))],
    "",
    model
      ? `It can be loaded: ${formatBytes(model.weightBytes)} of weights, and ${formatBytes(model.cacheBytes)} of cache ` +
        `for ${formatCount(model.contextLength)} tokens.`
      : `Cannot be loaded: ${refusal}`,
  ];
  const metadata = Object.fromEntries(entries);
  return { json: { format: "gguf", tensors, elements, bytes, metadata, model, refusal }, lines };
}

async function tryModel(file: SourceFile, gguf: Gguf): Promise<{ model?: LlmInfo; refusal?: string }> {
  try {
    const description = await describeGguf(file.label, gguf);
    return { model: infoOf(description, findWeights(description)) };
  } catch (error) {
    if (error instanceof LanewiseError) return { refusal: error.message.replace(`${file.label}: `, "") };
    throw error;
  }
}
