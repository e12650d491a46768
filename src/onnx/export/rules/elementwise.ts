import { fail } from "../../../core/errors.js";
import { drawOp } from "../../../ops/generator.js";
import type { NodeAttributes, Wire } from "../graph.js";
import { type RuleEntry, refuse, rule } from "../rule.js";

const CAPITALIZED =
  `abs sign floor ceil round sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf
  neg add sub mul pow relu sigmoid gelu where det`.split(/\s+/);

const RENAMED = {
  eq: "Equal",
  lt: "Less",
  le: "LessOrEqual",
  maximum: "Max",
  minimum: "Min",
  hardswish: "HardSwish",
  div: "Div",
  truncDivide: "Div",
  remainder: "Mod",
};

function direct(name: string, opType: string, attributes?: NodeAttributes): RuleEntry {
  return rule(name, ({ graph, inputs }) => graph.node(opType, inputs, attributes));
}

function literalOf(wire: Wire): unknown {
  return wire.shape.length === 0 ? wire.constant?.value.literal : undefined;
}

function bitwise(logic: "And" | "Or" | "Xor"): RuleEntry {
  return rule(`bitwise${logic}`, ({ graph, inputs }) => {
    if (inputs[0].dtype !== "bool") return graph.node(`Bitwise${logic}`, inputs);
    return logic === "Xor" && literalOf(inputs[1]) ? graph.node("Not", [inputs[0]]) : graph.node(logic, inputs);
  });
}

export const ELEMENTWISE: readonly RuleEntry[] = [
  ...CAPITALIZED.map((name) => direct(name, name[0].toUpperCase() + name.slice(1))),
  ...Object.entries(RENAMED).map(([name, opType]) => direct(name, opType)),
  direct("geluTanh", "Gelu", { approximate: "tanh" }),
  direct("fmod", "Mod", { fmod: 1 }),
  bitwise("And"),
  bitwise("Or"),
  bitwise("Xor"),
  // A bound that is left out would be the largest finite number, so an infinite one stays.
  direct("clamp", "Clip"),

  rule(drawOp, (call) => {
    const [distribution, a, b] = call.fixed(({ distribution, a, b }) => [distribution, a, b] as const);
    const { graph, outputs } = call;
    if (distribution === "bernoulli")
      fail("TRACE", "exportOnnx: the function applies dropout; call eval() on its modules");
    if (distribution === "bits") refuse("a random draw of integers or of float64");
    const like = graph.node("ConstantOfShape", [graph.vector(outputs[0].shape)]);
    return distribution === "normal"
      ? graph.node("RandomNormalLike", [like], { mean: { float: a }, scale: { float: b } })
      : graph.node("RandomUniformLike", [like], { low: { float: a }, high: { float: a + b } });
  }),
];
