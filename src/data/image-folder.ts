import { checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { IMAGE_NAME, listFolder } from "../io/folder.js";
import { type ImageOptions, loadImage } from "../io/image.js";
import { nodeModules, toPath } from "../io/node.js";
import type { Tensor } from "../tensor.js";
import { checkIndex, type Dataset } from "./dataset.js";

/** Images in one folder for each class, at any depth, as `[image, label]`. Node only. */
export class ImageFolder implements Dataset<[image: Tensor, label: bigint]> {
  private constructor(
    /** The folders' names, sorted. A label is an index into these. */
    readonly classes: readonly string[],
    readonly samples: readonly { readonly path: string; readonly label: number }[],
    private readonly options: ImageOptions,
  ) {}

  /** Finds the JPEG and PNG files. Each is read when it is asked for. */
  static async load(root: string | URL, options?: ImageOptions): Promise<ImageFolder> {
    const who = "ImageFolder.load";
    const checked = checkOptions(who, options, ["mode", "device"]);
    const { fs, path } = nodeModules(who);
    const folder = toPath(who, root);
    const isFolder = (name: string) => fs.statSync(path.join(folder, name), { throwIfNoEntry: false })?.isDirectory();
    const classes = (await listFolder(who, folder, false)).filter(isFolder);
    if (classes.length === 0) fail("FORMAT", `${who}: ${folder} must hold one folder for each class, and has none`);
    const samples = [];
    for (const [label, name] of classes.entries()) {
      const files = (await listFolder(who, path.join(folder, name), true)).filter((file) => IMAGE_NAME.test(file));
      if (files.length === 0) fail("FORMAT", `${who}: ${folder}: the class ${describe(name)} has no JPEG or PNG files`);
      for (const file of files) samples.push({ path: path.join(folder, name, file), label });
    }
    return new ImageFolder(classes, samples, checked);
  }

  get length(): number {
    return this.samples.length;
  }

  async get(index: number): Promise<[image: Tensor, label: bigint]> {
    const { path, label } = this.samples[checkIndex("ImageFolder", index, this.length)];
    return [await loadImage(path, this.options), BigInt(label)];
  }
}
