import { failSystem, nodeModules } from "./node.js";

export const IMAGE_NAME = /\.(jpe?g|png)$/i;

/** The paths of a folder's entries, relative to it and sorted. */
export async function listFolder(who: string, folder: string, recursive: boolean): Promise<string[]> {
  const { readdir } = nodeModules(who).fs.promises;
  const names = await readdir(folder, { recursive }).catch((error) => failSystem(`${who}: ${folder}`, error));
  // Hidden entries are such things as notebooks' checkpoints and macOS's copies of attributes.
  return names.filter((name) => !/(^|[/\\])(\.|__MACOSX)/.test(name)).sort();
}
