// The demo, built and served as `npm run demo` does it, and someone who uses it on a small phone.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";
import { build, preview } from "../../../demo/node_modules/vite/dist/node/index.js";
import { ROOT } from "../../models/reference.js";
import { startHub } from "../../support/hub.js";

export const PHONE = { width: 320, height: 700 };
const TIMEOUT = 120_000;

const scratch = mkdtempSync(join(tmpdir(), "lanewise-demo-"));
export const hub = await startHub({});
after(() => {
  hub.close();
  rmSync(scratch, { recursive: true });
});

const options = {
  root: join(ROOT, "demo"),
  logLevel: "error",
  build: { outDir: join(scratch, "site") },
  preview: { host: "127.0.0.1", port: 0 },
  plugins: [{ name: "local-hub", transform: (code) => code.replaceAll("https://huggingface.co", hub.url) }],
};
await build(options);

/** Writes files, by their paths, into a new folder. */
export function folderOf(files) {
  const folder = mkdtempSync(join(scratch, "files-"));
  for (const [path, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), bytes);
  }
  return folder;
}

/** Runs in the page. Everything fits, is large enough for a finger, and is apart from its number. */
function layoutFaults() {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
  const isSmall = (node) => Math.min(node.offsetWidth, node.offsetHeight) < 44;
  const touchesNumber = ({ children: [name, number] }) =>
    number.getBoundingClientRect().left - name.getBoundingClientRect().right < 8;
  const { scrollWidth, clientWidth } = document.documentElement;
  return [
    ...(scrollWidth > clientWidth ? ["the page overflows"] : []),
    ...shown("button, select, input, textarea, summary, a").filter(isSmall),
    ...shown(".bars li").filter(touchesNumber),
  ].map((fault) => fault.outerHTML ?? fault);
}

/**
 * Opens the demo for one test. `browser` has `newPage()` and `upload(page, selector, paths)`. For the rest, this uses
 * only what Playwright's pages and Puppeteer's have in common.
 */
export async function visit(t, browser) {
  const server = await preview(options);
  const page = await browser.newPage();
  const uncaught = [];
  page.on("pageerror", (error) => uncaught.push(error.message));
  t.after(() => Promise.all([page.close(), server.close()]));
  page.setDefaultTimeout(TIMEOUT);
  await page.goto(server.resolvedUrls.local[0]);

  const visitor = {
    page,
    goOffline: () => server.close(),
    // biome-ignore lint/performance/useDomNodeTextContent: only what is shown counts.
    textOf: (selector) => page.$eval(selector, (node) => node.innerText),
    count: (selector) => page.$$eval(selector, (nodes) => nodes.length),
    waitFor: (selector) => page.waitForSelector(selector, { state: "attached" }),

    /** Waits for a panel's task to end, and gives the text that the panel then shows. */
    async outcomeOf(panel) {
      await visitor.waitFor(`${panel}:has(.stop[hidden]) .status:not(:empty)`);
      const text = await visitor.textOf(panel);
      assert.doesNotMatch(text, /load(Onnx|Llm)|externalData|HF_TOKEN|wire type|Error\b|NaN|undefined/);
      assert.deepEqual([...uncaught, ...(await page.evaluate(layoutFaults))], []);
      return text;
    },

    async press(panel, selector) {
      await page.focus(`${panel} ${selector}`);
      await page.keyboard.press("Enter");
      return visitor.outcomeOf(panel);
    },

    async fill(selector, text) {
      await page.focus(selector);
      await page.$eval(selector, (field) => field.select());
      await page.keyboard.type(text);
    },

    select: (selector, value) =>
      page.$eval(selector, (field, value) => Object.assign(field, { value }).dispatchEvent(new Event("change")), value),

    async choose(panel, files) {
      const folder = folderOf(files);
      const paths = Object.keys(files).map((name) => join(folder, name));
      await browser.upload(page, `${panel} [type=file][multiple]`, paths);
      return visitor.outcomeOf(panel);
    },
  };
  return visitor;
}
