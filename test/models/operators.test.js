import { assertOutputsClose, testModel } from "./support.js";

for (const family of ["images", "opset10", "sequences", "microsoft"]) {
  testModel("operator_models", `operators-${family}`, (actual, expected) => assertOutputsClose(actual, expected, 2e-5));
}
