// The installed package in other runtimes. NODES may list more Node executables, separated as in PATH.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { delimiter, extname, join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { ISOLATION, serve } from "../browser/support.js";
import { ROOT } from "../models/reference.js";
import { assertWorked, createProject, findResult, run, writePage } from "../package/project.js";
import "../webgpu/lavapipe.js";
import { FIREFOX_PREFERENCES, findFirefox } from "./firefox.js";

Object.assign(process.env, { DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" });

const project = createProject();
const installed = (name) => join(ROOT, "test/runtimes/node_modules/.bin", name);

for (const node of [process.execPath, ...(process.env.NODES?.split(delimiter) ?? [])]) {
  test(`Node ${run(project, node, "--version").trim()}`, () =>
    assertWorked(findResult(run(project, node, "server.js"))));
}

test("Deno, allowed only to read files", () => {
  assertWorked(findResult(run(project, installed("deno"), "run", "--allow-read", "server.js")));
});

test("Deno decodes an image with sharp", () => {
  const program = `import { loadImage } from "./dist/node/io.js";
    console.log((await loadImage("test/unit/io/vectors/rgb.png")).toArray().map((plane) => plane[2][1]).join());`;
  // The pixel at x = 1 and y = 2, by the formula of file_vectors.py.
  assert.equal(run(ROOT, installed("deno"), "eval", "--no-lock", program).trim(), "12,40,231");
});

test("Deno's WebGPU, which has a shader compiler of its own, gives the CPU's results", () => {
  const program = `import * as lanewise from "./dist/node/index.js";
    import * as nn from "./dist/node/nn.js";
    import { createGpuDevice } from "./dist/node/webgpu.js";
    import { specialMismatches } from "./test/webgpu/special-values.js";
    console.log(JSON.stringify(await specialMismatches(lanewise, nn, await createGpuDevice({ allowSoftware: true }))));`;
  assert.equal(run(ROOT, installed("deno"), "eval", "--no-lock", program).trim(), "[]");
});

test("Bun", () => assertWorked(findResult(run(project, installed("bun"), "--no-install", "server.js"))));

for (const flags of [["no_nodejs_compat"], ["nodejs_compat"]]) {
  test(`workerd, with ${flags}`, () => {
    // As Wrangler does, leave wasm and data files out of the bundle, as modules of their own.
    const outdir = join(project, `workerd-${flags}`);
    const loader = { ".wasm": "copy", ".onnx": "copy", ".gz": "copy" };
    const conditions = ["workerd", "worker", "browser"];
    buildSync({ entryPoints: [join(project, "workerd.js")], bundle: true, format: "esm", conditions, loader, outdir });
    const kindOf = (file) => ({ ".js": "esModule", ".wasm": "wasm" })[extname(file)] ?? "data";
    const files = new Set(["workerd.js", ...readdirSync(outdir)]);
    const modules = [...files].map((file) => `(name = "${file}", ${kindOf(file)} = embed "${file}")`);
    const worker = `modules = [${modules}], compatibilityDate = "2026-01-01", compatibilityFlags = ${JSON.stringify(flags)}`;
    const config = `const config :Workerd.Config = (services = [(name = "main", worker = (${worker}))]);`;
    writeFileSync(join(outdir, "config.capnp"), `using Workerd = import "/workerd/workerd.capnp";\n${config}`);

    const { status, stdout, stderr } = spawnSync(installed("workerd"), ["test", "config.capnp"], {
      cwd: outdir,
      encoding: "utf8",
    });
    assert.equal(status, 0, stderr);
    assertWorked(findResult(stdout + stderr), { threads: 1, note: /One thread/, refusal: /^DEVICE .*no workerUrl/ });
  });
}

async function resultInFirefox(url, profile) {
  mkdirSync(profile);
  const lines = Object.entries(FIREFOX_PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
  writeFileSync(join(profile, "user.js"), lines.join(""));
  const options = { stdio: ["ignore", "pipe", "ignore"], timeout: 120_000 };
  const firefox = spawn(findFirefox(), ["--headless", "--profile", profile, url], options);
  const exited = once(firefox, "exit");
  try {
    for await (const line of createInterface({ input: firefox.stdout })) if (findResult(line)) return findResult(line);
  } finally {
    firefox.kill();
    await exited;
  }
}

for (const [name, headers, expected] of [
  ["isolated", ISOLATION],
  ["not isolated", {}, { threads: 1, note: /not cross-origin isolated/ }],
]) {
  test(`Firefox, ${name}`, async (t) => {
    const outdir = join(project, "public");
    buildSync({ entryPoints: [join(project, "page.js")], bundle: true, minify: true, outdir });
    writePage(outdir, '<script src="/page.js"></script>');
    const server = await serve(outdir, headers);
    t.after(server.close);
    assertWorked(await resultInFirefox(`${server.url}/index.html`, join(project, name)), expected);
  });
}
