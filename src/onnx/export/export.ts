import { checkOptions, isPlainObject } from "../../core/arguments.js";
import { describe, fail } from "../../core/errors.js";
import { framed, own } from "../../core/frame.js";
import { contiguousStrides } from "../../core/layout.js";
import { mode, withMode, withoutGradients } from "../../core/mode.js";
import { checkLimits } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { scope } from "../../tensor/handle.js";
import { type Tensor, unwrap, wrap } from "../../tensor.js";
import { makeNode, makeValueInfo } from "../format/build.js";
import { encode } from "../format/encode.js";
import type { GraphProto, ValueInfoProto } from "../format/proto.js";
import { create } from "../format/schema.js";
import { GraphWriter, type Wire } from "./graph.js";
import { checkAlike, lower, type TracedSteps } from "./lower.js";
import { type AxisSizes, describeSizes, probe } from "./probes.js";
import { ExportRecorder } from "./recorder.js";
import {
  axesOf,
  type DynamicAxes,
  type ExampleInput,
  exampleInputs,
  exampleSizes,
  nameOutputs,
  resultsIn,
  statedLimits,
} from "./signature.js";
import { isFixed, sameSize } from "./sizes.js";
import { type Exportable, type Subject, subjectOf } from "./subject.js";
import { Trace } from "./trace.js";

/** The first with Gelu. */
const OPSET = 20;
const IR_VERSION = 9;

export interface ExportOnnxOptions {
  /** One for each tensor that is returned. By default "output", "output_0" and so on, or a record's keys. */
  outputNames?: readonly string[];
  /** The sizes that may differ from the examples', as in `{ x: { 0: "batch" } }`. Axes with one name are equal. */
  dynamicAxes?: DynamicAxes;
  /** Stored in the file, and given back as a loaded model's `metadata`. */
  metadata?: Readonly<Record<string, string>>;
}

interface Run extends TracedSteps {
  readonly sizes: AxisSizes;
  readonly names: readonly string[];
  /** What it cost the host, in elements. */
  readonly work: number;
}

/**
 * The bytes of an ONNX file that computes what a module, in eval mode, or a function does. The tensors of `inputs` are
 * its arguments, in order; only their names, dtypes and shapes count. With dynamic axes it is called many times.
 */
export function exportOnnx(
  model: Exportable,
  inputs: Readonly<Record<string, Tensor>>,
  options?: ExportOnnxOptions,
): Uint8Array {
  const settings = checkOptions("exportOnnx", options, ["outputNames", "dynamicAxes", "metadata"]);
  const { outputNames, dynamicAxes = {}, metadata = {} } = settings;
  if (!isPlainObject(metadata) || Object.values(metadata).some((text) => typeof text !== "string")) {
    fail("ARGUMENT", `exportOnnx: metadata must be a record of strings, not ${describe(metadata)}`);
  }
  if (mode.tracer) fail("TRACE", "exportOnnx: it cannot be called inside a compiled or an exported function");
  const examples = exampleInputs(inputs, dynamicAxes);
  const sizes = exampleSizes(examples);
  const limits = statedLimits(examples);
  const subject = subjectOf(model, Object.keys(inputs));
  const traces: Trace[] = [];
  const runAt = (at: AxisSizes): Run => {
    const trace = new Trace();
    traces.push(trace);
    return record(trace, subject, examples, at);
  };

  try {
    const first = runAt(sizes);
    const names = nameOutputs(first.names, outputNames, examples, dynamicAxes);
    const runs = [first];
    probe(sizes, limits, (at) => {
      const run = runAt(at);
      checkAlike([first, run], [describeSizes(sizes), describeSizes(at)]);
      runs.push(run);
      return run.work - first.work;
    });
    const graph = framed(() => withoutGradients(() => writeGraph(runs, examples, names, dynamicAxes, subject.keys)));
    const opsetImport = [{ domain: "", version: OPSET }];
    const metadataProps = Object.entries(metadata).map(([key, value]) => ({ key, value }));
    const fields = { irVersion: IR_VERSION, producerName: "lanewise", opsetImport, metadataProps, graph };
    return encode("model", create("model", fields));
  } finally {
    for (const trace of traces) trace.release();
    subject.restore();
  }
}

