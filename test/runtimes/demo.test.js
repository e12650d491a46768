// The demo's panels in Firefox. Puppeteer drives it, since Playwright needs a build of its own.
import { after } from "node:test";
import { launch } from "puppeteer-core";
import { testPanels } from "../browser/demo/panels.js";
import { PHONE } from "../browser/demo/visitor.js";
import { FIREFOX_PREFERENCES, findFirefox } from "./firefox.js";

const firefox = await launch({
  browser: "firefox",
  executablePath: findFirefox(),
  extraPrefsFirefox: FIREFOX_PREFERENCES,
  defaultViewport: PHONE,
});
after(() => firefox.close());

testPanels({
  newPage: () => firefox.newPage(),
  upload: async (page, selector, paths) => (await page.$(selector)).uploadFile(...paths),
});
