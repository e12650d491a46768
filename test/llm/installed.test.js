import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { expectedOf } from "../models/language-support.js";
import { createProject } from "../package/project.js";

test("the installed command holds a conversation with a model from the Hub", () => {
  const [{ messages, prompt, text }] = expectedOf("smollm2-135m-replies").chats;
  const args = [
    "chat",
    "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
    "--temperature",
    "0",
    "-n",
    "64",
    "--no-cache",
    "--json",
  ];
  const options = { cwd: createProject(), input: `${messages[0].content}\nAnd at sunset?\n`, encoding: "utf8" };
  const [first, second] = JSON.parse(execFileSync("node_modules/.bin/lanewise", args, options)).replies;
  assert.equal(first.text, text);
  assert.match(second.text, /sun/i);
  // The last token of a reply is never run.
  assert.equal(second.stats.reusedTokens, prompt.length + 63);
});
