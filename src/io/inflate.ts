import { checkNumber } from "../core/arguments.js";
import { fail } from "../core/errors.js";
import type { SourceFile } from "./source.js";
import type { LoadOptions } from "./stored.js";

export interface InflateOptions extends LoadOptions {
  /** The most bytes that a compressed file may inflate to. 1 GiB, by default. */
  maxInflatedBytes?: number;
}

/** Deflate spends at least two bits on a run of 258 bytes. */
const GREATEST_RATIO = 1032;

/** A browser inflates all of a piece at once, so the size of a piece bounds the memory. */
const PIECE_BYTES = 1 << 16;

/** Refuses, before any inflating, a size that `compressed` bytes cannot hold or that is past the limit. */
export function checkInflation(label: string, compressed: number, inflated: number, options: InflateOptions): void {
  const limit = checkNumber(label, "maxInflatedBytes", options.maxInflatedBytes ?? 2 ** 30, 0);
  if (inflated > compressed * GREATEST_RATIO) {
    fail("FORMAT", `${label}: claims ${inflated} bytes, which is more than ${compressed} compressed bytes can hold`);
  }
  if (inflated > limit) {
    fail("LIMIT", `${label}: inflates to ${inflated} bytes, past the limit of ${limit}; raise maxInflatedBytes`);
  }
}

/** A compressed range of a file, inflated only as fast as it is read. */
export async function* inflate(
  file: SourceFile,
  format: "gzip" | "deflate-raw",
  offset = 0,
  length = file.size,
): AsyncGenerator<Uint8Array> {
  const { readable, writable } = new DecompressionStream(format);
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  let failure: { readonly error: unknown } | undefined;

  async function* pieces(): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    try {
      for await (const chunk of file.chunks(offset, length)) {
        for (let at = 0; at < chunk.length; at += PIECE_BYTES) yield chunk.slice(at, at + PIECE_BYTES);
      }
    } catch (error) {
      failure = { error };
    }
  }
  async function feed(): Promise<void> {
    for await (const piece of pieces()) await writer.write(piece);
    await writer.close();
  }

  // What makes a write fail makes the reader fail too, and is reported there.
  feed().catch(() => {});
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } catch (error) {
    if (failure) throw failure.error;
    const reason = ((error as Error).cause as Error | undefined)?.message ?? (error as Error).message;
    fail("FORMAT", `${file.label}: its compressed data is truncated or damaged: ${reason}`, error);
  } finally {
    await reader.cancel().catch(() => {});
  }
}
