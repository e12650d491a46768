// The files that a visitor drops or picks, and the model that they make up.

import { LanewiseError } from "lanewise";
import { Problem } from "./problem.ts";

/** A file, with its path from where it was dropped or picked. */
export type PathAndFile = [path: string, file: File];

const isFolder = (entry: FileSystemEntry | null): entry is FileSystemDirectoryEntry => entry?.isDirectory === true;
const isFile = (entry: FileSystemEntry): entry is FileSystemFileEntry => entry.isFile;

async function filesIn(folder: FileSystemDirectoryEntry, path: string): Promise<PathAndFile[]> {
  const reader = folder.createReader();
  const nextBatch = (): Promise<FileSystemEntry[]> => new Promise((...settle) => reader.readEntries(...settle));
  const files: PathAndFile[] = [];
  for (let batch = await nextBatch(); batch.length > 0; batch = await nextBatch()) {
    for (const entry of batch) {
      const inner = `${path}/${entry.name}`;
      if (isFolder(entry)) files.push(...(await filesIn(entry, inner)));
      else if (isFile(entry)) files.push([inner, await new Promise((...settle) => entry.file(...settle))]);
    }
  }
  return files;
}

export async function droppedFiles({ items }: DataTransfer): Promise<PathAndFile[]> {
  // The items can be read only during the event, so each is taken before any wait.
  const lists = Array.from(items, async (item): Promise<PathAndFile[]> => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (isFolder(entry)) return filesIn(entry, entry.name);
    return file ? [[file.name, file]] : [];
  });
  return (await Promise.all(lists)).flat();
}

export function pickedFiles({ files }: HTMLInputElement): PathAndFile[] {
  return Array.from(files ?? [], (file) => [file.webkitRelativePath || file.name, file]);
}

type Loader<Model> = (file: File, externalData: Record<string, File>) => Promise<Model>;

/** A model's own file, and the others that it may refer to. */
export class ModelFiles {
  readonly file: File;
  /** Whether it asked for more files, and has not loaded since. */
  isIncomplete = false;
  /** By their paths from the model's folder. */
  readonly #others = new Map<string, File>();

  constructor([modelPath, file]: PathAndFile, chosen: PathAndFile[]) {
    this.file = file;
    const folder = modelPath.slice(0, -file.name.length);
    for (const [path, other] of chosen) if (path.startsWith(folder)) this.#others.set(path.slice(folder.length), other);
  }

  /** A folder that is added may be a subfolder of the model's, or stand for the model's own. */
  add(chosen: PathAndFile[]): void {
    for (const [path, file] of chosen) this.#others.set(path, file).set(path.slice(path.indexOf("/") + 1), file);
  }

  /** Calls `loader`, and once more if what it misses is here under a shorter path. */
  async load<Model>(loader: Loader<Model>, found: PathAndFile[] = []): Promise<Model> {
    try {
      const model = await loader(this.file, Object.fromEntries([...this.#others, ...found]));
      this.isIncomplete = false;
      return model;
    } catch (error) {
      if (!(error instanceof LanewiseError && error.missingFiles)) throw error;
      this.isIncomplete = true;
      const more = this.#pickedAlone(error.missingFiles);
      if (more.length > 0) return this.load(loader, [...found, ...more]);
      const names = new Intl.ListFormat("en").format(error.missingFiles.map((name) => `“${name}”`));
      throw new Problem(`The model also needs ${names}. Add what is missing, or its whole folder.`);
    }
  }

  /** A file that was picked out of a subfolder has lost its path. Its name will do, unless two missing files share it. */
  #pickedAlone(missing: readonly string[]): PathAndFile[] {
    const byName = Map.groupBy(missing, (path) => path.slice(path.lastIndexOf("/") + 1));
    return [...byName].flatMap(([name, [path, ...rivals]]): PathAndFile[] => {
      const file = this.#others.get(name);
      return file && path && rivals.length === 0 ? [[path, file]] : [];
    });
  }
}
