// What a page downloads to run a model.
import { basename } from "node:path";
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

/**
 * The scripts that a page loads as it starts, minified. The wasm and the worker are inside them. What it may import later
 * is split off, as a bundler does for production.
 */
function scriptsOf(page) {
  const stdin = { contents: page, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) };
  const options = { bundle: true, minify: true, format: "esm", splitting: true, outdir: "page", metafile: true };
  const { outputFiles, metafile } = buildSync({ stdin, ...options, write: false });
  const loaded = new Set(["page/stdin.js"]);
  for (const script of loaded) {
    for (const { path, kind } of metafile.outputs[script].imports) if (kind === "import-statement") loaded.add(path);
  }
  return outputFiles.filter(({ path }) => loaded.has(`page/${basename(path)}`)).map(({ contents }) => contents);
}

export function bundleOf(page) {
  return Buffer.concat(scriptsOf(page));
}

/** Bytes, minified and gzipped. */
export function measureDownload(page = ONNX_PAGE) {
  return scriptsOf(page).reduce((total, script) => total + gzipSync(script, { level: 9 }).length, 0);
}
