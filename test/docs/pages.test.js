// Runs every `js` block of the manual, type-checks every `ts` block, and follows its relative links.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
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

/** A package that is not installed here, and a function that came after the Node 20 whose types are. */
const ABSENT_TYPES = [
  ["transformers.d.ts", 'declare module "@huggingface/transformers";'],
  [
    "hooks.d.mts",
    `export type Resolve = (specifier: string, context: object) => object;
    declare module "module" {
      function registerHooks(hooks: { resolve(specifier: string, context: object, next: Resolve): object }): void;
    }`,
  ],
];

const PAGES = [...markdownIn("."), ...markdownIn("docs")];
const lineAt = (text, index) => text.slice(0, index).split("\n").length;

test("the manual's TypeScript compiles", (t) => {
  const folder = workingFolder(t);
  // The reference's blocks are declarations, which the build has checked.
  const blocks = PAGES.filter((page) => !page.startsWith("docs/api")).flatMap((page) =>
    [...read(page).matchAll(CODE_BLOCK)]
      .filter(([, language]) => language === "ts")
      .map(({ 2: code, index, input }) => [`${basename(page, ".md")}-${lineAt(input, index)}.mts`, code]),
  );
  assert.ok(blocks.length >= 10);
  const { compilerOptions } = JSON.parse(read("examples/tsconfig.json"));
  const files = [...blocks, ...ABSENT_TYPES];
  for (const [name, code] of files) writeFileSync(join(folder, name), code);
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files: files.map(([name]) => name) }));
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const { status, stdout } = spawnSync(process.execPath, [tsc], { cwd: folder, encoding: "utf8" });
  assert.equal(status, 0, stdout);
});

test("the README lists every page of the manual", () => {
  const listed = read("README.md").split("## Manual")[1];
  const unlisted = PAGES.filter((page) => dirname(page) === "docs" && !listed.includes(`](${page})`));
  assert.deepEqual(unlisted, []);
});

for (const page of PAGES) {
  test(page, async (t) => {
    const text = read(page);
    const folder = workingFolder(t);
    for (const { 1: language, 2: code, index } of text.matchAll(CODE_BLOCK)) {
      const line = lineAt(text, index);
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
