// The quick cases of test/background, which runs them all, in a page too.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { CASES } from "../background/cases.js";
import { REFERENCE, writeFiles } from "../background/files.js";

const { models } = writeFiles();
const host = { relative: (name) => join(models, name) };

for (const name of [
  "integers, booleans, halves, strings, sequences, maps and optionals cross",
  "a run is cancelled before it starts, in the queue and under way, and the next one runs",
  "a chat streams transformers' reply, and a context gives its logits",
]) {
  test(name, async () => assert.deepEqual(await CASES[name].run(host, REFERENCE), CASES[name].expected));
}
