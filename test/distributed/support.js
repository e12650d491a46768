// Starts the programs in ranks/ under a real mpiexec, on this machine.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { scratchFolder } from "../unit/io/support.js";

const HANG_MILLISECONDS = 240_000;

export const program = (name) => fileURLToPath(new URL(`ranks/${name}.js`, import.meta.url));

/** Runs a script to its end, as `{ status, output }`. With 0 ranks there is no mpiexec. */
export function launch(ranks, script, args = [], env = {}) {
  const launcher = ranks === 0 ? [] : ["mpiexec", "-launcher", "fork", "-localhost", "127.0.0.1", "-n", String(ranks)];
  const [command, ...rest] = [...launcher, process.execPath, script, ...args];
  // UCX then opens no network interface.
  const options = { encoding: "utf8", timeout: HANG_MILLISECONDS, env: { ...process.env, UCX_TLS: "self,sm", ...env } };
  const { error, status, stdout, stderr } = spawnSync(command, rest, options);
  assert.ifError(error);
  return { status, output: stdout + stderr };
}

/** Runs a program that must succeed, and returns what each rank passed to `report`. */
export function reportsOf(t, ranks, name, ...args) {
  const folder = scratchFolder(t);
  const { status, output } = launch(ranks, program(name), args, { REPORTS: folder });
  assert.equal(status, 0, output);
  return Array.from({ length: ranks || 1 }, (_, rank) =>
    JSON.parse(readFileSync(join(folder, `${rank}.json`), "utf8")),
  );
}

/** Asserts that a job ended by itself, with a failure and all these messages. */
export function assertFailed({ status, output }, ...messages) {
  assert.ok(status > 0, `the exit code is ${status}: ${output}`);
  for (const message of messages) assert.match(output, message);
}
