// The repository's files, for code that runs both in Node and in a page served from the repository's root.

const IN_BROWSER = typeof document !== "undefined";

/** A URL in a browser and a path in Node. */
export function locate(path) {
  if (IN_BROWSER) return new URL(`/${path}`, location.href).href;
  return process.getBuiltinModule("node:url").fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export async function readBytes(path) {
  if (!IN_BROWSER) return process.getBuiltinModule("node:fs/promises").readFile(locate(path));
  const response = await fetch(locate(path));
  if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}
