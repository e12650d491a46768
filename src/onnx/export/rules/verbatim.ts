import type { AttributeContent } from "../../format/build.js";
import { type AttributeProto, AttributeType } from "../../format/proto.js";
import { verbatimOp } from "../../verbatim.js";
import { type RuleEntry, refuse, rule } from "../rule.js";

function contentOf({ type, f = 0, i = 0n, s, floats, ints, strings }: AttributeProto): AttributeContent {
  const text = (bytes?: Uint8Array): string => new TextDecoder().decode(bytes);
  if (type === AttributeType.FLOAT) return { float: f };
  if (type === AttributeType.INT) return Number(i);
  if (type === AttributeType.STRING) return text(s);
  if (type === AttributeType.FLOATS) return { floats };
  return type === AttributeType.STRINGS ? { strings: strings.map(text) } : ints.map(Number);
}

export const VERBATIM: readonly RuleEntry[] = [
  rule(verbatimOp, ({ graph, inputs, outputs, attrs: { opType, attributes } }) => {
    // Opset 7 dropped this attribute, which changes no result.
    const kept = attributes.filter(({ name }) => name !== "output_sequence");
    const contents = Object.fromEntries(kept.map((attribute) => [attribute.name, contentOf(attribute)]));
    if (contents.coordinate_transformation_mode === "tf_half_pixel_for_nn") refuse("opset 11's tf_half_pixel_for_nn");
    // Older opsets pass an empty tensor for an input that is left out.
    const sources = inputs.map((input, i) => (i > 0 && input?.shape.includes(0) ? undefined : input));
    return graph.nodeWith(outputs.length, opType, sources, contents);
  }),
];
