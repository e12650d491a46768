// The demo's panels in Firefox.
import { after } from "node:test";
import { testPanels } from "../browser/demo/panels.js";
import { PHONE } from "../browser/demo/visitor.js";
import { launchFirefox } from "./firefox-driver.js";

const firefox = await launchFirefox(PHONE);
after(() => firefox.close());

testPanels({
  newPage: () => firefox.newPage(),
  upload: async (page, selector, paths) => (await page.$(selector)).uploadFile(...paths),
});