function record(trace: Trace, subject: Subject, examples: readonly ExampleInput[], sizes: AxisSizes): Run {
  const recorder = new ExportRecorder();
  const values = new Map<string, Value>();
  const placeholder = ({ name, value: { backend, dtype, shape }, axes }: ExampleInput): Tensor => {
    const sized = shape.map((size, dim) => sizes.get(axes.get(dim)?.name ?? "") ?? size);
    checkLimits("exportOnnx", sized);
    const value = own(recorder.input(backend, { dtype, shape: sized, strides: contiguousStrides(sized) }));
    values.set(name, value);
    return wrap(value);
  };
  let run: Omit<Run, "work">;
  try {
    run = scope(() => {
      const inputs = framed(() => examples.map(placeholder));
      const returned = resultsIn(withMode("tracer", recorder, () => withoutGradients(() => subject.call(inputs))));
      trace.read(values, recorder.nodes);
      const results = returned.map(([, tensor]) => trace.operandOf(unwrap(tensor, "exportOnnx")));
      return { sizes, names: returned.map(([name]) => name), steps: trace.stepsFor(results), results };
    });
  } finally {
    recorder.close();
  }
  return { ...run, work: trace.work + recorder.work };
}

function writeGraph(
  runs: readonly Run[],
  examples: readonly ExampleInput[],
  names: readonly string[],
  dynamicAxes: DynamicAxes,
  keys: ReadonlyMap<Value, string>,
): GraphProto {
  const describeSamples = (samples: readonly unknown[]): string => {
    const telling = runs.flatMap(({ sizes }, i) =>
      samples.indexOf(samples[i]) === i ? `${samples[i]} at ${describeSizes(sizes)}` : [],
    );
    return telling.slice(0, 4).join("; ");
  };
  const writer = new GraphWriter([...examples.map(({ name }) => name), ...names], describeSamples);
  const limits = statedLimits(examples);
  const admit = (input: Wire): Wire => {
    const { axes } = examples.find(({ name }) => name === input.name) as ExampleInput;
    return [...axes].reduce((wire, [dim, { name }]) => {
      const max = limits.get(name);
      return max === undefined ? wire : writer.atMost(wire, dim, max, `${name} must be at most ${max}`);
    }, input);
  };
  const results = lower(writer, runs, keys, admit);

  const renamed = new Map<string, string>();
  const computed = new Set(writer.nodes.flatMap(({ output }) => output));
  results.forEach(({ name }, i) => {
    if (computed.has(name) && !renamed.has(name)) renamed.set(name, names[i]);
    else writer.nodes.push(makeNode("Identity", [name], [names[i]]));
  });
  const used = new Set(names);
  const rename = (name: string): string => renamed.get(name) ?? name;
  const node = writer.nodes
    .map((each) => ({ ...each, input: each.input.map(rename), output: each.output.map(rename) }))
    .reverse()
    .filter(
      ({ input, output }) => output.some((name) => name && used.has(name)) && input.every((name) => used.add(name)),
    )
    .reverse();

  return create("graph", {
    name: "main",
    node,
    initializer: writer.initializers((name) => used.has(name)),
    input: examples.map(({ name, value, axes }) =>
      makeValueInfo(
        name,
        value.dtype,
        value.shape.map((size, dim) => axes.get(dim)?.name ?? size),
      ),
    ),
    output: results.map((result, i) => declareOutput(names[i], result, runs, dynamicAxes)),
  });
}

/** A size that varies takes the name of the input axis that it equals, unless `dynamicAxes` gives it one. */
function declareOutput(
  name: string,
  { dtype, shape }: Wire,
  runs: readonly Run[],
  dynamicAxes: DynamicAxes,
): ValueInfoProto {
  const given = axesOf(dynamicAxes, name, shape.length);
  const inputAxes = [...runs[0].sizes.keys()];
  const declared = shape.map((size, dim) => {
    const equal = inputAxes.find((axis) =>
      sameSize(
        size,
        runs.map(({ sizes }) => sizes.get(axis) as number),
      ),
    );
    const { name: axis, max } = given.get(dim) ?? {};
    if (max !== undefined)
      fail("ARGUMENT", `exportOnnx: only an input's axis has a max, and ${describe(name)} is an output`);
    if (axis !== undefined && axis !== equal && inputAxes.includes(axis)) {
      fail("SHAPE", `exportOnnx: dynamicAxes calls dim ${dim} of ${describe(name)} ${axis}, but it is not that size`);
    }
    return axis ?? (isFixed(size) ? size : (equal ?? `${name}_dim${dim}`));
  });
  return makeValueInfo(name, dtype, declared);
}
