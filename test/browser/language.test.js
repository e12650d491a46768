import assert from "node:assert/strict";
import { test } from "node:test";
import { ROOT } from "../models/reference.js";
import { assertShows, loadFor, MESSAGES, tinyModel } from "../unit/llm/support.js";
import { ISOLATION, launchChromium, serve } from "./support.js";

test("a page chats with a folder and with a GGUF file, and its timers run meanwhile", async (t) => {
  const [server, browser] = [await serve(ROOT, ISOLATION), await launchChromium()];
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await browser.newPage();
  await page.goto(`${server.url}/test/browser/page.html`);
  await page.addScriptTag({ url: "/dist/lanewise.min.js" });

  for (const [type, file] of [
    ["mistral", ""],
    ["gemma3_text", "model.gguf"],
  ]) {
    const { text, turns } = await page.evaluate(
      async ([source, messages]) => {
        const llm = await globalThis.lanewise.llm.loadLlm(source);
        let turns = 0;
        setInterval(() => turns++);
        const text = await llm.chat(messages, { temperature: 0, maxTokens: 24 }).text();
        return { text, turns };
      },
      [`/test/unit/llm/vectors/${type}/${file}`, MESSAGES],
    );
    const model = tinyModel(type);
    assertShows(await loadFor(t, model.folder), text, model.reply);
    assert.ok(turns > 0);
  }
});
