// Where a source is, what to call it, and where its neighbours are.

import { describe, fail } from "../core/errors.js";
import { isNode, nodeModules, toPath } from "./node.js";
import { HubFile } from "./remote/hub.js";

/** A path on disk, a URL to fetch, or a file on the Hub. */
export type FileLocation = string | URL | HubFile;

export function parseLocation(who: string, source: string | URL): FileLocation {
  if (typeof source === "string") {
    if (source.startsWith("hf:")) return new HubFile(who, source);
    if (isNode() && !/^(https?|file|blob|data):/i.test(source)) return source;
  }
  const url = parseUrl(who, source);
  return url.protocol === "file:" && isNode() ? toPath(who, url) : url;
}

export function parseUrl(who: string, source: string | URL): URL {
  try {
    return new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href);
  } catch (error) {
    return fail("ARGUMENT", `${who}: ${describe(String(source))} is not a valid URL`, error);
  }
}

/** A URL's name leaves out its query and its password, which may be secret. */
export function nameOf(location: FileLocation | undefined): string | undefined {
  if (location instanceof HubFile) return location.name;
  return typeof location === "string" ? location : location?.host ? location.origin + location.pathname : undefined;
}

export function isFolder(who: string, location: FileLocation): boolean {
  if (location instanceof HubFile) return /(^|\/)[^./]*$/.test(location.path);
  if (location instanceof URL) return location.host !== "" && location.pathname.endsWith("/");
  try {
    return nodeModules(who).fs.statSync(location).isDirectory();
  } catch {
    // Opening it will say what is wrong.
    return false;
  }
}

/** The places to try for a file in the folder `location`, or else beside the file `location`. */
export function placesNear(
  who: string,
  location: FileLocation | undefined,
  parts: readonly string[],
  relation: "inside" | "beside",
): FileLocation[] {
  if (typeof location === "string") {
    const { path } = nodeModules(who);
    return [path.join(relation === "inside" ? location : path.dirname(location), ...parts)];
  }
  if (location instanceof HubFile) {
    const folder = location.name.replace(relation === "inside" ? /\/$/ : /\/[^/]*$/, "");
    return [new HubFile(who, [folder, ...parts].join("/"))];
  }
  if (!location?.pathname.startsWith("/")) return [];
  const plain = new URL(parts.map(encodeURIComponent).join("/"), location);
  // A query may sign the whole folder, or that one file alone.
  return location.search ? [new URL(location.search, plain), plain] : [plain];
}

export function partsInsideFolder(label: string, relative: string): string[] {
  const parts = relative.split(/[/\\]/).filter((part) => part !== "" && part !== ".");
  if (/^([/\\]|[a-z]+:)/i.test(relative) || parts.length === 0 || parts.includes("..")) {
    fail("FORMAT", `${label}: refers to ${describe(relative)}, which is not a file inside its own folder`);
  }
  return parts;
}
