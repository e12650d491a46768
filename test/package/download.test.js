import assert from "node:assert/strict";
import { test } from "node:test";
import { bundleOf, CHAT_PAGE, measureDownload, ONNX_PAGE } from "./download.js";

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
