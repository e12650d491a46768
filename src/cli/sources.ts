// How the commands fetch a model.

import { clearCache, listCache } from "../io/remote/cache.js";
import type { Progress, ReadOptions } from "../io/source.js";
import { type Command, type CommandLine, type Option, UsageError } from "./command.js";
import { formatBytes, printable, table } from "./terminal.js";

export const SOURCE_OPTIONS: Readonly<Record<string, Option>> = {
  cache: { help: "keep the download of a URL, as is done for hf:OWNER/NAME/PATH" },
  "no-cache": { help: "neither use the cache nor add to it" },
  "http-header": { value: '"NAME: VALUE"', help: "send a header to the model's host (repeatable)" },
};

const BAR = { width: 20, everyMilliseconds: 200 };

export function readOptionsOf(line: CommandLine): ReadOptions {
  if (line.has("cache") && line.has("no-cache")) throw new UsageError("--cache and --no-cache are both given");
  const headers = line.all("http-header").map((header) => {
    const [, name, value] = /^([\w-]+):(.*)$/.exec(header) ?? [];
    // The text may be a token, so it is not repeated.
    if (name === undefined) throw new UsageError('--http-header must be "NAME: VALUE"');
    return [name, value];
  });
  return {
    headers: Object.fromEntries(headers),
    cache: line.has("cache") || (line.has("no-cache") ? false : undefined),
    onProgress: process.stderr.isTTY ? progressBar(process.stderr) : undefined,
  };
}

/** Only a name can tell this before the download, which for a GGUF file may be too large to hold. */
export function namesGguf(source: string): boolean {
  return /\.gguf($|\?)/i.test(source);
}

/** Draws on one line of a terminal, which it clears when a file is done. A quick load shows nothing. */
export function progressBar(terminal: Pick<NodeJS.WriteStream, "write" | "columns">): (progress: Progress) => void {
  let drawnAt = performance.now();
  let isDrawn = false;
  return ({ file, loaded, total }) => {
    if (loaded === total) {
      if (isDrawn) terminal.write("\r\x1b[K");
      isDrawn = false;
    } else if (performance.now() - drawnAt >= BAR.everyMilliseconds) {
      const bar = total ? `[${"#".repeat(Math.min(1, loaded / total) * BAR.width).padEnd(BAR.width)}] ` : "";
      const amount = formatBytes(loaded) + (total ? ` of ${formatBytes(total)}` : "");
      const text = `${bar}${amount}  ${printable(file.split("/").at(-1) ?? "")}`;
      // The cursor goes back, so that an error or a warning starts at the left edge.
      terminal.write(`\r\x1b[K${text.slice(0, (terminal.columns || 80) - 1)}\r`);
      drawnAt = performance.now();
      isDrawn = true;
    }
  };
}

export const cache: Command = {
  summary: "List or clear the downloads that are kept",
  operands: [],
  options: {
    clear: { value: "SOURCE", help: "delete a file, or all of a folder or an hf: repository" },
    "clear-all": { help: "delete every file" },
  },
  examples: ["", "--clear hf:Xenova/all-MiniLM-L6-v2"],

  async run(line) {
    const source = line.text("clear");
    if (source !== undefined && line.has("clear-all")) throw new UsageError("--clear and --clear-all are both given");
    const clears = source !== undefined || line.has("clear-all");
    const files = await (clears ? clearCache(source) : listCache());
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    const lines = [
      ...table(files.map(({ name, size, partial }) => [formatBytes(size), name, partial ? "partial" : ""])),
      `${files.length} file${files.length === 1 ? "" : "s"} ${clears ? "deleted" : "kept"}, ${formatBytes(bytes)}`,
    ];
    return { json: files, lines };
  },
};
