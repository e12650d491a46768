import type { Device } from "../core/device.js";
import { isFloat } from "../core/dtype.js";
import { describe, locate } from "../core/errors.js";
import { manualSeed, ones, profile, rand, scope } from "../index.js";
import { saveFile } from "../io/save.js";
import { formatOf } from "../io/sniff.js";
import { type Source, withSource } from "../io/source.js";
import { USUAL_MODEL_NAMES } from "../onnx/format/file.js";
import { loadOnnx, type ValueInfo } from "../onnx/index.js";
import type { Tensor } from "../tensor.js";
import { LLM_BENCH_OPTIONS, timeLlm } from "./bench-llm.js";
import { type Command, type CommandLine, parseCount, UsageError } from "./command.js";
import { DEVICE_OPTIONS, movedTo, openDevice } from "./device.js";
import { type CommandFeeds, FEED_OPTIONS, INPUT_OPTION, listed, readFeeds } from "./feeds.js";
import { namesGguf, readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatBytes, formatCount, formatTime, formatType, note, table } from "./terminal.js";
import { quantile, type Timing } from "./timing.js";

const WARM_UP_MILLISECONDS = 500;
const MEASURED_MILLISECONDS = 2000;
const LEAST_RUNS = 5;

const ONNX_OPTIONS: Command["options"] = {
  input: { ...INPUT_OPTION, help: `${INPUT_OPTION.help}; the rest are made up` },
  dim: { value: "NAME=N", short: "d", help: "the size of a named dimension (default: 1; repeatable)" },
  shape: { value: "INPUT=A,B,...", help: "the whole shape of an input (repeatable)" },
  ...FEED_OPTIONS,
};

export const bench: Command = {
  summary: "Time an ONNX model or a language model",
  operands: ["MODEL"],
  options: {
    runs: {
      value: "N",
      short: "n",
      help: "how many runs to time (default: two seconds' worth, or 3 of a language model)",
    },
    ...DEVICE_OPTIONS,
    profile: { short: "p", help: "also show where one run's time goes, by op and by node" },
    trace: { value: "FILE", help: "write one run as a trace for chrome://tracing or Perfetto" },
    ...LLM_BENCH_OPTIONS,
    ...ONNX_OPTIONS,
    ...SOURCE_OPTIONS,
  },
  examples: [
    "resnet50.onnx --threads 1",
    "bert.onnx --dim sequence_length=128",
    "resnet50.onnx --profile --trace run.json",
    "model.gguf --prompt-tokens 2048",
  ],

  async run(line) {
    const [source, tracePath] = [line.operands[0], line.text("trace")];
    const device = await openDevice(line);
    const start = performance.now();
    const inFolder = [...USUAL_MODEL_NAMES, "config.json"];
    const opening = { ...readOptionsOf(line), inFolder, sequential: namesGguf(source) };
    const timing = await withSource("bench", source, opening, async (file) => {
      const isLlm = ["gguf", "json"].includes((await formatOf(file)) ?? "");
      const foreign = Object.keys(isLlm ? ONNX_OPTIONS : LLM_BENCH_OPTIONS).find((name) => line.has(name));
      if (foreign) throw new UsageError(`--${foreign} is not for ${isLlm ? "a language" : "an ONNX"} model`);
      return (isLlm ? timeLlm : timeOnnx)(file.asSource(), device, line, start);
    });
    const { runs, milliseconds, runOnce } = timing;

    const profiled = line.has("profile") ? profile(runOnce) : undefined;
    if (tracePath !== undefined) {
      saveFile("--trace", tracePath, [new TextEncoder().encode((profiled ?? profile(runOnce)).toChromeTrace())]);
    }

    const { peakBytes } = device.memory();
    const { adapter, kernels, threads, notes } = device.info;
    if (!adapter) for (const text of notes) note(text);
    else if (profiled || tracePath) note("On a GPU, a profile times only the queueing of each op.");
    const lines = [
      `${adapter ?? `${kernels} kernels, ${threads} thread${threads === 1 ? "" : "s"}`}, ${formatCount(runs)} runs`,
      ...table(timing.subject),
      "",
      ...table([...timing.rows, ["peak memory", formatBytes(peakBytes)]]),
      ...(profiled ? ["", ...String(profiled).split("\n")] : []),
    ];
    return { json: { device: device.info, ...timing.json, runs, milliseconds, peakBytes, profile: profiled }, lines };
  },
};

