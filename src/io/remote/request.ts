import { send } from "#host";
import { fail } from "../../core/errors.js";
import { isNode } from "../node.js";
import type { Download } from "./response.js";

/** Asks for the whole file, or for the bytes from `offset` on. */
export function request(url: URL, download: Download, offset?: number, method = "GET"): Promise<Response> {
  const { label, signal } = download;
  const headers = new Headers(download.headers);
  if (offset !== undefined) headers.set("range", `bytes=${offset}-`);
  // The browser's own cache would hide a change, and hold a second copy.
  const cache = download.cache && !isNode() ? "no-store" : undefined;
  return send(url, { method, headers, signal, cache }, download.headers).catch((error) =>
    failNetwork(`${label}: cannot be fetched`, error, signal),
  );
}

export function failNetwork(doing: string, error: Error, signal: AbortSignal | undefined): never {
  signal?.throwIfAborted();
  return fail("IO", `${doing}: ${(error.cause as Error | undefined)?.message || error.message}`, error);
}
