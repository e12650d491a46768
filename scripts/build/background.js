// The programs of lanewise/background's worker: as strings for pages and for Node, and as a file to serve.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { buildSync } from "esbuild";

const FOLDER = "dist/background/programs";

/** The files of src/background/worker that each program needs. */
export const PROGRAMS = {
  ONNX_PROGRAM: ["main", "gpu", "onnx"],
  LLM_PROGRAM: ["main", "gpu", "llm"],
  PROXY_PROGRAM: ["main", "onnx"],
};
export const PARTS = [...new Set(Object.values(PROGRAMS).flat())];

/** The kernels stay a module of the page's, which then has them once even if it computes on its own thread too. */
const KERNELS = "binaries";

const IMPORT = /\bimport(?:\{([^}]*)\}from)?"(\.[^"]+\.js)";/g;
const EXPORT = /\bexport\{([^}]*)\};$/m;

const chunkName = (path) => basename(path, ".js").replace("-", "_");

/**
 * A worker that starts from a string can import nothing. So each chunk becomes a function that takes its imports from
 * the object `parts`, and puts its exports there. They are copied, which serves since no module exports a `let`.
 */
function linkable({ path, text }) {
  const name = chunkName(path);
  const imports = [...text.matchAll(IMPORT)].map(([, , from]) => chunkName(from));
  const body = text
    .replace(IMPORT, (_, names = "", from) => `const{${names.replaceAll(" as ", ":")}}=parts.${chunkName(from)};`)
    .replace(EXPORT, (_, names) => `return{${names.replace(/([\w$]+) as ([\w$]+)/g, "$2:$1")}}`);
  return [name, { imports, code: `parts.${name}=(()=>{${body}})();\n` }];
}

/** By name. esbuild puts code that several parts share in a chunk of its own. */
function chunksFor(platform) {
  const { outputFiles } = buildSync({
    entryPoints: PARTS.map((part) => `dist/background/worker/${part}.js`),
    external: [`*/generated/${KERNELS}.js`],
    define: { "import.meta.url": "undefined" },
    mainFields: ["module", "main"],
    outdir: FOLDER,
    platform,
    format: "esm",
    target: "es2022",
    bundle: true,
    splitting: true,
    minify: true,
    write: false,
  });
  return new Map(outputFiles.map(linkable));
}

/** The chunks that these parts need, each after those that it imports. */
function inOrder(chunks, names) {
  const needs = (name) => (name === KERNELS ? [] : [...inOrder(chunks, chunks.get(name).imports), name]);
  return [...new Set(names.flatMap(needs))];
}

const opening = (binaries) => `"use strict";const parts={${KERNELS}:{BINARIES:${binaries}}};\n`;
const CLOSING = "parts.main.serve(parts);\n";

/** What src/background/program.ts declares. A bundler drops the programs, and so the chunks, that a page does not use. */
function programsModule(chunks) {
  const lines = [
    `import { BINARIES } from "../../wasm/generated/${KERNELS}.js";`,
    `const program = (...chunks) => [\`${opening(`\${JSON.stringify(BINARIES)}`)}\`, ...chunks, ${JSON.stringify(CLOSING)}];`,
    ...[...chunks].map(([name, { code }]) => `const ${name} = ${JSON.stringify(code)};`),
    ...Object.entries(PROGRAMS).map(
      ([name, parts]) => `export const ${name} = /* @__PURE__ */ program(${inOrder(chunks, parts).join(", ")});`,
    ),
  ];
  return `${lines.join("\n")}\n`;
}

/** Every part. The worker's threads start from this file too, so that there is only one to serve. */
function servedFile(chunks, binaries) {
  const codes = inOrder(chunks, PARTS).map((name) => chunks.get(name).code);
  const programs = [readFileSync("dist/worker.js", "utf8"), [opening(binaries), ...codes, CLOSING].join("")];
  const [thread, model] = programs.map((program) => `()=>{${program}}`);
  return `self.onmessage=(event)=>{("thread" in event.data?${thread}:${model})();self.onmessage(event)};\n`;
}

export async function buildBackgroundPrograms() {
  mkdirSync(FOLDER, { recursive: true });
  const forPages = chunksFor("browser");
  writeFileSync(`${FOLDER}/page.js`, programsModule(forPages));
  writeFileSync(`${FOLDER}/node.js`, programsModule(chunksFor("node")));
  const { BINARIES } = await import(`../../dist/wasm/generated/${KERNELS}.js`);
  writeFileSync("dist/background-worker.js", servedFile(forPages, JSON.stringify(BINARIES)));
}
