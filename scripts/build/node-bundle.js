// Node takes about a millisecond to load each module, so it gets the entries and the command in a few shared chunks.
// Bundlers get the separate modules, which they can prune better.
import { mkdirSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { buildSync } from "esbuild";
import { packageEntries } from "./entries.js";

/**
 * Errors and printed modules need the names of classes and top-level functions. `keepNames` also sets that of each inner
 * closure, every time that it is made, which is slow. `Object(f, name)` is just `f`.
 */
function withoutInnerNames(code) {
  return code.replace(/^ {2}.*/gm, (line) => line.replaceAll("/* @__PURE__ */ __name(", "Object("));
}

export function buildNodeBundle() {
  const entries = packageEntries().map((entry) => [basename(entry.node, ".js"), entry.default]);
  const { outputFiles } = buildSync({
    entryPoints: { ...Object.fromEntries(entries), cli: "dist/cli/main.js" },
    outdir: "dist/node",
    platform: "node",
    format: "esm",
    packages: "external",
    external: ["#precompiled"],
    bundle: true,
    splitting: true,
    keepNames: true,
    write: false,
  });
  mkdirSync("dist/node", { recursive: true });
  for (const { path, text } of outputFiles)
    writeFileSync(path, withoutInnerNames(text), { mode: text.startsWith("#!") ? 0o755 : 0o644 });
}
