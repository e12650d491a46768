// One minified file for a plain script tag. Its global, `lanewise`, has the other entries as properties.
import { build } from "esbuild";
import { PARTS, PROGRAMS } from "./background.js";

const ENTRIES = ["nn", "optim", "linalg", "fft", "onnx", "llm", "background", "webgpu", "quant", "io", "data", "ort"];

/**
 * The file is one function, whose own text is the program of lanewise/background's worker. So the worker fetches
 * nothing, and it does not matter which origin the file came from.
 */
const WRAPPER = {
  banner: { js: "var lanewise=(function wholeScript(isWorker){" },
  footer: { js: "return lanewise})();" },
};

const OWN_TEXT_AS_PROGRAM = {
  name: "own-text-as-program",
  setup(build) {
    const contents = Object.keys(PROGRAMS).map(
      (name) => `export const ${name} = ["(", String(wholeScript), ")(true)"];`,
    );
    build.onResolve({ filter: /^#background-program$/ }, ({ path }) => ({ path, namespace: "own-text" }));
    build.onLoad({ filter: /./, namespace: "own-text" }, () => ({ contents: contents.join("") }));
  },
};

export async function buildScriptTag() {
  const lines = [
    'export * from "lanewise";',
    ...ENTRIES.map((name) => `export * as ${name} from "lanewise/${name}";`),
    ...PARTS.map((part) => `import * as ${part} from "./dist/background/worker/${part}.js";`),
    `if (isWorker) main.serve({ ${PARTS.join(", ")} });`,
  ];
  await build({
    stdin: { contents: lines.join("\n"), resolveDir: "." },
    outfile: "dist/lanewise.min.js",
    globalName: "lanewise",
    define: { "import.meta.url": "undefined" },
    plugins: [OWN_TEXT_AS_PROGRAM],
    ...WRAPPER,
    target: "es2022",
    bundle: true,
    minify: true,
  });
}
