import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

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
