// Keeps downloads, and decides whether a kept one will do.

import { listEntries, startEntry } from "#host";
import { describe, fail } from "../../core/errors.js";
import { nameOf, parseLocation } from "../location.js";
import { bodyOf, type Transfer } from "./body.js";
import { request } from "./request.js";
import { ABSENT, type Download, discard, isPage, versionOf } from "./response.js";
import type { ListedEntry, StoreEntry } from "./store.js";

/** A download that the option `cache` has kept. */
export interface CachedFile {
  /** Its `hf:` address, or its URL without the query. */
  readonly name: string;
  /** In bytes. */
  readonly size: number;
  /** True for the start of a download, which the next load goes on with. */
  readonly partial: boolean;
}

/** A network that neither answers nor fails counts as none after this long. */
const CHECK_MILLISECONDS = 5000;

/** The files that the cache holds, by name. */
export async function listCache(): Promise<CachedFile[]> {
  return filesOf(await listEntries().catch(failStore("listCache")));
}

/** Deletes one file from the cache, or those of a folder or an `hf:` repository, or by default all. Returns them. */
export async function clearCache(source?: string | URL): Promise<CachedFile[]> {
  const who = "clearCache";
  const wanted = source === undefined ? undefined : nameToClear(who, source);
  const entries = (await listEntries().catch(failStore(who))).filter(
    ({ name }) => wanted === undefined || `${name}/`.startsWith(`${wanted}/`),
  );
  await Promise.all(entries.map((entry) => entry.remove())).catch(failStore(who));
  return filesOf(entries);
}

function nameToClear(who: string, source: string | URL): string {
  const isAddress = source instanceof URL || (typeof source === "string" && source !== "");
  const location = isAddress ? parseLocation(who, source) : undefined;
  const name = typeof location === "string" ? undefined : nameOf(location);
  return (
    name?.replace(/\/$/, "") ?? fail("ARGUMENT", `${who}: expected a URL or an hf: address, not ${describe(source)}`)
  );
}

function filesOf(entries: readonly ListedEntry[]): CachedFile[] {
  return entries
    .filter(({ version }) => version !== ABSENT)
    .map(({ name, size, partial }) => ({ name, size, partial }))
    .sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
}

function failStore(who: string): (error: Error) => never {
  return (error) => fail("IO", `${who}: the cache cannot be used: ${error.message}`, error);
}

/** The answer to `ask`, or undefined if the entry will do: it is current, or the server cannot say. It never fails. */
export async function askUnlessCurrent(
  url: URL,
  entry: StoreEntry,
  download: Download,
  ask: () => Promise<Response>,
): Promise<Response | undefined> {
  const { signal } = download;
  const isCurrent = (response: Response): boolean =>
    entry.version !== "" && versionOf(response, download) === entry.version;

  const check = new AbortController();
  const stop = (): void => check.abort();
  const timer = setTimeout(stop, CHECK_MILLISECONDS);
  signal?.addEventListener("abort", stop);
  const head = await request(url, { ...download, signal: check.signal }, undefined, "HEAD").catch(() => {});
  clearTimeout(timer);
  signal?.removeEventListener("abort", stop);

  // Signed URLs, and some rules of CORS, allow only GET.
  const response = check.signal.aborted || (head && isCurrent(head)) ? undefined : await ask().catch(() => {});
  if (!response) return undefined;
  // A page in place of the file is most likely a network's own, which asks to sign in.
  if (!(isCurrent(response) || response.status >= 500 || response.status === 429 || isPage(response))) return response;
  discard(response);
  return undefined;
}

/** The whole file, which is kept as it passes. A store that fails costs only a warning. */
export async function* keptBodyOf(url: URL, transfer: Transfer, download: Download): AsyncGenerator<Uint8Array> {
  const { version, size } = transfer;
  let isKeeping = true;
  const giveUp = (error: Error): undefined => {
    isKeeping = false;
    console.warn(`${download.label}: cannot be cached: ${error.message}`);
  };
  const draft = await startEntry(url, { name: download.name, version }, size).catch(giveUp);
  try {
    let loaded = 0;
    for await (const piece of draft?.earlier ?? []) {
      loaded += piece.length;
      yield piece;
    }
    for await (const piece of version === ABSENT ? [] : bodyOf(transfer, download, loaded)) {
      if (isKeeping) await draft?.write(piece).catch(giveUp);
      yield piece;
    }
    if (isKeeping) await draft?.commit().catch(giveUp);
  } finally {
    discard(transfer.response);
    await draft?.close();
  }
}
