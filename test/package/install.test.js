import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT } from "../models/reference.js";
import { tinyModel } from "../unit/llm/support.js";
import { assertWorked, createProject, findResult, pack, run } from "./project.js";

const tarball = pack();
const tool = (name, ...args) => run(ROOT, join(ROOT, "test/package/node_modules/.bin", name), ...args);

function assertUsable(project) {
  assertWorked(findResult(run(project, process.execPath, "server.js")));
  assert.match(run(project, "node_modules/.bin/lanewise", "inspect", "public/model.onnx"), /logits/);
  const chat = ["chat", tinyModel("llama").gguf, "--prompt", "Hello", "--max-tokens", "2", "--seed", "1", "--json"];
  assert.equal(JSON.parse(run(project, "node_modules/.bin/lanewise", ...chat)).replies[0].finishReason, "length");
}

const project = createProject(tarball);

test("installed from the tarball, it runs a model, a training step and its command", () => {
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

test("its declarations compile in a strict project that has no other types", () => {
  copyFileSync(join(project, "library.js"), join(project, "library.ts"));
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "library.ts"];
  const { status, stdout } = spawnSync(join(ROOT, "node_modules/.bin/tsc"), options, {
    cwd: project,
    encoding: "utf8",
  });
  assert.equal(status, 0, stdout);
});

test("installed from a git URL, it builds itself and runs the same", () => {
  assertUsable(createProject(`git+${pathToFileURL(ROOT)}`));
});

test("publint finds nothing", () => {
  assert.match(tool("publint", "run", tarball, "--strict"), /All good/);
});

test("the types resolve for every entry", () => {
  const notModules = ["worker.js", "background-worker.js", "simd.wasm", "relaxed-simd.wasm"];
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
