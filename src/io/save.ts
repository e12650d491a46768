import { fail } from "../core/errors.js";
import { failSystem, nodeModules, toPath } from "./node.js";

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
    syncAndClose(file, () => {
      for (const piece of pieces) fs.writeFileSync(file, piece);
    });
    fs.renameSync(temporary, target);
    // The rename is durable only once the folder is synced, which Windows cannot do.
    if (process.platform !== "win32") syncAndClose(fs.openSync(folder, "r"));
  } catch (error) {
    if (temporary !== undefined) fs.rmSync(temporary, { force: true });
    failSystem(`${who}: ${name}: cannot be written`, error);
  }

  function syncAndClose(descriptor: number, write?: () => void): void {
    try {
      write?.();
      fs.fsyncSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
  }
}
