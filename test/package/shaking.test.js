import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

/** The files of dist/ that have code in a page that uses `name` from lanewise/onnx. */
function filesFor(name) {
  const contents = `import { ${name} } from "lanewise/onnx"; console.log(${name});`;
  const stdin = { contents, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) };
  const { metafile } = buildSync({ stdin, bundle: true, format: "esm", write: false, metafile: true });
  const [{ inputs }] = Object.values(metafile.outputs);
  return Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0);
}

test("a page that only loads models has neither the exporter nor any layer", () => {
  const isExtra = (file) => /onnx\/export\/|nn\/(?!module|fields|layer-errors|parameter|state|format)/.test(file);
  assert.ok(filesFor("exportOnnx").some(isExtra));
  assert.deepEqual(filesFor("loadOnnx").filter(isExtra), []);
});
