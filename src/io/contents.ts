// Where a file's bytes are: on disk, in a Blob, in memory or still on their way.

import type { FileHandle } from "node:fs/promises";
import { fail } from "../core/errors.js";
import { failSystem, nodeModules } from "./node.js";

export interface Contents {
  /** Infinity, for a stream that does not say. */
  readonly size: number;
  /** Fills `target` from byte `offset` on, and returns how much it filled, which is less where the bytes end. */
  fill(target: Uint8Array, offset: number): Promise<number> | number;
  /** A download does, as its bytes arrive. Otherwise reading counts as progress. */
  readonly reportsProgress?: boolean;
  /** Called once the reader has succeeded, so that the cache gets what the reader did not need. */
  finish?(): Promise<unknown>;
  close?(): Promise<unknown>;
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
      let done = 0;
      for (; done < target.length && index < pieces.length; index++) {
        done += copyPart(target, done, pieces[index], offset + done - starts[index]);
      }
      return done;
    },
  };
}

/** Bytes that are read from front to back. It holds only the pieces from the start of the latest read on. */
export function streamContents(stream: AsyncGenerator<Uint8Array>, size: number): Contents {
  const held: Uint8Array[] = [];
  let heldFrom = 0;
  return {
    size,
    async fill(target, offset) {
      if (offset < heldFrom) throw new Error("a stream was read backwards");
      let done = 0;
      for (let index = 0, start = heldFrom; done < target.length; ) {
        if (index === held.length) {
          const next = await stream.next();
          if (next.done) break;
          held.push(next.value);
        }
        done += copyPart(target, done, held[index], offset + done - start);
        start += held[index].length;
        if (start > offset) index++;
        else heldFrom += held.shift()?.length ?? 0;
      }
      return done;
    },
    close: () => stream.return(undefined),
  };
}

function copyPart(target: Uint8Array, at: number, piece: Uint8Array, from: number): number {
  const part = piece.subarray(from, from + target.length - at);
  target.set(part, at);
  return part.length;
}

export function blobContents(label: string, blob: Blob): Contents {
  return {
    size: blob.size,
    async fill(target, offset) {
      const buffer = await blob
        .slice(offset, offset + target.length)
        .arrayBuffer()
        .catch((error: Error) => fail("IO", `${label}: cannot be read: ${error.message}`, error));
      return copyPart(target, 0, new Uint8Array(buffer), 0);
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
  return handleContents(label, handle, stats.size);
}

/** @internal */
export function handleContents(label: string, handle: FileHandle, size: number): Contents {
  const refuse = (error: unknown): never => failSystem(`${label}: cannot be read`, error);
  return {
    size,
    async fill(target, offset) {
      let done = 0;
      while (done < target.length) {
        const { bytesRead } = await handle.read(target, done, target.length - done, offset + done).catch(refuse);
        if (bytesRead === 0) break;
        done += bytesRead;
      }
      return done;
    },
    close: () => handle.close(),
  };
}
