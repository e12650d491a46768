// The installed package in Chromium, through each bundler with no configuration of its own.
import assert from "node:assert/strict";
import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import * as vite from "vite";
import webpack from "webpack";
import { ISOLATION, launchChromium, serve } from "../browser/support.js";
import { assertWorked, createProject, findResult, writePage } from "./project.js";

const NOT_ISOLATED = { threads: 1, note: /not cross-origin isolated.*Cross-Origin-Opener-Policy/ };
const STRICT_POLICY = { "Content-Security-Policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'" };

const BLOCKED = /^DEVICE loadOnnx: the worker did not start: .*background-worker\.js.*workerUrl/;
const SCRIPT_TAG_FILES = ["script-tag.js", "exercise.js", "background.js"];

const project = createProject();
const browser = await launchChromium();
after(() => browser.close());

const moduleScript = (file) => `<script type="module" src="/${file}"></script>`;

/** A folder to serve, with the model's files and a page of these scripts. */
function site(name, ...scripts) {
  const folder = join(project, "sites", name);
  cpSync(join(project, "public"), folder, { recursive: true });
  writePage(folder, ...scripts);
  return folder;
}

async function resultAt(url) {
  const page = await browser.newPage();
  try {
    const failure = new Promise((_, reject) => page.on("pageerror", reject));
    const warnings = [];
    page.on("console", (message) => message.type() === "warning" && warnings.push(message.text()));
    const reported = page.waitForEvent("console", (message) => findResult(message.text()));
    const [message] = await Promise.race([Promise.all([reported, page.goto(url)]), failure]);
    return { ...findResult(message.text()), warnings };
  } finally {
    await page.close();
  }
}

async function visit(folder, headers, init = null) {
  const server = await serve(folder, headers);
  try {
    return await resultAt(`${server.url}/index.html?init=${JSON.stringify(init)}`);
  } finally {
    server.close();
  }
}

async function assertWorksWithAndWithoutIsolation(folder) {
  assertWorked(await visit(folder, ISOLATION));
  assertWorked(await visit(folder, {}), NOT_ISOLATED);
}

function esbuildSite(name, ...scripts) {
  const outdir = site(name, ...scripts);
  const { warnings } = esbuild.buildSync({
    entryPoints: [join(project, "page.js")],
    bundle: true,
    minify: true,
    outdir,
  });
  assert.deepEqual(warnings, []);
  return outdir;
}

/** The logger collects Vite's warnings, such as those about Node's modules in a page. */
function viteOptions(warnings) {
  writePage(project, moduleScript("page.js"));
  // Vite's server leaves this at "development", and a later build would then not resolve imports as a user's does.
  delete process.env.NODE_ENV;
  const warn = (message) => warnings.push(message);
  return { root: project, logLevel: "warn", customLogger: { ...vite.createLogger("warn"), warn, warnOnce: warn } };
}

test("Vite's development server", async () => {
  for (const [headers, expected] of [[ISOLATION], [{}, NOT_ISOLATED]]) {
    const warnings = [];
    const server = await vite.createServer({
      ...viteOptions(warnings),
      server: { headers, host: "127.0.0.1", port: 0 },
    });
    try {
      await server.listen();
      assertWorked(await resultAt(server.resolvedUrls.local[0]), expected);
      assert.deepEqual(warnings, []);
    } finally {
      await server.close();
    }
  }
});

test("Vite's build", async () => {
  const warnings = [];
  // This page imports every entry, whole. What a real one downloads has a test of its own.
  await vite.build({ ...viteOptions(warnings), build: { chunkSizeWarningLimit: Infinity } });
  assert.deepEqual(warnings, []);
  await assertWorksWithAndWithoutIsolation(join(project, "dist"));
});

test("Vite's build of a library, on another origin than the page", async (t) => {
  const outDir = join(project, "library");
  const lib = { entry: "page.js", formats: ["es"], fileName: () => "page.js" };
  await vite.build({ ...viteOptions([]), build: { lib, outDir } });
  const cdn = await serve(outDir, { "Access-Control-Allow-Origin": "*" });
  t.after(cdn.close);
  assertWorked(await visit(site("library", `<script type="module" src="${cdn.url}/page.js"></script>`), ISOLATION));
});

