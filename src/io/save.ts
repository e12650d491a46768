import { fail } from "../core/errors.js";
import { failSystem, nodeModules, toPath } from "./node.js";

/** Node refuses to write 2 GiB or more in one call. */
const MAX_WRITE_BYTES = 1 << 30;
const NO_SYNC_CODES = ["EINVAL", "ENOTSUP", "ENOSYS"];
/** What Windows says while a virus scanner or an indexer has a new file open. */
const HELD_CODES = ["EPERM", "EACCES", "EBUSY"];
/** The waits double, and come to 2.5 seconds. */
const RENAME_RETRIES = 8;

/**
 * Writes a file so that a crash at any moment leaves either the old one or the new one, whole.
 * It never yields, so pieces that are made on demand all see the same state of a model, and saves finish in order.
 */
export function saveFile(who: string, destination: string | URL, pieces: Iterable<Uint8Array>): void {
  const { fs, path } = nodeModules(who);
  const name = toPath(who, destination);
  let temporary: string | undefined;
  try {
    const old = fs.statSync(name, { throwIfNoEntry: false });
    if (old?.isFile() === false) fail("IO", `${who}: ${name}: exists and is not a file`);
    // Renaming over a link would replace the link and leave its target stale.
    const target = old ? fs.realpathSync(name) : name;
    const folder = path.dirname(target);
    if (!fs.existsSync(folder)) fail("IO", `${who}: ${name}: the folder ${folder} does not exist`);

    const unique = path.join(folder, `.lanewise-${crypto.randomUUID()}.tmp`);
    const file = fs.openSync(unique, "wx", old?.mode);
    temporary = unique;
    try {
      for (const piece of pieces) {
        for (let at = 0; at < piece.length; at += MAX_WRITE_BYTES) {
          fs.writeFileSync(file, piece.subarray(at, at + MAX_WRITE_BYTES));
        }
      }
      try {
        fs.fsyncSync(file);
      } catch (error) {
        allowNoSync(error);
      }
    } finally {
      fs.closeSync(file);
    }
    replaceFile(who, temporary, target);
  } catch (error) {
    if (temporary !== undefined) fs.rmSync(temporary, { force: true });
    failSystem(`${who}: ${name}: cannot be written`, error);
  }
}

/** Renames a file over another, as durably as the file system allows. */
export function replaceFile(who: string, from: string, to: string): void {
  const { fs, path } = nodeModules(who);
  for (let attempt = 0; ; attempt++) {
    try {
      fs.renameSync(from, to);
      break;
    } catch (error) {
      const isHeld = process.platform === "win32" && HELD_CODES.includes(codeOf(error));
      if (!isHeld || attempt === RENAME_RETRIES) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10 * 2 ** attempt);
    }
  }
  // The rename is durable only once the folder is synced. Windows, and many shared and virtual folders, refuse that,
  // and the new file is in place by now.
  let folder: number | undefined;
  try {
    folder = fs.openSync(path.dirname(to), "r");
    fs.fsyncSync(folder);
  } catch {
  } finally {
    if (folder !== undefined) fs.closeSync(folder);
  }
}

/** Some file systems cannot sync. Any other failure to sync means that the bytes may be lost. */
export function allowNoSync(error: unknown): void {
  if (!NO_SYNC_CODES.includes(codeOf(error))) throw error;
}

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? "";
}
