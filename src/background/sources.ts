// The caller's sources, in a form that the worker can read. See worker/sources.ts for the other half.

import { transfer } from "comlink";
import { parseLocation } from "../io/location.js";
import { isNode } from "../io/node.js";
import { isResponse, type Source, toBytes } from "../io/source.js";
import type { CallerSide, SentSource } from "./protocol.js";

/** Bytes are lent, and the worker asks for a range at a time, so the page is never held up by copying a whole model. */
export class LentSources implements Omit<CallerSide, "report"> {
  #lent: (Uint8Array | Blob | Response)[] = [];
  readonly #readers = new Map<number, ReadableStreamDefaultReader<Uint8Array> | undefined>();

  constructor(private readonly who: string) {}

  send(source: Source): SentSource {
    if (typeof source === "string" || source instanceof URL) {
      // A worker would resolve a relative URL against its own.
      const location = parseLocation(this.who, source);
      return typeof location === "string" ? location : location instanceof URL ? location.href : location.name;
    }
    // Node cannot clone a Blob that is backed by a file.
    if (source instanceof Blob && !isNode()) return source;
    const lent = isResponse(source) || source instanceof Blob ? source : toBytes(this.who, source);
    const id = this.#lent.push(lent) - 1;
    if (lent instanceof Uint8Array) return { id, size: lent.length, name: undefined };
    if (lent instanceof Blob) return { id, size: lent.size, name: (lent as File).name };
    const { ok, status, statusText, url, redirected, type, headers } = lent;
    const bodyUsed = lent.bodyUsed || lent.body?.locked === true;
    return { id, response: { ok, status, statusText, url, redirected, type, bodyUsed }, headers: [...headers] };
  }

  readonly readRange = async (id: number, start: number, end: number): Promise<ArrayBuffer> => {
    const lent = this.#lent[id] as Uint8Array | Blob;
    const buffer = lent instanceof Blob ? await lent.slice(start, end).arrayBuffer() : lent.slice(start, end).buffer;
    return transfer(buffer, [buffer]);
  };

  readonly readBody = async (id: number): Promise<Uint8Array | undefined> => {
    if (!this.#readers.has(id)) this.#readers.set(id, (this.#lent[id] as Response).body?.getReader());
    const piece = (await this.#readers.get(id)?.read())?.value;
    // A piece may be a small view on a large buffer, all of which a clone would copy.
    const copy = piece && new Uint8Array(piece);
    return copy && transfer(copy, [copy.buffer]);
  };

  /** Lets go of the sources, and stops the downloads that were begun. */
  close(): void {
    for (const reader of this.#readers.values()) reader?.cancel().catch(() => {});
    this.#readers.clear();
    this.#lent = [];
  }
}
