// Runs every `js` block of the manual, and follows its relative links.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../models/reference.js";
import { scratchFolder } from "../unit/io/support.js";

const CODE_BLOCK = /^```(\w*)\n(.*?)^```$/gms;
/** `console.log(x); // => TEXT` promises that the program prints the line TEXT. */
const PROMISED_LINE = /\/\/ => (.+)$/gm;

const markdownIn = (folder) =>
  readdirSync(join(ROOT, folder), { recursive: folder === "docs" })
    .filter((file) => file.endsWith(".md"))
    .map((file) => join(folder, file));

const read = (page) => readFileSync(join(ROOT, page), "utf8");
const prose = (page) => read(page).replace(CODE_BLOCK, "");

/** A user's folder, with the package installed and the examples' data at hand. */
function workingFolder(t) {
  const folder = scratchFolder(t);
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/lanewise"));
  for (const name of readdirSync(join(ROOT, "node_modules"))) {
    symlinkSync(join(ROOT, "node_modules", name), join(folder, "node_modules", name));
  }
  symlinkSync(join(ROOT, "examples"), join(folder, "examples"));
  return folder;
}

function assertRuns(code, folder) {
  writeFileSync(join(folder, "block.mjs"), code);
  const options = { cwd: folder, encoding: "utf8", timeout: 120_000 };
  const { status, stdout, stderr } = spawnSync(process.execPath, ["block.mjs"], options);
  assert.equal(status, 0, stderr);
  const printed = stdout.split("\n");
  for (const [, line] of code.matchAll(PROMISED_LINE)) {
    assert.ok(printed.includes(line), `it does not print ${line}, but:\n${stdout}`);
    printed.splice(0, printed.indexOf(line) + 1);
  }
}

/** The fragments that GitHub gives a page's headings. */
function anchorsOf(page) {
  const headings = [...prose(page).matchAll(/^#+ (.+)$/gm)];
  return headings.map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

function isBroken(link, page) {
  const [file, anchor] = link.split("#");
  const target = file ? join(dirname(page), file) : page;
  return !existsSync(join(ROOT, target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
}

for (const page of [...markdownIn("."), ...markdownIn("docs")]) {
  test(page, async (t) => {
    const text = read(page);
    const folder = workingFolder(t);
    for (const { 1: language, 2: code, index } of text.matchAll(CODE_BLOCK)) {
      const line = text.slice(0, index).split("\n").length;
      if (language === "js") await t.test(`the code at line ${line}`, () => assertRuns(code, folder));
    }
    const links = [
      ...prose(page)
        .replace(/`.*?`/g, "")
        .matchAll(/\]\((?!https?:)(.+?)\)/g),
    ].map(([, link]) => link);
    assert.deepEqual(
      links.filter((link) => isBroken(link, page)),
      [],
      "broken links",
    );
  });
}
