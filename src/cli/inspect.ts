import { numel } from "../core/shape.js";
import { checkpointHeaderOf } from "../io/checkpoint.js";
import { shortestFloat32 } from "../io/csv/rounding.js";
import { readTable } from "../io/csv/table.js";
import { imageCodec } from "../io/image-codecs.js";
import { readSafetensorsHeader, USUAL_SAFETENSORS_NAMES } from "../io/safetensors.js";
import { formatOf } from "../io/sniff.js";
import { type SourceFile, withSource } from "../io/source.js";
import { byteCount } from "../io/stored.js";
import { USUAL_MODEL_NAMES } from "../onnx/format/file.js";
import { type ComputedValue, summarizeOnnx, type ValueSummary } from "../onnx/summary.js";
import type { Command, CommandLine, Report } from "./command.js";
import { type ArrayFormat, CSV_OPTIONS, columnOf, csvOptionsOf, kindOf, listArrays } from "./files.js";
import { inspectGguf } from "./inspect-gguf.js";
import { namesGguf, readOptionsOf, SOURCE_OPTIONS } from "./sources.js";
import { formatBytes, formatCount, formatType, table } from "./terminal.js";

export const inspect: Command = {
  summary: "Describe an ONNX, GGUF, safetensors, checkpoint, npy, npz, IDX, CSV or image file",
  operands: ["FILE"],
  options: {
    values: { help: "ONNX: also list the values that its nodes compute, at which it can be cut" },
    label: { value: "COLUMN", help: "CSV: the column to predict, which may hold class names" },
    ...CSV_OPTIONS,
    ...SOURCE_OPTIONS,
  },
  examples: ["model.onnx --values", "model.safetensors --json", "iris.csv --label species"],

  run(line) {
    const [source] = line.operands;
    const inFolder = [...USUAL_MODEL_NAMES, ...USUAL_SAFETENSORS_NAMES];
    const options = {
      ...readOptionsOf(line),
      inFolder,
      ...(namesGguf(source) && { sequential: true, headerOnly: true }),
    };
    return withSource("inspect", source, options, async (file) => {
      if ((await formatOf(file)) === "gguf") return inspectGguf(file);
      const kind = await kindOf(file);
      if (kind === "onnx") return inspectModel(file, line.has("values"));
      if (kind === "image") return inspectImage(file);
      return kind === "csv" ? inspectTable(file, line) : inspectArrays(file, kind);
    });
  },
};

async function inspectModel(file: SourceFile, listsValues: boolean): Promise<Report> {
  const { values, ...summary } = await summarizeOnnx("inspect", file.asSource());
  const { producer, opsets, operators, refusal } = summary;
  const typesOf = (list: readonly ValueSummary[]): string[] =>
    table(list.map((value) => [value.name, formatType(value)]));
  const versions = Object.entries(opsets).map((entry) => entry.join(" "));
  const lines = [
    `ONNX model${producer && ` from ${producer}`}; opsets: ${versions.join(", ")}`,
    `${formatCount(summary.parameters)} parameters, ${formatBytes(summary.parameterBytes)}`,
    ...["", "Inputs", ...typesOf(summary.inputs)],
    ...["", "Outputs", ...typesOf(summary.outputs)],
    ...(listsValues ? ["", "Values", ...valueLines(values)] : []),
    ...["", "Operators", ...table(Object.entries(operators).map(([name, count]) => [name, formatCount(count)]))],
    "",
    refusal ? `Cannot be loaded: ${refusal}` : "Every operator is supported.",
  ];
  return { json: { format: "onnx", ...summary, values: listsValues ? values : undefined }, lines };
}

function valueLines(values: readonly ComputedValue[]): string[] {
  const rows = values.map((value) => [value.name, value.dtype ? formatType(value) : "", value.operator, value.node]);
  return table([["name", "type", "operator", "node"], ...rows]);
}

async function inspectArrays(file: SourceFile, format: ArrayFormat): Promise<Report> {
  const tensors = [];
  for await (const [name, { dtype, shape }] of listArrays(file, format)) {
    tensors.push({ name, dtype, shape, bytes: byteCount({ dtype, shape }) });
  }
  const elements = tensors.reduce((sum, { shape }) => sum + numel(shape), 0);
  const bytes = tensors.reduce((sum, tensor) => sum + tensor.bytes, 0);

  const strings = (await formatOf(file)) === "safetensors" ? (await readSafetensorsHeader(file)).metadata : {};
  const header = checkpointHeaderOf(file.label, strings);
  const checkpoint = header && { version: header.version, parts: Object.keys(header.parts) };
  const metadata = header?.metadata ?? strings;
  const spell = (value: unknown): string =>
    typeof value === "object"
      ? JSON.stringify(value, (_, item) => (typeof item === "bigint" ? String(item) : item))
      : String(value);
  const entries = Object.entries(metadata).map(([key, value]) => [key, spell(value)]);

  const count = `${formatCount(tensors.length)} tensor${tensors.length === 1 ? "" : "s"}`;
  const lines = [
    ...(checkpoint ? [`Checkpoint, version ${checkpoint.version}: ${checkpoint.parts.join(", ")}`] : []),
    `${format}: ${count}, ${formatCount(elements)} elements, ${formatBytes(bytes)}`,
    ...table(tensors.map((tensor) => [tensor.name, formatType(tensor), formatBytes(tensor.bytes)])),
    ...(entries.length > 0 ? ["", "Metadata", ...table(entries)] : []),
  ];
  return { json: { format, tensors, elements, bytes, metadata, checkpoint }, lines };
}

async function inspectImage(file: SourceFile): Promise<Report> {
  const format = await formatOf(file);
  const { width, height } = await imageCodec("inspect").decode(file.label, await file.read());
  return { json: { format, width, height }, lines: [`${format} image: ${width} wide, ${height} high`] };
}

async function inspectTable(file: SourceFile, line: CommandLine): Promise<Report> {
  const wanted = line.text("label");
  const options = { ...csvOptionsOf(line), label: wanted === undefined ? undefined : columnOf(wanted) };
  const { rows, columns: names, features, label, labels, textColumns } = await readTable(file, options, "ignore");
  const columns = names.map((name, column) => {
    let [min, max, sum] = [Infinity, -Infinity, 0];
    for (let at = column; at < features.length; at += names.length) {
      [min, max, sum] = [Math.min(min, features[at]), Math.max(max, features[at]), sum + features[at]];
    }
    return { name, min, mean: shortestFloat32(Math.fround(sum / rows)), max };
  });
  const classes = labels?.classes;
  const lines = [
    `csv: ${formatCount(rows)} rows, ${formatCount(names.length)} features`,
    ...table([["column", "min", "mean", "max"], ...columns.map((column) => Object.values(column).map(String))]),
    ...(textColumns.length > 0 ? ["", `Text, not numbers: ${textColumns.join(", ")}`] : []),
    ...(label === undefined
      ? []
      : ["", `Label: ${label}`, ...table((classes ?? []).map((name, index) => [String(index), name]))]),
  ];
  return { json: { format: "csv", rows, columns, textColumns, label, classes }, lines };
}
