// One minified file for a plain script tag. Its global, `lanewise`, has the other entries as properties.
import { buildSync } from "esbuild";

const ENTRIES = ["nn", "optim", "linalg", "fft", "onnx", "llm", "quant", "io", "data", "ort"];

export function buildScriptTag() {
  const namespaces = ENTRIES.map((name) => `export * as ${name} from "lanewise/${name}";`);
  buildSync({
    stdin: { contents: `export * from "lanewise";${namespaces.join("")}`, resolveDir: "." },
    outfile: "dist/lanewise.min.js",
    globalName: "lanewise",
    target: "es2022",
    bundle: true,
    minify: true,
  });
}
