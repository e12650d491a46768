import assert from "node:assert/strict";
import { test } from "node:test";
import { endThread } from "../../../dist/core/spawn.js";

// Chromium loses the race about once in 250 times, which is too seldom for a browser test to notice.
test("a thread in a browser blocks for a while before it closes, and one in Node just ends", (t) => {
  const events = [];
  t.mock.method(Atomics, "wait", (words, index, expected, milliseconds) => {
    events.push(words[index] === expected && milliseconds > 0 ? "blocks" : "goes on");
  });
  globalThis.self = { close: () => events.push("closes") };
  t.after(() => delete globalThis.self);
  endThread();
  assert.deepEqual(events, []);

  t.mock.method(process, "getBuiltinModule", () => undefined, { times: 1 });
  endThread();
  assert.deepEqual(events, ["blocks", "closes"]);
});
