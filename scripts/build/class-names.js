// Errors and printed modules show the names of classes, which a bundler may change and a minifier will. So each
// exported class states its own. It does so in a getter, since a static field can keep a class from being pruned.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const FOLDERS = ["dist/nn", "dist/optim", "dist/data"];
const FILES = ["dist/tensor.js", "dist/core/device.js", "dist/onnx/model.js", "dist/onnx/trainable.js"];

export function pinClassNames() {
  const inFolders = FOLDERS.flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)));
  for (const path of [...inFolders.filter((file) => file.endsWith(".js")), ...FILES]) {
    const code = readFileSync(path, "utf8");
    writeFileSync(
      path,
      code.replace(/^export (?:const \w+ = )?class (\w+).* \{$/gm, '$&\n    static get name() { return "$1"; }'),
    );
  }
}
