// Writes docs/operators.md from the table of ONNX operators. Run it after a build.
import { writeFileSync } from "node:fs";
import { OPERATORS_PAGE, operatorsPage } from "./docs/operators-page.js";

writeFileSync(OPERATORS_PAGE, operatorsPage());
