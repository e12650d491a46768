import { describe, fail } from "../core/errors.js";
import type { SourceFile } from "./source.js";
import { startsWith } from "./stored.js";

export interface TextOptions {
  /** A label that `TextDecoder` knows, such as "windows-1252". By default UTF-8, or UTF-16 after its BOM. */
  encoding?: string;
}

/** Under the longest string that engines make. */
const MAX_TEXT_BYTES = 500_000_000;

/** A whole file as text, with every line ending as "\n". */
export async function readText(file: SourceFile, stated?: string): Promise<string> {
  if (file.size > MAX_TEXT_BYTES)
    fail("LIMIT", `${file.label}: ${file.size} bytes of text are past the limit of 500 MB`);
  const bytes = await file.read();
  // Excel's "Unicode Text" and Windows PowerShell write UTF-16.
  const encoding =
    stated ?? (startsWith(bytes, 0xff, 0xfe) ? "utf-16le" : startsWith(bytes, 0xfe, 0xff) ? "utf-16be" : "utf-8");
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (error) {
    if (error instanceof RangeError) fail("ARGUMENT", `${file.label}: there is no encoding ${describe(encoding)}`);
    const advice = `save it as UTF-8, or name its encoding, such as "windows-1252"`;
    return fail("FORMAT", `${file.label}: is not ${encoding} text; ${advice}`, error);
  }
}
