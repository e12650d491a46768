import assert from "node:assert/strict";
import { test } from "node:test";
import { BINARIES } from "../../dist/wasm/generated/binaries.js";
import { bundleOf, CHAT_PAGE, firstDownloadOf, measureDownload, ONNX_PAGE } from "./download.js";

for (const [does, page, kilobytes] of [
  ["runs an ONNX model", ONNX_PAGE, 250],
  ["chats", CHAT_PAGE, 300],
]) {
  test(`a page that ${does} downloads at most ${kilobytes} KB`, (t) => {
    const bytes = measureDownload(page);
    t.diagnostic(`${bytes} bytes, gzipped`);
    assert.ok(bytes <= 1000 * kilobytes, `it downloads ${bytes} bytes`);
  });
}

test("the GPU device costs a page at most 60 KB, and one that does not import it nothing", (t) => {
  const gpuPage = `import { createGpuDevice } from "lanewise/webgpu"; await createGpuDevice(); ${ONNX_PAGE}`;
  const added = measureDownload(gpuPage) - measureDownload(ONNX_PAGE);
  t.diagnostic(`${added} bytes more, gzipped`);
  assert.ok(added <= 60_000, `it adds ${added} bytes`);
  const hasShaders = (page) => bundleOf(page).includes("@compute");
  const ortPage = `import * as ort from "lanewise/ort"; console.log(ort);`;
  assert.deepEqual([gpuPage, ONNX_PAGE, CHAT_PAGE, ortPage].map(hasShaders), [true, false, false, false]);
});

/** How many times a bundle has the kernels, the ONNX operators and the tokenizer, each known by some of its text. */
function copiesIn(bundle) {
  const marks = [BINARIES.compressed.slice(0, 40), "has operators that are not supported", "BertNormalizer"];
  return marks.map((mark) => bundle.toString().split(mark).length - 1);
}

test("a page has the background's engine once, and only the parts that it uses", (t) => {
  const pageOf = (names) => `import { ${names} } from "lanewise/background"; console.log(${names});`;
  const [kernels, operators] = copiesIn(bundleOf(ONNX_PAGE));
  const [, , tokenizer] = copiesIn(bundleOf(CHAT_PAGE));
  assert.ok(kernels && operators && tokenizer);
  for (const [names, expected] of [
    ["loadOnnx", [kernels, operators, 0]],
    ["loadLlm", [kernels, 0, tokenizer]],
    ["loadOnnx, loadLlm", [kernels, operators, tokenizer]],
  ]) {
    assert.deepEqual(copiesIn(bundleOf(pageOf(names))), expected);
    t.diagnostic(`${names}: ${measureDownload(pageOf(names))} bytes, gzipped`);
  }
  const withTensors = `import { tensor } from "lanewise"; tensor([1]); ${pageOf("loadOnnx")}`;
  assert.deepEqual(copiesIn(bundleOf(withTensors)), [kernels, operators, 0]);
});

test("a page on lanewise/ort has the worker of env.wasm.proxy apart, if its bundler can split", () => {
  const page = `import * as ort from "lanewise/ort"; console.log(ort);`;
  const expected = copiesIn(bundleOf(ONNX_PAGE));
  assert.deepEqual(copiesIn(firstDownloadOf(page)), expected);
  assert.deepEqual(copiesIn(bundleOf(page, { conditions: ["lanewise-served"] })), expected);
  // Vite 7 cannot build a page's own worker if it has an import().
  const forVite = bundleOf(page, { conditions: ["production"] });
  assert.deepEqual([copiesIn(forVite), forVite.includes("background-worker.js")], [expected, true]);
});