async function timeOnnx(source: Source, device: Device, line: CommandLine, start: number): Promise<Timing> {
  const runs = line.count("runs");
  const model = await loadOnnx(source, { device });
  const load = performance.now() - start;
  const given = await readFeeds(model.inputs, line.all("input"), line);
  const feeds = await movedTo(device, withMadeUpFeeds(model.inputs, given, line));
  const madeUp = model.inputs.filter(({ name }) => !Object.hasOwn(given, name));
  const runOnce = (): void => {
    try {
      scope(() => void model.runSync(feeds));
    } catch (error) {
      throw locate(error, adviceOn(madeUp));
    }
  };

  // A GPU has done its work only once the results are back.
  const runAndRead = async (): Promise<void> => {
    let results: Tensor[] = [];
    try {
      results = Object.values(await model.run(feeds));
      await Promise.all(results.map((result) => result.data()));
    } catch (error) {
      throw locate(error, adviceOn(madeUp));
    } finally {
      for (const result of results) result.dispose();
    }
  };
  const timed = device.info.adapter === undefined ? runOnce : runAndRead;

  const [firstRun] = await timeRuns(timed, 1, 0);
  await timeRuns(timed, 1, runs === undefined ? WARM_UP_MILLISECONDS : Math.min(WARM_UP_MILLISECONDS, runs * firstRun));
  const times = await timeRuns(timed, runs ?? LEAST_RUNS, runs === undefined ? MEASURED_MILLISECONDS : 0);
  const [min, median, p90] = [0, 0.5, 0.9].map((share) => quantile(times, share));
  const inputs = Object.entries(feeds).map(([name, { dtype, shape }]) => ({ name, dtype, shape }));
  return {
    runs: times.length,
    milliseconds: { load, firstRun, min, median, p90 },
    json: { inputs },
    subject: inputs.map((input) => [input.name, formatType(input)]),
    rows: [
      ["median", formatTime(median)],
      ["fastest", formatTime(min)],
      ["90th percentile", formatTime(p90)],
      ["first run", formatTime(firstRun)],
      ["load", formatTime(load)],
    ],
    runOnce,
  };
}

/** A file does not say which sizes depend on one another, as a decoder's mask does on its cache. */
function adviceOn(madeUp: readonly ValueInfo[]): string | undefined {
  if (madeUp.length === 0) return undefined;
  const sizes = [...new Set(namedSizesOf(madeUp))].join(", ");
  return `a run on made-up inputs; give real ones with --input${sizes && `, or set ${sizes} with --dim`}`;
}

function namedSizesOf(inputs: readonly ValueInfo[]): string[] {
  return inputs.flatMap(({ shape = [] }) => shape.filter((size) => typeof size === "string"));
}

/** Times at least `count` runs, and goes on until `duration` has passed. */
async function timeRuns(runOnce: () => unknown, count: number, duration: number): Promise<number[]> {
  const times: number[] = [];
  for (const end = performance.now() + duration; times.length < count || performance.now() < end; ) {
    const start = performance.now();
    await runOnce();
    times.push(performance.now() - start);
  }
  return times;
}

function withMadeUpFeeds(inputs: readonly ValueInfo[], given: CommandFeeds, line: CommandLine): CommandFeeds {
  const dims = sizesByName(line, "dim", namedSizesOf(inputs));
  const shapes = sizesByName(
    line,
    "shape",
    inputs.map(({ name }) => name),
  );
  for (const { name, shape = [] } of inputs.filter((input) => Object.hasOwn(given, input.name))) {
    for (const [dim, size] of shape.entries()) {
      if (typeof size === "string" && size !== "?" && !dims.has(size)) dims.set(size, [given[name].shape[dim] ?? 1]);
    }
  }

  manualSeed(0);
  const madeUp = (input: ValueInfo): Tensor => {
    const { name, dtype = "float32" } = input;
    const shape =
      shapes.get(name) ?? input.shape?.map((size) => (typeof size === "number" ? size : (dims.get(size)?.[0] ?? 1)));
    if (shape === undefined) throw new UsageError(`the model gives no shape for ${listed([input])}; pass --shape`);
    // 1 is a valid token, token type and mask alike.
    return isFloat(dtype) ? rand(shape, { dtype }) : ones(shape, { dtype });
  };
  return Object.fromEntries(
    inputs.map((input) => [input.name, Object.hasOwn(given, input.name) ? given[input.name] : madeUp(input)]),
  );
}

function sizesByName(line: CommandLine, option: "dim" | "shape", names: readonly string[]): Map<string, number[]> {
  const entries = line.all(option).map((argument): [string, number[]] => {
    const [, name, sizes] = /^(.*)=([^=]*)$/s.exec(argument) ?? [];
    if (!names.includes(name)) {
      const known = [...new Set(names)].map(describe).join(", ") || "none in this model";
      throw new UsageError(`--${option} ${describe(argument)} must start with NAME=, and the names are ${known}`);
    }
    return [
      name,
      (option === "dim" ? [sizes] : sizes.split(",")).map((size) => parseCount(`a size in --${option}`, size)),
    ];
  });
  return new Map(entries);
}
