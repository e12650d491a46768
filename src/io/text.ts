import { describe, fail } from "../core/errors.js";
import type { SourceFile } from "./source.js";

export interface TextOptions {
  /** A label that `TextDecoder` knows, such as "utf-16le" or "windows-1252". UTF-8, by default. */
  encoding?: string;
}

/** Under the longest string that engines make. */
const MAX_TEXT_BYTES = 500_000_000;

/** A whole file as text, with every line ending as "\n". */
export async function readText(file: SourceFile, encoding = "utf-8"): Promise<string> {
  if (file.size > MAX_TEXT_BYTES)
    fail("LIMIT", `${file.label}: ${file.size} bytes of text are past the limit of 500 MB`);
  const bytes = await file.read();
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    if (error instanceof RangeError) fail("ARGUMENT", `${file.label}: there is no encoding ${describe(encoding)}`);
    const advice = `save it as UTF-8, or name its encoding, such as "windows-1252" or "utf-16le"`;
    return fail("FORMAT", `${file.label}: is not ${encoding} text; ${advice}`, error);
  }
}
