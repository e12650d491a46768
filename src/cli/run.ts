import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, fail } from "../core/errors.js";
import { numel } from "../core/shape.js";
import { defaultDevice } from "../device.js";
import { shortestFloat32 } from "../io/csv/rounding.js";
import { saveNpy } from "../io/index.js";
import { failSystem } from "../io/node.js";
import { loadOnnx } from "../onnx/index.js";
import type { Tensor } from "../tensor.js";
import { type RankedClass, rankClasses, readLabels } from "./classes.js";
import { type Command, UsageError } from "./command.js";
import { DEVICE_OPTIONS, movedTo, openDevice } from "./device.js";
import { FEED_OPTIONS, type Feeds, INPUT_OPTION, listed, readFeeds } from "./feeds.js";
import { readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatCount, formatPercent, formatTime, formatType, table } from "./terminal.js";

/** How much of a result is shown to a person, and the most values that JSON holds. Files hold everything. */
const SHOWN = { values: 6, samples: 10, jsonValues: 4096 };

export const run: Command = {
  summary: "Run an ONNX model on files",
  operands: ["MODEL"],
  options: {
    input: INPUT_OPTION,
    output: { value: "DIR", short: "o", help: "write each output there, as NAME.npy" },
    labels: { value: "FILE", short: "l", help: "class names, as lines or JSON: print the best classes" },
    top: { value: "N", help: "how many classes to print (default: 5)" },
    ...DEVICE_OPTIONS,
    ...FEED_OPTIONS,
    ...SOURCE_OPTIONS,
  },
  examples: [
    "resnet18.onnx --input cat.jpg --labels imagenet.txt",
    "bert.onnx --input input_ids=ids.npy --input attention_mask=mask.npy --output results",
    "iris.onnx --input iris.csv --ignore species --json",
  ],

  async run(line) {
    const [folder, labelsPath, top = 5] = [line.text("output"), line.text("labels"), line.count("top")];
    const device = await openDevice(line);
    const labels = labelsPath === undefined ? undefined : await readLabels(labelsPath);
    const model = await loadOnnx(line.operands[0], { ...readOptionsOf(line), device });
    const feeds = await readFeeds(model.inputs, line.all("input"), line);
    const missing = model.inputs.filter(({ name }) => !Object.hasOwn(feeds, name));
    if (missing.length > 0) throw new UsageError(`no --input gives ${listed(missing)}`);

    const start = performance.now();
    const results = await movedTo(defaultDevice(), await model.run(await movedTo(device, feeds)));
    const milliseconds = performance.now() - start;

    const files = folder === undefined ? undefined : await saveOutputs(folder, results);
    const classes = labels && rankClasses(scoresFor(labels, results), labels, top);
    const outputs = Object.entries(results).map(([name, tensor]) => ({
      name,
      dtype: tensor.dtype,
      shape: tensor.shape,
      file: files?.get(name),
      values: numel(tensor.shape) <= SHOWN.jsonValues ? firstValues(tensor, SHOWN.jsonValues) : undefined,
    }));
    const lines = [
      `Ran in ${formatTime(milliseconds)}, planning included`,
      ...table(
        outputs.map((output) => [output.name, formatType(output), output.file ?? preview(results[output.name])]),
      ),
      ...(classes ? classLines(classes) : []),
    ];
    return { json: { milliseconds, outputs, classes }, lines };
  },
};

/** An output's name may be anything, so only its plain characters reach the name of its file. */
async function saveOutputs(folder: string, results: Feeds): Promise<Map<string, string>> {
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    failSystem(`${folder}: cannot be made a folder`, error);
  }
  const paths = new Map<string, string>();
  const taken = new Set<string>();
  for (const [name, tensor] of Object.entries(results)) {
    const plain =
      name
        .replace(/[^\w.-]+/g, "_")
        .replace(/^[._-]+/, "")
        .slice(0, 200) || "output";
    let stem = plain;
    for (let copy = 2; taken.has(stem.toLowerCase()); copy++) stem = `${plain}-${copy}`;
    taken.add(stem.toLowerCase());
    const path = join(folder, `${stem}.npy`);
    await saveNpy(path, tensor.dtype === "bfloat16" ? tensor.to("float32") : tensor);
    paths.set(name, path);
  }
  return paths;
}

function scoresFor(labels: readonly string[], results: Feeds): Tensor {
  const scores = Object.values(results).find(({ shape }) => shape.findLast((size) => size !== 1) === labels.length);
  const outputs = Object.entries(results).map(([name, tensor]) => `${describe(name)} is ${formatType(tensor)}`);
  return scores ?? fail("SHAPE", `there are ${labels.length} labels, but ${outputs.join(", and ")}`);
}

function firstValues(tensor: Tensor, count: number): (number | bigint)[] {
  const data = tensor.dataSync().subarray(0, count);
  if (data instanceof Float32Array) return Array.from(data, shortestFloat32);
  return [...data].map((value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value));
}

function preview(tensor: Tensor): string {
  const more = numel(tensor.shape) > SHOWN.values ? ", ..." : "";
  return `[${firstValues(tensor, SHOWN.values).join(", ")}${more}]`;
}

function classLines(samples: readonly RankedClass[][]): string[] {
  const lines = samples
    .slice(0, SHOWN.samples)
    .flatMap((best, sample) => [
      "",
      ...(samples.length > 1 ? [`Sample ${sample}`] : []),
      ...table(best.map(({ probability, label }) => [formatPercent(probability), label])),
    ]);
  const rest = samples.length - SHOWN.samples;
  return rest > 0 ? [...lines, "", `--json lists the other ${formatCount(rest)} samples too.`] : lines;
}
