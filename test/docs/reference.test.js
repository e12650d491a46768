// docs/api is the snapshot of the public types, so that any change to them shows in a diff.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { referencePages } from "../../scripts/api/pages.js";

test("docs/api matches the public types; if they changed on purpose, run `npm run api`", () => {
  const pages = referencePages();
  const committed = readdirSync("docs/api").map((file) => `docs/api/${file}`);
  assert.deepEqual(new Set(committed), new Set(pages.keys()));
  for (const [path, text] of pages) assert.deepEqual(text.split("\n"), readFileSync(path, "utf8").split("\n"));
});
