// Node 20 cannot run TypeScript, so each example gets a copy without its types, beside it. `npm run typecheck` checks them.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

export function buildExamples() {
  const sources = readdirSync("examples", { recursive: true }).filter((file) => file.endsWith(".ts"));
  buildSync({
    entryPoints: sources.map((file) => join("examples", file)),
    outdir: "examples",
    outbase: "examples",
    target: "node20",
    charset: "utf8",
  });
}
