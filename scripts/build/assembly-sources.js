import { readdirSync, readFileSync } from "node:fs";

/** Every AssemblyScript file as `{ path, text }`, with paths relative to assembly/ and in a fixed order. */
export function readAssemblySources() {
  return readdirSync("assembly", { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .map((path) => path.replaceAll("\\", "/"))
    .sort()
    .map((path) => ({ path, text: readFileSync(`assembly/${path}`, "utf8") }));
}

/** Matches a doc comment that holds `@tag`, and the space after it. */
export function tagged(tag) {
  return String.raw`/\*\*(?:(?!\*/)[^])*@${tag}\b(?:(?!\*/)[^])*\*/\s*`;
}
