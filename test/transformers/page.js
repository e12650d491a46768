import { join } from "node:path";
import { build } from "esbuild";
import { ISOLATION, launchChromium, serve } from "../browser/support.js";
import { ROOT } from "../models/reference.js";

/** Bundles `contents`, and returns what the `globalThis.main` that it sets gives in Chromium. */
export async function inPage(contents, alias) {
  const stdin = { contents, resolveDir: join(ROOT, "test/transformers") };
  const { outputFiles } = await build({ stdin, alias, absWorkingDir: ROOT, bundle: true, format: "esm", write: false });
  const server = await serve(ROOT, ISOLATION);
  const browser = await launchChromium();
  try {
    const page = await browser.newPage();
    await page.goto(`${server.url}/test/transformers/page.html`);
    await page.addScriptTag({ content: outputFiles[0].text, type: "module" });
    await page.waitForFunction("globalThis.main", null, { timeout: 120_000 });
    return await page.evaluate("main()");
  } finally {
    await browser.close();
    server.close();
  }
}
