import { MAX_OPSET, supportedOperators } from "../../dist/onnx/operators/index.js";

export const OPERATORS_PAGE = new URL("../../docs/operators.md", import.meta.url);

const MICROSOFT = "com.microsoft.";
const ML = "ai.onnx.ml.";

export function operatorsPage() {
  const operators = supportedOperators();
  const rows = [...new Set(operators.map(({ family }) => family))].map((family) => {
    const names = operators.filter((operator) => operator.family === family).map(({ name }) => name);
    const standard = names.filter((name) => !name.startsWith(MICROSOFT)).map((name) => name.replace(ML, ""));
    const microsoft = names.filter((name) => name.startsWith(MICROSOFT)).map((name) => name.slice(MICROSOFT.length));
    return `| ${family} | ${standard.join(", ")} | ${microsoft.join(", ")} |`;
  });
  return `# ONNX operators

<!-- Written by scripts/operators.js. -->

Lanewise runs these ${operators.length} operators, as opsets 6 to ${MAX_OPSET} define them. To see whether it runs a model of yours:

\`\`\`sh
npx lanewise inspect model.onnx   # its operators, and any that are not supported
npx lanewise ops                  # the list below
\`\`\`

[ONNX](onnx.md#what-is-not-supported) says what is left out. The classical models are in the domain \`ai.onnx.ml\`.

| Family | Standard domains | \`com.microsoft\` |
|---|---|---|
${rows.join("\n")}
`;
}
