import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { OPERATORS_PAGE, operatorsPage } from "../../../scripts/docs/operators-page.js";

test("docs/operators.md lists the operators of the table; if not, run node scripts/operators.js", () => {
  assert.equal(readFileSync(OPERATORS_PAGE, "utf8"), operatorsPage());
});
