import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { init } from "../device.js";
import { saveFile } from "../io/save.js";
import { loadOnnx, type ValueInfo } from "../onnx/index.js";
import { type QuantizationReport, quantizeOnnx } from "../quant/index.js";
import { type Command, type CommandLine, THREADS_OPTION, UsageError } from "./command.js";
import { FEED_OPTIONS, type Feeds, listed, readFeeds } from "./feeds.js";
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
    await init({ threads: line.count("threads") });
    const reports: QuantizationReport[] = [];
    const bytes = await quantizeOnnx(source, {
      mode,
      calibration: line.has("calibration") ? batchesOf(await inputsOf(source), line) : undefined,
      perChannel: !line.has("per-tensor"),
      blockSize: line.count("block-size"),
      exclude: line.all("exclude"),
      onReport: (report) => reports.push(report),
    });
    saveFile("quantize", file, [bytes]);
    return { json: { file, mode, ...reports[0] }, lines: linesOf(file, reports[0]) };
  },
};

async function inputsOf(source: string): Promise<readonly ValueInfo[]> {
  const model = await loadOnnx(source);
  model.dispose();
  return model.inputs;
}

function filesOf(argument: string): string[] {
  if (!statSync(argument, { throwIfNoEntry: false })?.isDirectory()) return [argument];
  const files = readdirSync(argument, { withFileTypes: true }).filter(
    (entry) => !entry.isDirectory() && !entry.name.startsWith("."),
  );
  return files.map(({ name }) => join(argument, name)).sort();
}

/** Files are taken in turn, and make a set of feeds as soon as they have given every input. */
async function* feedSetsOf(inputs: readonly ValueInfo[], line: CommandLine): AsyncGenerator<Feeds> {
  let feeds: Feeds = {};
  const missing = (): ValueInfo[] => inputs.filter(({ name }) => !Object.hasOwn(feeds, name));
  for (const argument of line.all("calibration").flatMap(filesOf)) {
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
async function* batchesOf(inputs: readonly ValueInfo[], line: CommandLine): AsyncGenerator<Feeds> {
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
