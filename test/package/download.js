// What a page downloads to run an ONNX model.
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const PAGE = `
  import { tensor } from "lanewise";
  import { loadOnnx } from "lanewise/onnx";
  const model = await loadOnnx("model.onnx");
  const { y } = await model.run({ x: tensor([1]) });
  console.log(await y.data());
`;

/** Bytes, minified and gzipped. The wasm and the worker are inside the bundle. */
export function measureDownload() {
  const stdin = { contents: PAGE, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) };
  const { outputFiles } = buildSync({ stdin, bundle: true, minify: true, format: "esm", write: false });
  return gzipSync(outputFiles[0].contents, { level: 9 }).length;
}
