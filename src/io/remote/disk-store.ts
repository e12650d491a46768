// The cache in Node: one file for each URL, named by the URL's hash. It holds its own length in 8 bytes, which are
// written last, then a line of JSON, then the bytes that were downloaded.
//
// A download goes to a `.part` file, which is named by the version and size too. Processes that fetch one version at once share
// it with no lock, since they write the same bytes to the same places. So it is always a true start of the file, and
// whoever comes later, after a crash too, goes on from its end.

import type { FileHandle } from "node:fs/promises";
import { type Contents, handleContents } from "../contents.js";
import { nodeModules } from "../node.js";
import { allowNoSync, replaceFile } from "../save.js";
import { ABSENT } from "./response.js";
import type { ListEntries, OpenEntry, StartEntry, StoreEntry } from "./store.js";

const WHO = "cache";
const LENGTH_BYTES = 8;
const MAX_INFO_BYTES = 1 << 16;
const PIECE_BYTES = 4 << 20;
/** Nothing else in the folder is ours to list or delete. */
const FILE_NAME = /^[\da-f]{32}(\.[\da-f]{32}\.part)?$/;

function cacheFolder(): string {
  const { join } = nodeModules(WHO).path;
  const { LANEWISE_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (LANEWISE_CACHE) return LANEWISE_CACHE;
  const inHome = (): string =>
    join(process.getBuiltinModule("node:os").homedir(), process.platform === "darwin" ? "Library/Caches" : ".cache");
  return join(XDG_CACHE_HOME || (process.platform === "win32" && LOCALAPPDATA) || inHome(), "lanewise");
}

function hashOf(text: string): string {
  return process.getBuiltinModule("node:crypto").createHash("sha256").update(text).digest("hex").slice(0, 32);
}

function pathOf(url: URL): string {
  return nodeModules(WHO).path.join(cacheFolder(), hashOf(url.href));
}

/** The downloaded bytes, which start at `start`. */
function bodyOf(file: Contents, start: number): Contents {
  return { ...file, size: Math.max(0, file.size - start), fill: (target, offset) => file.fill(target, start + offset) };
}

async function* piecesOf(contents: Contents): AsyncGenerator<Uint8Array> {
  for (let offset = 0; offset < contents.size; offset += PIECE_BYTES) {
    const piece = new Uint8Array(Math.min(PIECE_BYTES, contents.size - offset));
    await contents.fill(piece, offset);
    yield piece;
  }
}

/** Undefined for a file that is gone, or whose first line is damaged. */
async function readEntry(path: string): Promise<(StoreEntry & { isWhole: boolean }) | undefined> {
  let handle: FileHandle | undefined;
  try {
    handle = await nodeModules(WHO).fs.promises.open(path);
    const file = handleContents(path, handle, (await handle.stat()).size);
    const head = Buffer.alloc(MAX_INFO_BYTES);
    await file.fill(head, 0);
    const start = head.indexOf("\n", LENGTH_BYTES) + 1;
    const { name, version } = JSON.parse(head.toString("utf8", LENGTH_BYTES, start));
    return { name, version, contents: bodyOf(file, start), isWhole: head.readBigUInt64LE() === BigInt(file.size) };
  } catch {
    await handle?.close();
    return undefined;
  }
}

export const openEntry: OpenEntry = async (url) => {
  const entry = await readEntry(pathOf(url));
  if (entry?.isWhole) return entry;
  await entry?.contents.close?.();
  return undefined;
};

export const startEntry: StartEntry = async (url, info, expected) => {
  const canResume = expected !== undefined && info.version !== "" && info.version !== ABSENT;
  const { fs, path } = nodeModules(WHO);
  const target = pathOf(url);
  const folder = path.dirname(target);
  const line = Buffer.from(`${JSON.stringify(info)}\n`);
  const part = `${target}.${hashOf(canResume ? `${line}${expected}` : crypto.randomUUID())}.part`;
  // What a token has fetched is for this user alone.
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const handle = await fs.promises.open(part, fs.constants.O_RDWR | fs.constants.O_CREAT, 0o600);
  const { size, ino } = await handle.stat({ bigint: true });
  const start = LENGTH_BYTES + line.length;
  const earlier = bodyOf(handleContents(part, handle, Number(size)), start);
  let end = start + earlier.size;
  let isWorthKeeping = canResume;

  // Another process may have finished with the part, and a third begun a new one under its name.
  const ownsPart = (): boolean => fs.statSync(part, { bigint: true, throwIfNoEntry: false })?.ino === ino;
  async function writeAt(bytes: Uint8Array, position: number): Promise<void> {
    try {
      for (let done = 0; done < bytes.length; ) {
        done += (await handle.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
      }
    } catch (error) {
      // A full disk gets its space back.
      isWorthKeeping = false;
      throw error;
    }
  }
  async function dropUseless(): Promise<void> {
    if (!isWorthKeeping && ownsPart()) fs.rmSync(part, { force: true });
  }

  const draft = {
    earlier: piecesOf(earlier),
    async write(piece: Uint8Array) {
      await writeAt(piece, end);
      end += piece.length;
    },
    async commit() {
      await handle.sync().catch(allowNoSync);
      const length = Buffer.alloc(LENGTH_BYTES);
      length.writeBigUInt64LE(BigInt(end));
      await writeAt(length, 0);
      if (!ownsPart()) return;
      try {
        replaceFile(WHO, part, target);
      } catch (error) {
        if (ownsPart()) throw error;
      }
      // The starts of other versions are of no more use.
      const stale = fs.readdirSync(folder).filter((name) => name.startsWith(`${path.basename(target)}.`));
      for (const name of stale) fs.rmSync(path.join(folder, name), { force: true });
    },
    close: () => Promise.allSettled([dropUseless(), handle.close()]),
  };
  await writeAt(line, LENGTH_BYTES).catch(async (error) => {
    await draft.close();
    throw error;
  });
  return draft;
};

export const listEntries: ListEntries = async () => {
  const { fs, path } = nodeModules(WHO);
  const folder = cacheFolder();
  const listed = [];
  for (const file of fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => FILE_NAME.test(name)) : []) {
    const place = path.join(folder, file);
    const entry = await readEntry(place);
    await entry?.contents.close?.();
    listed.push({
      name: entry?.name ?? place,
      version: entry?.version ?? "",
      size: entry?.contents.size ?? 0,
      partial: !entry?.isWhole || file.endsWith(".part"),
      remove: () => fs.promises.rm(place, { force: true }),
    });
  }
  return listed;
};
