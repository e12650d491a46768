// A user's project, outside the checkout, with the package installed in it and the files of ./app.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT } from "../models/reference.js";

const DEFAULT_THREADS = Math.min(availableParallelism(), 8);

export function run(folder, command, ...args) {
  return execFileSync(command, args, { cwd: folder, encoding: "utf8", stdio: "pipe", timeout: 600_000 });
}

function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Packs dist/ as it stands. */
export function pack() {
  const folder = temporaryFolder();
  return join(folder, run(ROOT, "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", folder).trim());
}

export function createProject(dependency = pack()) {
  const folder = temporaryFolder();
  cpSync(join(ROOT, "test/package/app"), folder, { recursive: true });
  cpSync(join(ROOT, "examples/data/fashion-mnist"), join(folder, "public"), { recursive: true });
  cpSync(join(ROOT, "test/unit/llm/vectors/llama/model.gguf"), join(folder, "public/model.gguf"));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }));
  run(folder, "npm", "install", "--no-audit", "--prefer-offline", dependency);
  return folder;
}

/** The page declares no encoding, as many do not, so a classic script that relies on UTF-8 fails in it. */
export function writePage(folder, ...scripts) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "index.html"), `<!doctype html><title>Test</title>${scripts.join("")}`);
}

/** What app/exercise.js reported in `output`, if it has done so yet. */
export function findResult(output) {
  const found = output.match(/result: ([\w+/=]+)/);
  return found && JSON.parse(atob(found[1]));
}

/**
 * `note` is what the device must say about a path that is off; without it, it must say nothing of threads. `refusal` is
 * what lanewise/background must say where no worker can start, and `env.wasm.proxy` then does without one.
 */
export function assertWorked(result, { threads = DEFAULT_THREADS, note, refusal } = {}) {
  assert.ok(result, "the program reported nothing");
  assert.equal(result.error, undefined);
  assert.equal(result.correct, 921, "PyTorch gets 921 of these 1,000 images right");
  assert.deepEqual(result.positives, [0, 1]);
  // The prediction is 11 for a target of 10, so the gradient is 2 * [3, 4].
  assert.deepEqual(result.weight, [[-0.5, 0]]);
  assert.equal(result.info.threads, threads);
  if (note) assert.match(result.info.notes.join("\n"), note);
  else assert.doesNotMatch(result.info.notes.join("\n"), /thread|worker/i);

  // One build gives the same bits on any thread, and the calling thread's were checked above.
  const { onnx, tokens, ort } = result.inWorker;
  assert.deepEqual(ort, { logits: result.blank, isInWorker: !refusal });
  if (refusal) assert.match(onnx, refusal);
  else assert.deepEqual([onnx, tokens], [{ logits: result.blank, threads }, 3]);
}
