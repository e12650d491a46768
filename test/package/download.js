// What a page downloads to run a model.
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

export const ONNX_PAGE = `
  import { tensor } from "lanewise";
  import { loadOnnx } from "lanewise/onnx";
  const model = await loadOnnx("model.onnx");
  const { y } = await model.run({ x: tensor([1]) });
  console.log(await y.data());
`;

export const CHAT_PAGE = `
  import { loadLlm } from "lanewise/llm";
  const llm = await loadLlm("hf:HuggingFaceTB/SmolLM2-135M-Instruct", { quantize: "q8_0" });
  for await (const piece of llm.chat([{ role: "user", content: "Hello" }])) document.body.append(piece);
`;

function build(page, options) {
  const stdin = { contents: page, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) };
  return buildSync({ stdin, bundle: true, minify: true, format: "esm", write: false, ...options }).outputFiles;
}

/** Minified. The wasm and the worker are inside it. */
export function bundleOf(page, options) {
  return Buffer.from(build(page, options)[0].contents);
}

/** What a page that is split into chunks fetches before any `import()`. esbuild calls the page itself stdin. */
export function firstDownloadOf(page) {
  const files = build(page, { splitting: true, outdir: "." }).filter(({ path }) => /(stdin|chunk-\w+)\.js$/.test(path));
  return Buffer.concat(files.map(({ contents }) => contents));
}

/** Bytes, minified and gzipped. */
export function measureDownload(page = ONNX_PAGE) {
  return gzipSync(bundleOf(page), { level: 9 }).length;
}
