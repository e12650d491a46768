import { readFileSync } from "node:fs";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** The entries of the exports map that are modules: each one's `specifier`, and its file under each condition. */
export function packageEntries() {
  return Object.entries(manifest.exports)
    .filter(([, files]) => files.types)
    .map(([path, files]) => ({ specifier: manifest.name + path.slice(1), ...files }));
}
