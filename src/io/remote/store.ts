// What the cache asks of the place that holds it, a folder or Cache Storage. An entry appears whole or not at all.

import type { Contents } from "../contents.js";

/** What is kept about a file beside its bytes. */
export interface EntryInfo {
  /** The URL less its secrets, or the `hf:` address. */
  readonly name: string;
  readonly version: string;
}

export interface StoreEntry extends EntryInfo {
  readonly contents: Contents;
}

/** An entry that is being written. */
export interface Draft {
  /** The start of the same version, which an earlier download left. */
  readonly earlier?: AsyncIterable<Uint8Array>;
  /** Adds to the end. */
  write(piece: Uint8Array): Promise<unknown>;
  /** Makes it the URL's entry. */
  commit(): Promise<unknown>;
  /** Called last, whether or not it was committed. It does not fail. */
  close(): Promise<unknown>;
}

export interface ListedEntry extends EntryInfo {
  readonly size: number;
  readonly partial: boolean;
  remove(): Promise<unknown>;
}

export type OpenEntry = (url: URL) => Promise<StoreEntry | undefined>;
/** `size` is given where it is certain. */
export type StartEntry = (url: URL, info: EntryInfo, size: number | undefined) => Promise<Draft>;
export type ListEntries = () => Promise<ListedEntry[]>;
