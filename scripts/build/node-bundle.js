// Node takes about a millisecond to load each module, so it gets the entries and the command in a few shared chunks.
// Bundlers get the separate modules, which they can prune better.
import { basename } from "node:path";
import { buildSync } from "esbuild";
import { packageEntries } from "./entries.js";

export function buildNodeBundle() {
  const entries = packageEntries().map((entry) => [basename(entry.node, ".js"), entry.default]);
  buildSync({
    entryPoints: { ...Object.fromEntries(entries), cli: "dist/cli/main.js" },
    outdir: "dist/node",
    platform: "node",
    format: "esm",
    packages: "external",
    external: ["#precompiled"],
    bundle: true,
    splitting: true,
    keepNames: true,
  });
}
