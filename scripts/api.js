// Writes docs/api from dist/.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { referencePages } from "./api/pages.js";

const pages = referencePages();
rmSync("docs/api", { recursive: true, force: true });
mkdirSync("docs/api");
for (const [path, text] of pages) writeFileSync(path, text);
