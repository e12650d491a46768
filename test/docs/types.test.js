// Users' TypeScript against the built package, under `strict` and `noUncheckedIndexedAccess`.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { SyntaxKind } from "typescript/ast";
import { API } from "typescript/sync";
import { ROOT } from "../models/reference.js";

for (const project of ["examples", "test/docs/types"]) {
  test(`${project} compiles`, () => {
    const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
    const { status, stdout } = spawnSync(process.execPath, [tsc, "-p", join(ROOT, project)], { encoding: "utf8" });
    assert.equal(status, 0, stdout);
  });
}

const ESCAPES = [SyntaxKind.AsExpression, SyntaxKind.NonNullExpression, SyntaxKind.AnyKeyword];

function escapesIn(node, found = []) {
  if (ESCAPES.includes(node.kind) && !node.getText().endsWith(" as const")) found.push(node.getText());
  node.forEachChild((child) => void escapesIn(child, found));
  return found;
}

test("the examples have no cast, no `!` and no `any`", (t) => {
  const examples = readdirSync(join(ROOT, "examples"), { recursive: true }).filter((file) => file.endsWith(".ts"));
  const files = [...examples.map((file) => join(ROOT, "examples", file)), join(ROOT, "test/docs/types/no-casts.ts")];
  const withCasts = join(ROOT, "test/docs/types/released.ts");
  const api = new API();
  t.after(() => api.close());
  const program = api.createProgram([...files, withCasts], { noResolve: true, noLib: true, types: [] });
  const escapesOf = (file) => escapesIn(program.getSourceFile(file));
  assert.ok(examples.length >= 10 && escapesOf(withCasts).length > 10, "the search finds files, and casts");
  assert.deepEqual(files.flatMap(escapesOf), []);
});
