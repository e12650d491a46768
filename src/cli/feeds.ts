// From the files on a command line to the tensors that a model takes.

import { existsSync } from "node:fs";
import { isFloat } from "../core/dtype.js";
import { describe, fail } from "../core/errors.js";
import { numel, sameShape } from "../core/shape.js";
import { loadCsv } from "../io/index.js";
import { type SourceFile, withSource } from "../io/source.js";
import { loadArrays } from "../io/tensors.js";
import type { StringTensor, ValueInfo } from "../onnx/index.js";
import type { Tensor } from "../tensor.js";
import { type CommandLine, type Option, UsageError } from "./command.js";
import { CSV_OPTIONS, csvOptionsOf, kindOf, listArrays } from "./files.js";
import { IMAGE_OPTIONS, imageFeed } from "./image-feed.js";
import { readTextTable } from "./table-feeds.js";
import { formatType, note } from "./terminal.js";

export type CommandFeeds = Record<string, Tensor>;

export const FEED_OPTIONS: Readonly<Record<string, Option>> = {
  scale: { value: "NUMBER", help: "multiply floating-point inputs by this (default: 1/255 for images, else 1)" },
  ...IMAGE_OPTIONS,
  ...CSV_OPTIONS,
};

export const INPUT_OPTION: Option = {
  value: "[NAME=]FILE",
  short: "i",
  help: "an input: npy, IDX, CSV or an image, or several in npz or safetensors (repeatable)",
};

type NamedFeed = [name: string, feed: Tensor | StringTensor];

/** As `readAllFeeds`, for a command that works on tensors alone. */
export async function readFeeds(
  inputs: readonly ValueInfo[],
  args: readonly string[],
  line: CommandLine,
): Promise<CommandFeeds> {
  const others = inputs.filter(({ type }) => type);
  if (others.length > 0) fail("UNSUPPORTED", `this command feeds only tensors of numbers, and not ${listed(others)}`);
  return (await readAllFeeds(inputs, args, line)) as CommandFeeds;
}

/** Each argument is `FILE` or `NAME=FILE`. */
export async function readAllFeeds(
  inputs: readonly ValueInfo[],
  args: readonly string[],
  line: CommandLine,
): Promise<Record<string, Tensor | StringTensor>> {
  const feeds = new Map<string, Tensor | StringTensor>();
  for (const argument of args) {
    const named = inputs.find(({ name }) => argument.startsWith(`${name}=`));
    const path = named ? argument.slice(named.name.length + 1) : argument;
    if (!named && /^[^/\\]+=/.test(path) && !existsSync(path)) {
      throw new UsageError(`the model has no input ${describe(path.split("=")[0])}; it has ${listed(inputs)}`);
    }
    const found = await withSource("input", path, {}, (file) => readFile(file, named ? [named] : inputs, line));
    for (const [name, feed] of found) {
      if (feeds.has(name)) throw new UsageError(`the input ${describe(name)} is given twice`);
      feeds.set(name, feed);
    }
  }
  return Object.fromEntries(feeds);
}

export function listed(inputs: readonly ValueInfo[]): string {
  return inputs.map((input) => `${describe(input.name)} (${formatType(input)})`).join(", ") || "none";
}

async function readFile(file: SourceFile, inputs: readonly ValueInfo[], line: CommandLine): Promise<NamedFeed[]> {
  const onlyInput = (): ValueInfo => {
    if (inputs.length === 1) return inputs[0];
    throw new UsageError(`say which input ${file.name} is, as NAME=FILE; the model has ${listed(inputs)}`);
  };
  const fitted = (input: ValueInfo, array: Tensor): [string, Tensor] => [input.name, fit(file, input, array, line)];

  const kind = await kindOf(file);
  if (kind === "onnx") fail("FORMAT", `${file.label}: is an ONNX model, not data`);
  if (kind === "image") return [[onlyInput().name, await imageFeed(file, onlyInput(), line)]];
  if (kind === "csv") {
    const byName = inputs.length > 1 ? await readColumns(file, inputs, line) : [];
    if (byName.length > 0) return byName;
    const [input, options] = [onlyInput(), csvOptionsOf(line)];
    if (input.type === "string") return [[input.name, (await readTextTable(file, [], options)).strings(input)]];
    return [fitted(input, (await loadCsv(file.asSource(), options)).features)];
  }

  const arrays = await loadArrays("input", file.asSource(), {}, () => listArrays(file, kind));
  const matched = inputs.filter(({ name }) => Object.hasOwn(arrays, name));
  if (matched.length > 0) return matched.map((input) => fitted(input, arrays[input.name]));
  const names = Object.keys(arrays);
  if (names.length === 1) return [fitted(onlyInput(), arrays[names[0]])];
  return fail("FORMAT", `${file.label}: holds ${describe(names)}, and none of the inputs ${listed(inputs)}`);
}

/** Feeds each input that a column is named after. */
async function readColumns(file: SourceFile, inputs: readonly ValueInfo[], line: CommandLine): Promise<NamedFeed[]> {
  const options = csvOptionsOf(line);
  const table = await readTextTable(file, inputs, options);
  const named = inputs.filter((input) => table.columnOf(input) !== undefined);
  const columnOf = (input: ValueInfo): number => table.columnOf(input) as number;
  const [texts, numeric] = [named.filter(({ type }) => type === "string"), named.filter(({ type }) => !type)];
  const feeds = texts.map((input): NamedFeed => [input.name, table.strings(input, [columnOf(input)])]);
  if (numeric.length === 0) return feeds;
  const { features } = await loadCsv(file.asSource(), { ...options, header: true, features: numeric.map(columnOf) });
  return [
    ...feeds,
    ...numeric.map((input, i): NamedFeed => [input.name, fit(file, input, features.narrow(1, i, 1), line)]),
  ];
}

/** Gives an array the input's dtype and rank, where that cannot change what it means. */
function fit(file: SourceFile, input: ValueInfo, array: Tensor, line: CommandLine): Tensor {
  const { dtype = array.dtype } = input;
  const converted = array.to(dtype);
  if (!isFloat(dtype) && dtype !== array.dtype && !converted.to("float64").eq(array.to("float64")).all().item()) {
    fail("DTYPE", `${file.label}: has values that the input ${listed([input])} cannot hold`);
  }
  const scale = isFloat(dtype) ? line.number("scale") : undefined;
  if (isFloat(dtype) && array.dtype === "uint8" && scale === undefined) {
    note(`${file.name} is uint8 and is fed as it is; --scale 0.00392157 would bring it between 0 and 1`);
  }
  return (scale === undefined ? converted : converted.mul(scale)).reshape(fittedShape(input, array.shape));
}

/** Adds sizes of 1, as for a batch or a grey channel, or folds the rows of a table. Otherwise the model will object. */
function fittedShape({ shape: wanted }: ValueInfo, shape: readonly number[]): readonly number[] {
  if (wanted === undefined || wanted.length === shape.length) return shape;
  const [, ...sample] = wanted;
  if (sample.every((size) => typeof size === "number") && wanted.length > 0 && numel(sample) > 0) {
    const candidate = [numel(shape) / numel(sample), ...sample];
    const withoutOnes = (sizes: readonly number[]): number[] => sizes.filter((size) => size !== 1);
    const isRows = shape.length === 2 && shape[1] === numel(sample);
    if (isRows || sameShape(withoutOnes(candidate), withoutOnes(shape))) return candidate;
  }
  return wanted.length === shape.length + 1 ? [1, ...shape] : shape;
}
