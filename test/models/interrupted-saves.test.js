import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import * as io from "lanewise/io";
import { holder, scratchFolder } from "../unit/io/support.js";

const SAVER = fileURLToPath(new URL("endless-saver.js", import.meta.url));

async function assertWhole(path) {
  const model = holder(new Float32Array(1 << 21));
  const { step } = await io.loadCheckpoint(path, { model });
  assert.deepEqual([model.weights.amin().item(), model.weights.amax().item()], [step, step]);
  model.weights.dispose();
  return step;
}

test("killing the process during a save, 50 times, always leaves a whole checkpoint", async (t) => {
  const folder = scratchFolder(t);
  const path = join(folder, "run.safetensors");
  // A kill that leaves a temporary file behind came in the middle of a save.
  for (let kills = 0; readdirSync(folder).length <= 50; kills++) {
    assert.ok(kills < 1000, "hardly any kill came during a save");
    const saver = spawn(process.execPath, [SAVER, path], { stdio: ["ignore", "pipe", "inherit"] });
    const exit = once(saver, "exit");
    await Promise.race([once(saver.stdout, "data"), exit]);
    await setTimeout(kills % 10);
    saver.kill("SIGKILL");
    assert.equal((await exit)[1], "SIGKILL");
    await assertWhole(path);
  }
});

test("a write that the system refuses is an error, and keeps the old checkpoint", {
  skip: process.platform === "win32",
}, async (t) => {
  const folder = scratchFolder(t);
  const path = join(folder, "run.safetensors");
  await io.saveCheckpoint(path, { model: holder(new Float32Array(1 << 21).fill(-1)) }, { metadata: { step: -1 } });
  // A limit on file size fails a write part way, as a full disk does, and needs no privilege to set up.
  const limited = ["-c", 'trap "" XFSZ; ulimit -f 100; exec "$@"', "sh", process.execPath, SAVER, path];
  assert.match(
    spawnSync("sh", limited, { encoding: "utf8", timeout: 60_000 }).stderr,
    /cannot be written: file too large/,
  );
  assert.equal(await assertWhole(path), -1);
  assert.deepEqual(readdirSync(folder), ["run.safetensors"]);
});
