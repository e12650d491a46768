// A file's bytes as they arrive, over as many connections as it takes.

import { failNetwork, request } from "./request.js";
import { checkResponse, type Download, discard, versionOf } from "./response.js";

/** A file that a server has begun to send. */
export interface Transfer {
  readonly response: Response;
  /** Where to ask again. A caller's own `Response` has no such place. */
  readonly url: URL | undefined;
  readonly version: string;
  /** Undefined unless it is certain. */
  readonly size: number | undefined;
}

/** The wait before each new connection. The list starts again whenever one brings new bytes. */
const RETRY_MILLISECONDS = [0, 400, 1600];

/** The bytes from `start` on, each once. Stopping early cancels the download. */
export async function* bodyOf(transfer: Transfer, download: Download, start = 0): AsyncGenerator<Uint8Array> {
  const { url, version, size } = transfer;
  const { label, signal } = download;
  let loaded = start;
  // Where the server names no version, only this shows that a second answer has the bytes of the first.
  let checksum = 0;
  let hasChanged = false;
  let failures = 0;
  if (start > 0) discard(transfer.response);

  for (let isFirst = start === 0; isFirst || loaded !== size; isFirst = false) {
    try {
      const offset = version && size ? loaded : undefined;
      const response = isFirst || !url ? transfer.response : await request(url, download, offset);
      checkResponse(response, download);
      // A server that has no ranges starts again from the first byte.
      const isRest = !isFirst && response.status === 206;
      let position = isRest ? Number(response.headers.get("content-range")?.match(/\d+/)?.[0] ?? loaded) : 0;
      let repeated = 0;
      for await (const piece of piecesOf(response, signal)) {
        const known = piece.subarray(0, Math.max(0, loaded - position));
        const fresh = piece.subarray(known.length);
        if (!version) repeated = addToChecksum(repeated, known);
        const differs = known.length > 0 && position + known.length === loaded && repeated !== checksum;
        hasChanged = differs || position > loaded || versionOf(response, download) !== version;
        if (hasChanged) break;
        position += piece.length;
        if (fresh.length === 0) continue;
        if (!version && url) checksum = addToChecksum(checksum, fresh);
        loaded += fresh.length;
        failures = 0;
        yield fresh;
      }
      if (!hasChanged && position >= (size ?? loaded)) return;
      throw new Error(hasChanged ? "the file changed" : "it ended early");
    } catch (error) {
      if (hasChanged || !url || signal?.aborted || failures === RETRY_MILLISECONDS.length) {
        failNetwork(`${label}: the download broke off`, error as Error, signal);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS[failures++]));
    }
  }
}

async function* piecesOf({ body }: Response, signal: AbortSignal | undefined): AsyncGenerator<Uint8Array> {
  const reader = body?.getReader();
  // A stream that has failed rejects `cancel` with the error that `read` reports.
  const cancel = (): void => void reader?.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    while (reader !== undefined && !signal?.aborted) {
      const { done, value } = await reader.read();
      if (done) break;
      yield value;
    }
    signal?.throwIfAborted();
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

function addToChecksum(checksum: number, bytes: Uint8Array): number {
  for (let i = 0; i < bytes.length; i++) checksum = (Math.imul(checksum, 0x01000193) + bytes[i]) | 0;
  return checksum;
}
