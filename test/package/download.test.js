import assert from "node:assert/strict";
import { test } from "node:test";
import { CHAT_PAGE, measureDownload, ONNX_PAGE } from "./download.js";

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
