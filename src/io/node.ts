// Node's built-ins, reached at call time so that a bundler for the browser finds nothing to resolve.

import { describe, fail, LanewiseError } from "../core/errors.js";

export function isNode(): boolean {
  return typeof globalThis.process?.getBuiltinModule === "function";
}

export function nodeModules(who: string) {
  if (!isNode()) fail("UNSUPPORTED", `${who}: files on disk need Node 20.16 or later; in a page, use URLs and bytes`);
  return {
    fs: process.getBuiltinModule("node:fs"),
    path: process.getBuiltinModule("node:path"),
    url: process.getBuiltinModule("node:url"),
  };
}

/** An optional peer, loaded in a way that bundlers do not follow, since a page has no use for it. */
export function requirePeer<Exports>(who: string, name: string, users: string, from?: string): Exports {
  try {
    return process.getBuiltinModule("node:module").createRequire(from ?? import.meta.url)(name);
  } catch (error) {
    return fail("UNSUPPORTED", `${who}: ${users} need the package ${name}; run "npm install ${name}"`, error);
  }
}

/** A path or a `file:` URL, as a path. */
export function toPath(who: string, location: string | URL): string {
  if (typeof location === "string" && location !== "") return location;
  if (location instanceof URL && location.protocol === "file:") return nodeModules(who).url.fileURLToPath(location);
  return fail("ARGUMENT", `${who}: expected a path, not ${describe(location)}`);
}

/** Throws the system's error in its own words, such as "no space left on device". Ours pass unchanged. */
export function failSystem(doing: string, error: unknown): never {
  if (error instanceof LanewiseError) throw error;
  const { errno, message } = error as NodeJS.ErrnoException;
  const reason = process
    .getBuiltinModule("node:util")
    .getSystemErrorMap()
    .get(errno ?? 0)?.[1];
  return fail("IO", `${doing}: ${reason ?? message}`, error);
}
