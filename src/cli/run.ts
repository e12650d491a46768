import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, fail } from "../core/errors.js";
import { numel } from "../core/shape.js";
import { defaultDevice } from "../device.js";
import { saveNpy } from "../io/index.js";
import { failSystem } from "../io/node.js";
import { loadOnnx, type OnnxResult } from "../onnx/index.js";
import { Tensor } from "../tensor.js";
import { type RankedClass, rankClasses, readLabels } from "./classes.js";
import { type Command, UsageError } from "./command.js";
import { DEVICE_OPTIONS, movedTo, openDevice } from "./device.js";
import { FEED_OPTIONS, INPUT_OPTION, listed, readAllFeeds } from "./feeds.js";
import { countOf, firstValues, shapeOf } from "./results.js";
import { readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatCount, formatPercent, formatTime, formatType, table, toJson } from "./terminal.js";

/** How much of a result is shown to a person, and the most values that JSON holds. Files hold everything. */
const SHOWN = { values: 6, samples: 10, jsonValues: 4096 };

type Results = Record<string, OnnxResult>;

export const run: Command = {
  summary: "Run an ONNX model on files",
  operands: ["MODEL"],
  options: {
    input: INPUT_OPTION,
    output: {
      value: "DIR",
      short: "o",
      help: "write each output there, as NAME.npy, or NAME.json for strings and maps",
    },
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
    "pipeline.onnx --input people.csv --missing nan",
  ],

  async run(line) {
    const [folder, labelsPath, top = 5] = [line.text("output"), line.text("labels"), line.count("top")];
    const device = await openDevice(line);
    const labels = labelsPath === undefined ? undefined : await readLabels(labelsPath);
    const model = await loadOnnx(line.operands[0], { ...readOptionsOf(line), device });
    const feeds = await readAllFeeds(model.inputs, line.all("input"), line);
    const missing = model.inputs.filter(
      ({ name, type }) => !Object.hasOwn(feeds, name) && !type?.startsWith("optional"),
    );
    if (missing.length > 0) throw new UsageError(`no --input gives ${listed(missing)}`);

    const start = performance.now();
    const results = await movedTo(defaultDevice(), await model.run<Results>(await movedTo(device, feeds)));
    const milliseconds = performance.now() - start;

    const files = folder === undefined ? undefined : await saveOutputs(folder, results);
    const classes = labels && rankClasses(scoresFor(labels, results), labels, top);
    const outputs = model.outputs.map(({ name, type }) => {
      const result = results[name];
      return {
        name,
        dtype: result && "dtype" in result ? result.dtype : type,
        shape: shapeOf(result),
        file: files?.get(name),
        values: countOf(result) <= SHOWN.jsonValues ? firstValues(result) : undefined,
      };
    });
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
async function saveOutputs(folder: string, results: Results): Promise<Map<string, string>> {
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    failSystem(`${folder}: cannot be made a folder`, error);
  }
  const paths = new Map<string, string>();
  const taken = new Set<string>();
  for (const [name, result] of Object.entries(results)) {
    const plain =
      name
        .replace(/[^\w.-]+/g, "_")
        .replace(/^[._-]+/, "")
        .slice(0, 200) || "output";
    let stem = plain;
    for (let copy = 2; taken.has(stem.toLowerCase()); copy++) stem = `${plain}-${copy}`;
    taken.add(stem.toLowerCase());
    const path = join(folder, `${stem}.${result instanceof Tensor ? "npy" : "json"}`);
    if (result instanceof Tensor) await saveNpy(path, result.dtype === "bfloat16" ? result.to("float32") : result);
    else saveJson(path, { shape: shapeOf(result), values: firstValues(result) });
    paths.set(name, path);
  }
  return paths;
}

function saveJson(path: string, content: object): void {
  try {
    writeFileSync(path, toJson(content));
  } catch (error) {
    failSystem(`${path}: cannot be written`, error);
  }
}

function scoresFor(labels: readonly string[], results: Results): Tensor {
  const tensors = Object.entries(results).filter((entry): entry is [string, Tensor] => entry[1] instanceof Tensor);
  const scores = tensors.find(([, { shape }]) => shape.findLast((size) => size !== 1) === labels.length);
  const outputs = tensors.map(([name, tensor]) => `${describe(name)} is ${formatType(tensor)}`);
  return (
    scores?.[1] ?? fail("SHAPE", `there are ${labels.length} labels, but ${outputs.join(", and ") || "no scores"}`)
  );
}

function preview(result: OnnxResult): string {
  const count = Array.isArray(result) ? 1 : SHOWN.values;
  const shown = firstValues(result, count).map((value) => (/number|bigint/.test(typeof value) ? value : toJson(value)));
  return `[${shown.join(", ")}${numel(shapeOf(result)) > count ? ", ..." : ""}]`;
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
