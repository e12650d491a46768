import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defaultDevice, tensor } from "lanewise";

/** A folder that lasts as long as the test. */
export function scratchFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A server that lasts as long as the test. Returns its address. */
export async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export function rejectsWith(promise, code, message) {
  return assert.rejects(promise, { name: "LanewiseError", code, message });
}

export function utf8(text) {
  return new TextEncoder().encode(text);
}

/** A file that test/reference/file_vectors.py wrote. */
export function vector(name) {
  return new URL(`vectors/${name}`, import.meta.url);
}

/** The bytes of the [2, 3] array that file_vectors.py writes for a dtype. */
export function patternedBytes(dtype) {
  const itemSize = dtype === "bool" ? 1 : Number(/\d+/.exec(dtype)[0]) / 8;
  return Uint8Array.from({ length: 6 * itemSize }, (_, i) => (i * 37 + 11) % (dtype === "bool" ? 2 : 256));
}

/** Like `rejectsWith`, and the default device must hold afterwards what it did before. */
export async function rejectsCleanly(load, code, message) {
  const before = defaultDevice().memory().liveBytes;
  await rejectsWith(load(), code, message);
  assert.ok(defaultDevice().memory().liveBytes <= before, `memory leaked after ${message}`);
}

/** A checkpoint's part whose state is one tensor. */
export function holder(values) {
  const weights = tensor(values);
  return { weights, stateDict: () => ({ weights }), loadStateDict: (state) => weights.copy_(state.weights) };
}
