// Where a file's bytes are: on disk, in a Blob, in memory or still on the network.

import { fail } from "../core/errors.js";
import { failSystem, nodeModules } from "./node.js";

export interface Contents {
  readonly size: number;
  /** Fills `target` from byte `offset` on. The range is inside the file. */
  fill(target: Uint8Array, offset: number): Promise<void> | void;
  close?(): Promise<void>;
}

/** Bytes in memory, in pieces of any size. */
export function memoryContents(pieces: readonly Uint8Array[]): Contents {
  const starts = [0];
  for (const piece of pieces) starts.push(starts[starts.length - 1] + piece.length);
  return {
    size: starts[pieces.length],
    fill(target, offset) {
      let index = 0;
      for (let step = 2 ** 30; step >= 1; step /= 2) if (starts[index + step] <= offset) index += step;
      for (let done = 0; done < target.length; index++) {
        const from = offset + done - starts[index];
        const part = pieces[index].subarray(from, from + target.length - done);
        target.set(part, done);
        done += part.length;
      }
    },
  };
}

export function blobContents(label: string, blob: Blob): Contents {
  return {
    size: blob.size,
    async fill(target, offset) {
      const buffer = await blob
        .slice(offset, offset + target.length)
        .arrayBuffer()
        .catch((error: Error) => fail("IO", `${label}: cannot be read: ${error.message}`, error));
      target.set(new Uint8Array(buffer));
    },
  };
}

export async function diskContents(label: string, path: string): Promise<Contents> {
  const refuse = (error: unknown): never => failSystem(`${label}: cannot be read`, error);
  const handle = await nodeModules(label).fs.promises.open(path).catch(refuse);
  const stats = await handle.stat();
  if (!stats.isFile()) {
    try {
      if (stats.isDirectory()) fail("IO", `${label}: is a folder, not a file`);
      if (stats.isCharacterDevice()) fail("IO", `${label}: is a device, not a file`);
      // A pipe has no size and no ranges.
      return memoryContents([await handle.readFile().catch(refuse)]);
    } finally {
      await handle.close();
    }
  }
  return {
    size: stats.size,
    async fill(target, offset) {
      for (let done = 0; done < target.length; ) {
        const { bytesRead } = await handle.read(target, done, target.length - done, offset + done).catch(refuse);
        if (bytesRead === 0) fail("IO", `${label}: became shorter while it was being read`);
        done += bytesRead;
      }
    },
    close: () => handle.close(),
  };
}

export async function fetchResponse(label: string, url: URL, signal: AbortSignal | undefined): Promise<Response> {
  return fetch(url, { signal }).catch((error) => failNetwork(`${label}: cannot be fetched`, error, signal));
}

/** A response's body, as it arrives. Stopping early cancels the download. */
export async function* bodyOf(label: string, response: Response, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  if (response.bodyUsed || response.body?.locked) fail("ARGUMENT", `${label}: the Response's body was already read`);
  const reader = response.body?.getReader();
  // A stream that has failed rejects `cancel` with the error that `read` reports.
  const cancel = (): void => void reader?.cancel().catch(() => {});
  signal?.addEventListener("abort", cancel);
  try {
    if (!response.ok) fail("IO", `${label}: the server answered HTTP ${response.status} ${response.statusText}`.trim());
    while (reader !== undefined) {
      signal?.throwIfAborted();
      const { done, value } = await reader
        .read()
        .catch((error) => failNetwork(`${label}: the download broke off`, error, signal));
      signal?.throwIfAborted();
      if (done) return;
      yield value;
    }
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
  }
}

function failNetwork(doing: string, error: Error, signal: AbortSignal | undefined): never {
  signal?.throwIfAborted();
  return fail("IO", `${doing}: ${(error.cause as Error | undefined)?.message || error.message}`, error);
}
