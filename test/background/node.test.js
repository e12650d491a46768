import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { openAsBlob, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { loadOnnx } from "lanewise/background";
import { serve } from "../browser/support.js";
import { ROOT } from "../models/reference.js";
import { startHub } from "../support/hub.js";
import "../webgpu/lavapipe.js";
import { CASES } from "./cases.js";
import { REFERENCE, scaling, writeFiles } from "./files.js";
import { createHost } from "./host.js";

const { folder, models } = writeFiles();
const server = await serve(models);
after(server.close);

let latest;
process.on("worker", (worker) => {
  latest = worker;
});
const workersIn = ({ workers }) => workers.reduce((count, report) => count + 1 + workersIn(report), 0);
const host = createHost({
  folder: relative(".", models),
  url: server.url,
  count: () => workersIn(process.report.getReport()),
  latestWorker: () => latest,
});

for (const [name, { run, expected }] of Object.entries(CASES)) {
  test(`${name}; no worker is left`, { timeout: 120_000 }, async () => {
    assert.deepEqual([await run(host, REFERENCE), await host.countWorkers(0)], [expected, 0]);
  });
}

async function factorOf(source) {
  const model = await loadOnnx(source);
  const { y } = await model.run({ x: { data: Buffer.from([1]), shape: [1], dtype: "float32" } });
  await model.dispose();
  return y.data[0];
}

test("a file: URL, a Buffer and a Blob on a file load, and a missing file keeps the system's error", async () => {
  const path = join(models, "double.onnx");
  const buffer = readFileSync(path);
  for (const source of [pathToFileURL(path), buffer, buffer, await openAsBlob(path)]) {
    assert.equal(await factorOf(source), 2);
  }
  const { code, cause, stack } = await loadOnnx(join(models, "none.onnx")).catch((error) => error);
  assert.deepEqual([code, cause.code, cause.path], ["IO", "ENOENT", join(models, "none.onnx")]);
  assert.match(stack, /node\.test\.js/);
});

test("an hf: model is downloaded once, loads offline, and is replaced when it changes", async (t) => {
  const hub = await startHub({ "model.onnx": scaling(2) });
  t.after(hub.close);
  Object.assign(process.env, { HF_ENDPOINT: hub.url, HF_TOKEN: "secret", LANEWISE_CACHE: join(folder, "cache") });
  assert.deepEqual([await factorOf("hf:owner/gated"), await factorOf("hf:owner/gated")], [2, 2]);
  assert.equal(hub.sentBytes(), scaling(2).length);
  hub.files["model.onnx"] = scaling(3);
  assert.equal(await factorOf("hf:owner/gated"), 3);
  hub.close();
  assert.equal(await factorOf("hf:owner/gated"), 3);
});

test("a pending call keeps a process alive, and an idle model does not", async () => {
  const program = `
    import { loadLlm, loadOnnx } from "lanewise/background";
    globalThis.model = await loadOnnx(${JSON.stringify(join(models, "squaring.onnx"))}, { threads: 2 });
    globalThis.llm = await loadLlm(${JSON.stringify(join(models, "llm"))});
    for await (const piece of llm.generate("a", { temperature: 0 })) break;
    const x = { data: new Float32Array(256 * 256), shape: [256, 256] };
    const signal = AbortSignal.timeout(50);
    await model.run({ turns: { data: [2 ** 40], shape: [] }, x }, { signal }).catch(({ name }) => console.log(name));
    model.run({ turns: { data: [50], shape: [] }, x }).then(({ y }) => console.log(y.shape));`;
  const options = { cwd: ROOT, timeout: 60_000 };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", program], options);
  assert.equal(stdout, "TimeoutError\n[ 256, 256 ]\n");
});
