import assert from "node:assert/strict";
import { test } from "node:test";
import { measureDownload } from "./download.js";

test("a page that runs an ONNX model downloads at most 300 KB", (t) => {
  const bytes = measureDownload();
  t.diagnostic(`${bytes} bytes, gzipped`);
  assert.ok(bytes <= 300_000, `it downloads ${bytes} bytes`);
});
