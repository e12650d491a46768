import { supportedOperators } from "../onnx/operators/index.js";
import type { Command } from "./command.js";

export const ops: Command = {
  summary: "List the ONNX operators that Lanewise runs",
  operands: [],
  options: {},
  examples: ["", "--json"],

  async run() {
    const operators = supportedOperators();
    const families = [...new Set(operators.map(({ family }) => family))];
    const namesIn = (wanted: string): string[] =>
      operators.flatMap(({ name, family }) => (family === wanted ? [name] : []));
    const wrapped = (names: string[]): string[] => names.join(" ").match(/\S.{0,96}(?= |$)/g) ?? [];
    const lines = families.flatMap((family) => [family, ...wrapped(namesIn(family)).map((line) => `  ${line}`), ""]);
    return { json: { operators }, lines: [...lines, `${operators.length} operators`] };
  },
};