test("Vite's build on a CDN, and with the proxy's worker missing there", async (t) => {
  const outDir = site("assets");
  const cdn = await serve(outDir, { "Access-Control-Allow-Origin": "*" });
  t.after(cdn.close);
  await vite.build({ ...viteOptions([]), base: `${cdn.url}/`, build: { outDir } });
  assertWorked(await visit(outDir, ISOLATION));

  const worker = readdirSync(join(outDir, "assets")).find((name) => name.startsWith("background-worker"));
  rmSync(join(outDir, "assets", worker));
  const { inWorker, blank, warnings } = await visit(outDir, ISOLATION);
  assert.deepEqual(inWorker.ort, { logits: blank, isInWorker: false });
  assert.match(warnings.join(), /stays on the calling thread: .*background-worker.*could not be fetched/);
});

test("webpack", async () => {
  const path = site("webpack", '<script src="/main.js"></script>');
  const stats = await promisify(webpack)({
    mode: "production",
    context: project,
    entry: "./page.js",
    output: { path },
    performance: false,
  });
  assert.equal(stats.toString("errors-warnings").replace(/^webpack.*successfully.*/, ""), "");
  await assertWorksWithAndWithoutIsolation(path);
});

test("esbuild, minified", async () => {
  await assertWorksWithAndWithoutIsolation(esbuildSite("esbuild", moduleScript("page.js")));
});

test("esbuild, split into chunks", async () => {
  const outdir = site("chunks", moduleScript("page.js"));
  esbuild.buildSync({ entryPoints: [join(project, "page.js")], bundle: true, splitting: true, format: "esm", outdir });
  assertWorked(await visit(outdir, ISOLATION));
});

test("a script tag", async () => {
  const folder = site("tag", '<script src="/lanewise.min.js"></script>', moduleScript("script-tag.js"));
  cpSync(join(project, "node_modules/lanewise/dist/lanewise.min.js"), join(folder, "lanewise.min.js"));
  for (const file of SCRIPT_TAG_FILES) cpSync(join(project, file), join(folder, file));
  await assertWorksWithAndWithoutIsolation(folder);
});

test("a script tag from another origin", async (t) => {
  const cdn = await serve(join(project, "node_modules/lanewise/dist"), { "Access-Control-Allow-Origin": "*" });
  t.after(cdn.close);
  const folder = site(
    "cdn",
    `<script crossorigin src="${cdn.url}/lanewise.min.js"></script>`,
    moduleScript("script-tag.js"),
  );
  for (const file of SCRIPT_TAG_FILES) cpSync(join(project, file), join(folder, file));
  assertWorked(await visit(folder, ISOLATION));
});

test("inside a Web Worker", async () => {
  const folder = esbuildSite("worker", moduleScript("start.js"));
  writeFileSync(join(folder, "start.js"), 'globalThis.worker = new Worker("/page.js", { type: "module" });');
  await assertWorksWithAndWithoutIsolation(folder);
});

test("under a policy of only 'self' and 'wasm-unsafe-eval'", async (t) => {
  const folder = esbuildSite("policy", moduleScript("page.js"));
  for (const file of ["worker.js", "background-worker.js"]) {
    cpSync(join(project, "node_modules/lanewise/dist", file), join(folder, file));
  }
  const isolated = { ...STRICT_POLICY, ...ISOLATION };

  await t.test("not isolated", async () => {
    assertWorked(await visit(folder, STRICT_POLICY), { ...NOT_ISOLATED, refusal: BLOCKED });
  });
  await t.test("isolated, a blocked worker leaves one thread and a note", async () => {
    assertWorked(await visit(folder, isolated, { threads: 2 }), { threads: 1, note: /workerUrl/, refusal: BLOCKED });
  });
  await t.test("isolated, workerUrl brings the threads back", async () => {
    assertWorked(await visit(folder, isolated, { threads: 2, workerUrl: "/worker.js" }), { threads: 2 });
  });
  await t.test("with the condition lanewise-served, the page holds no copy of that file", async () => {
    const entryPoints = [join(project, "page.js")];
    const { size } = statSync(join(folder, "page.js"));
    esbuild.buildSync({ entryPoints, bundle: true, minify: true, outdir: folder, conditions: ["lanewise-served"] });
    assert.ok(statSync(join(folder, "page.js")).size < size - 500_000);
    assertWorked(await visit(folder, isolated, { threads: 2, workerUrl: "/worker.js" }), { threads: 2 });
  });
  await t.test("without 'wasm-unsafe-eval', the error names it", async () => {
    const { error } = await visit(folder, { "Content-Security-Policy": "default-src 'self'" });
    assert.match(error, /^LanewiseError: .*needs .*'wasm-unsafe-eval'/s);
  });
});
