// The cache in a page or a worker.

import { blobContents } from "../contents.js";
import type { EntryInfo, ListEntries, OpenEntry, StartEntry } from "./store.js";

const INFO_HEADER = "x-lanewise";

function openCache(): Promise<Cache> {
  if (!globalThis.caches) throw new Error("Cache Storage needs HTTPS");
  return caches.open("lanewise");
}

export const openEntry: OpenEntry = async (url) => {
  const response = await (await openCache()).match(url);
  if (response === undefined) return undefined;
  const info: EntryInfo = JSON.parse(decodeURI(response.headers.get(INFO_HEADER) ?? ""));
  // The browser leaves this Blob on disk.
  return { ...info, contents: blobContents(info.name, await response.blob()) };
};

export const startEntry: StartEntry = async (url, info) => {
  const cache = await openCache();
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const stored = cache.put(
    url,
    new Response(readable, { headers: { [INFO_HEADER]: encodeURI(JSON.stringify(info)) } }),
  );
  // The failure is reported by the next write.
  stored.catch(() => {});
  return {
    // A store that is full may stop reading, and the write then never ends. The browser may take the copy's buffer.
    write: (piece) => Promise.race([stored, writer.write(piece.slice()).catch(() => stored)]),
    commit: () => Promise.all([stored, writer.close()]),
    close: async () => void writer.abort().catch(() => {}),
  };
};

export const listEntries: ListEntries = async () => {
  if (!globalThis.caches) return [];
  const cache = await openCache();
  const listed = [];
  for (const key of await cache.keys()) {
    const entry = await openEntry(new URL(key.url));
    if (entry) listed.push({ ...entry, size: entry.contents.size, partial: false, remove: () => cache.delete(key) });
  }
  return listed;
};
