import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT } from "../models/reference.js";
import { assertWorked, createProject, findResult, pack, run } from "./project.js";

const tarball = pack();
const tool = (name, ...args) => run(ROOT, join(ROOT, "test/package/node_modules/.bin", name), ...args);

function assertUsable(project) {
  assertWorked(findResult(run(project, process.execPath, "server.js")));
  assert.match(run(project, "node_modules/.bin/lanewise", "inspect", "public/model.onnx"), /logits/);
}

test("installed from the tarball, it runs a model, a training step and its command", () => {
  const project = createProject(tarball);
  assertUsable(project);
  assert.deepEqual(readdirSync(join(project, "node_modules/lanewise")), [
    "LICENSE",
    "README.md",
    "dist",
    "package.json",
  ]);
  const { packages } = JSON.parse(readFileSync(join(project, "package-lock.json"), "utf8"));
  assert.deepEqual(
    Object.keys(packages).filter((name) => packages[name].hasInstallScript),
    [],
  );
});

test("installed from a git URL, it builds itself and runs the same", () => {
  assertUsable(createProject(`git+${pathToFileURL(ROOT)}`));
});

test("publint finds nothing", () => {
  assert.match(tool("publint", "run", tarball, "--strict"), /All good/);
});

test("the types resolve for every entry", () => {
  const notModules = ["worker.js", "simd.wasm", "relaxed-simd.wasm"];
  // It exits with an error on any problem that concerns an ESM package.
  const report = tool(
    "attw",
    tarball,
    "--profile",
    "esm-only",
    "--no-definitely-typed",
    "--format",
    "ascii",
    "--exclude-entrypoints",
    ...notModules,
  );
  assert.match(report, /"lanewise\/onnx".*?node16 \(from ESM\): 🟢/s);
});
