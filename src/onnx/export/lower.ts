// From the traces of a function at several sizes to one graph that is right at all of them.

import { fail, locate } from "../../core/errors.js";
import type { Shape } from "../../core/shape.js";
import type { Value } from "../../core/value.js";
import { isSameView, writeConstant } from "./constants.js";
import { type GraphWriter, MAX_ADVICE, type Wire } from "./graph.js";
import { Call, type Rule } from "./rule.js";
import { RULES } from "./rules/index.js";
import { type Size, sizeFrom } from "./sizes.js";
import type { ExportStep, StepResult } from "./trace.js";

/** The steps of one trace, and what they give. */
export interface TracedSteps {
  readonly steps: readonly ExportStep[];
  readonly results: readonly StepResult[];
}

/** Everything about each step but its sizes and attributes. The results come last. */
function outlineOf({ steps, results }: TracedSteps): string[] {
  const places = new Map(steps.map((step, i) => [step, i]));
  const wiring = (operands: ExportStep["inputs"]): string =>
    operands.map((each) => each && `${places.get(each.step)}.${each.index}.${each.shape.length}`).join();
  const types = ({ outputs }: ExportStep): string =>
    outputs.map(({ dtype, shape }) => `${dtype}.${shape.length}`).join();
  return [...steps.map((step) => `${step.name} ${wiring(step.inputs)} ${types(step)}`), wiring(results)];
}

/** Refuses two traces that one graph cannot stand for. `where` words the sizes of each. */
export function checkAlike(recordings: readonly [TracedSteps, TracedSteps], where: readonly [string, string]): void {
  const [a, b] = recordings.map(outlineOf);
  const at = a.findIndex((line, i) => line !== b[i]);
  if (at < 0) return;
  const [first, second] = recordings.map(({ steps, results }) => {
    const step = steps[at];
    const shapes = (step?.inputs ?? results).flatMap((operand) => (operand ? `[${operand.shape.join(", ")}]` : []));
    return `${step ? `has ${step.name}` : "returns"}${shapes.length > 0 && step ? " of" : ""} ${shapes.join(", ")}`.trim();
  });
  const difference = `at ${where[0]} it ${first}, where at ${where[1]} it ${second}`;
  const causes = "a branch or a loop over a dynamic axis does that, and so does squeeze() with no dim";
  fail("TRACE", `exportOnnx: the function applies other ops at other sizes: ${difference}; ${causes}; ${MAX_ADVICE}`);
}

function sizesOf(shapes: readonly Shape[]): Size[] {
  return shapes[0].map((_, dim) => sizeFrom(shapes.map((shape) => shape[dim])));
}

/** Writes the steps, and returns the results. `keys` names the module's tensors, and each input goes through `admit`. */
export function lower(
  graph: GraphWriter,
  recordings: readonly TracedSteps[],
  keys: ReadonlyMap<Value, string>,
  admit: (input: Wire) => Wire,
): Wire[] {
  const wires = new Map<ExportStep, readonly Wire[]>();
  const read = (operands: readonly StepResult[]): Wire => {
    const [{ step, index }] = operands;
    const wire = graph.reshape((wires.get(step) as Wire[])[index], sizesOf(operands.map(({ shape }) => shape)));
    graph.measure(wire);
    return wire;
  };

  const write = (versions: readonly ExportStep[]): readonly Wire[] => {
    const [{ name, attrs, inputs, outputs }] = versions;
    const specs = outputs.map(({ dtype }, i) => ({
      dtype,
      shape: sizesOf(versions.map((step) => step.outputs[i].shape)),
    }));
    const valuesAt = (i: number): Value[] => versions.flatMap(({ values }) => values?.[i] ?? []);
    if (name === "input") return [admit({ ...specs[0], name: attrs as string })];
    if (name === "constant") return [writeConstant(graph, valuesAt(0), specs[0], keys.get(valuesAt(0)[0]))];

    const sources = inputs.map(
      (input, i) => input && read(versions.map((step) => step.inputs[i] as StepResult)),
    ) as Wire[];
    const everyAttrs = versions.map((step) => step.attrs);
    const results = [(RULES.get(name) as Rule)(new Call(graph, sources, specs, everyAttrs))].flat();
    return results.map((result, i) => {
      const wire = typeof result === "string" ? { ...specs[i], name: result } : result;
      const [value, ...others] = valuesAt(i);
      const source = sources[0]?.constant;
      if (wire.constant || !value || !source || !others.every((other) => isSameView(value, other))) return wire;
      return { ...wire, constant: { value, label: `${source.label}.${wire.transposed ? "T" : name + i}` } };
    });
  };

  for (const [i, step] of recordings[0].steps.entries()) {
    try {
      const results = write(recordings.map(({ steps }) => steps[i]));
      for (const wire of results) graph.measure(wire);
      wires.set(step, results);
    } catch (error) {
      throw locate(error, step.place ?? step.name);
    }
  }
  return recordings[0].results.map((_, i) => read(recordings.map(({ results }) => results[i])));
}
