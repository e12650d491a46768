// Usage: node in-node.js MODELS onnxruntime|alias|global. The last two are the recipes of docs/migrating.md.
import module from "node:module";

const [models, recipe] = process.argv.slice(2);
if (recipe === "alias") {
  // An app has "lanewise/ort" here, but this folder is a package of its own.
  const url = new URL("../../dist/ort/index.js", import.meta.url).href;
  module.registerHooks({
    resolve: (specifier, context, next) =>
      specifier === "onnxruntime-node" ? { url, shortCircuit: true } : next(specifier, context),
  });
}
if (recipe === "global") globalThis[Symbol.for("onnxruntime")] = await import("../../dist/ort/index.js");

const { runPipelines } = await import("./pipelines.js");
console.log(JSON.stringify(await runPipelines(models, recipe === "global" ? { device: "auto" } : {})));
