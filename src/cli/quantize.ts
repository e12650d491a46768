import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { init } from "../device.js";
import { IMAGE_NAME, listFolder } from "../io/folder.js";
import { saveFile } from "../io/save.js";
import { loadOnnx, type ValueInfo } from "../onnx/index.js";
import { type QuantizationReport, quantizeOnnx } from "../quant/index.js";
import { type Command, type CommandLine, THREADS_OPTION, UsageError } from "./command.js";
import { type CommandFeeds, FEED_OPTIONS, listed, readFeeds } from "./feeds.js";
import { readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatBytes, formatPercent, table } from "./terminal.js";

const USUAL_SAMPLES = 256;

/** Calibration runs on this many samples at a time, where the model leaves the size of its batch open. */
const BATCH = 16;

export const quantize: Command = {
  summary: "Make an int8 or int4 copy of an ONNX model",
  operands: ["MODEL", "OUTPUT"],
  options: {
    mode: { value: "MODE", short: "m", help: "dynamic, static or int4 (default: dynamic)" },
    calibration: {
      value: "[NAME=]FILE",
      short: "c",
      help: "typical inputs, in any file that run takes or a folder of them (repeatable; static needs it)",
    },
    samples: { value: "N", help: `the most calibration samples to use (default: ${USUAL_SAMPLES})` },
    "per-tensor": { help: "int8: one scale for each weight, not one for each output channel" },
    "block-size": { value: "N", help: "int4: how many weights share a scale (default: 32)" },
    exclude: { value: "NODE", help: "leave a node in float (repeatable)" },
    threads: THREADS_OPTION,
    ...FEED_OPTIONS,
    ...SOURCE_OPTIONS,
  },
  examples: [
    "bert.onnx bert-int8.onnx",
    "resnet50.onnx resnet50-int8.onnx --mode static --calibration photos",
    "gpt2.onnx gpt2-int4.onnx --mode int4 --exclude /lm_head/MatMul",
  ],

  async run(line) {
    const [source, file] = line.operands;
    const mode = line.choice("mode", ["dynamic", "static", "int4"]) ?? "dynamic";
    if (mode === "static" && !line.has("calibration")) throw new UsageError("--mode static needs --calibration");
    if (existsSync(source) && existsSync(file) && realpathSync(source) === realpathSync(file)) {
      throw new UsageError("OUTPUT is the model itself, whose float weights would be lost");
    }
    await init({ threads: line.count("threads") });
    const reports: QuantizationReport[] = [];
    const bytes = await quantizeOnnx(source, {
      ...readOptionsOf(line),
      mode,
      calibration: line.has("calibration") ? batchesOf(await inputsOf(source, line), line) : undefined,
      perChannel: !line.has("per-tensor"),
      blockSize: line.count("block-size"),
      exclude: line.all("exclude"),
      onReport: (report) => reports.push(report),
    });
    saveFile("quantize", file, [bytes]);
    return { json: { file, mode, ...reports[0] }, lines: linesOf(file, reports[0]) };
  },
};

async function inputsOf(source: string, line: CommandLine): Promise<readonly ValueInfo[]> {
  const model = await loadOnnx(source, readOptionsOf(line));
  model.dispose();
  return model.inputs;
}

async function filesOf(argument: string): Promise<string[]> {
  const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();
  if (!isFolder(argument)) return [argument];
  const paths = (await listFolder("--calibration", argument, true)).map((name) => join(argument, name));
  const images = paths.filter((path) => IMAGE_NAME.test(path));
  return images.length > 0 ? acrossFolders(images) : paths.filter((path) => !isFolder(path));
}

/** One file of each folder in turn, so that the first samples are not all of one class. */
function acrossFolders(paths: readonly string[]): string[] {
  const counts = new Map<string, number>();
  const turns = paths.map((path) => {
    const turn = counts.get(dirname(path)) ?? 0;
    counts.set(dirname(path), turn + 1);
    return { path, turn };
  });
  return turns.sort((a, b) => a.turn - b.turn).map(({ path }) => path);
}

/** Files are taken in turn, and make a set of feeds as soon as they have given every input. */
async function* feedSetsOf(inputs: readonly ValueInfo[], line: CommandLine): AsyncGenerator<CommandFeeds> {
  let feeds: CommandFeeds = {};
  const missing = (): ValueInfo[] => inputs.filter(({ name }) => !Object.hasOwn(feeds, name));
  for (const argument of (await Promise.all(line.all("calibration").map(filesOf))).flat()) {
    const more = await readFeeds(inputs, [argument], line);
    if (Object.keys(more).some((name) => Object.hasOwn(feeds, name))) break;
    feeds = { ...feeds, ...more };
    if (missing().length > 0) continue;
    yield feeds;
    feeds = {};
  }
  if (Object.keys(feeds).length > 0) throw new UsageError(`no --calibration gives ${listed(missing())}`);
}

/** Cuts feeds along their first dimension, if they share one. */
async function* batchesOf(inputs: readonly ValueInfo[], line: CommandLine): AsyncGenerator<CommandFeeds> {
  const fixedSize = inputs.map(({ shape }) => shape?.[0]).find((size) => typeof size === "number");
  let wanted = line.count("samples") ?? USUAL_SAMPLES;
  for await (const feeds of feedSetsOf(inputs, line)) {
    const entries = Object.entries(feeds);
    const samples = entries[0][1].shape[0];
    if (!samples || entries.some(([, { shape }]) => shape[0] !== samples)) {
      wanted--;
      yield feeds;
    } else {
      for (let first = 0, size = 0; first < samples && wanted > 0; first += size, wanted -= size) {
        size = Math.min(fixedSize || Math.min(BATCH, wanted), samples - first);
        yield Object.fromEntries(entries.map(([name, feed]) => [name, feed.narrow(0, first, size)]));
      }
    }
    if (wanted <= 0) return;
  }
}

function linesOf(file: string, { floatBytes, quantizedBytes, layers, outputs }: QuantizationReport): string[] {
  const rows = layers.map((layer) => [
    layer.name,
    layer.opType,
    formatBytes(layer.floatBytes),
    formatBytes(layer.quantizedBytes),
    formatPercent(layer.weightError),
    layer.outputError === undefined ? "" : formatPercent(layer.outputError),
  ]);
  return [
    ...table([["Node", "Operator", "Float", "Quantized", "Weight error", outputs[0] ? "Output error" : ""], ...rows]),
    "",
    ...outputs.map(({ name, error }) => `The output ${name} is off by ${formatPercent(error)}`),
    `Wrote ${file}: ${formatBytes(quantizedBytes)}, from ${formatBytes(floatBytes)}`,
  ];
}
