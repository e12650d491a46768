// Node takes about a millisecond to load each module, so it gets the entries and the command in a few shared chunks.
// Bundlers get the separate modules, which they can prune better.
import { mkdirSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { buildSync } from "esbuild";
import { packageEntries } from "./entries.js";

export function buildNodeBundle() {
  const entries = packageEntries().map((entry) => [basename(entry.node, ".js"), entry.default]);
  const { outputFiles } = buildSync({
    entryPoints: { ...Object.fromEntries(entries), cli: "dist/cli/main.js" },
    outdir: "dist/node",
    platform: "node",
    format: "esm",
    packages: "external",
    external: ["#precompiled", "#background-program"],
    bundle: true,
    splitting: true,
    write: false,
  });
  mkdirSync("dist/node", { recursive: true });
  for (const { path, text } of outputFiles) writeFileSync(path, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
}
