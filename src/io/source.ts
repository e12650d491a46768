// The one way in for every loader: any source becomes a file that is read by ranges.

import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { bytesOf } from "../core/host-array.js";
import { blobContents, type Contents, diskContents, memoryContents, streamContents } from "./contents.js";
import { download } from "./download.js";
import { isNode, nodeModules, toPath } from "./node.js";

/** A path (in Node), a URL, a `Response`, a `Blob` or bytes. In a page, a string is a URL relative to the page. */
export type Source = string | URL | Response | Blob | ArrayBufferLike | ArrayBufferView;

/** How far the loading of one file has come. */
export interface Progress {
  readonly file: string;
  readonly loaded: number;
  /** Undefined while a download's size is unknown. */
  readonly total: number | undefined;
}

export interface ReadOptions {
  /** Called as bytes arrive, for each file in turn. A file's last call has `loaded === total`. */
  onProgress?: (progress: Progress) => void;
  /** Stops the loading, which then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface OpenOptions extends ReadOptions {
  /** The files that this one refers to, by the names that it uses. Without this they are looked for beside it. */
  siblings?: Readonly<Record<string, Source>>;
  /** A promise that no read starts before the one before it, which lets a download be read as it arrives. */
  sequential?: boolean;
}

export const READ_OPTIONS = ["onProgress", "signal"] as const;

const CHUNK_BYTES = 4 << 20;
const MAX_READ_BYTES = 2 ** 31 - 1;

/** Opens `source` for `use`, and afterwards closes it and every sibling that was opened from it. */
export async function withSource<Result>(
  who: string,
  source: Source,
  options: OpenOptions,
  use: (file: SourceFile) => Promise<Result>,
): Promise<Result> {
  const { onProgress, signal, siblings } = options;
  const expect = (name: string, option: unknown, holds: boolean, kind: string): void => {
    if (option !== undefined && !holds) fail("ARGUMENT", `${who}: ${name} must be ${kind}, not ${describe(option)}`);
  };
  expect("onProgress", onProgress, typeof onProgress === "function", "a function");
  expect("signal", signal, signal instanceof AbortSignal, "an AbortSignal");
  expect("externalData", siblings, isPlainObject(siblings), "an object of sources by name");

  // A caller that has looked into a file hands it to a loader, so that a URL or a pipe is read only once.
  if (source instanceof SourceFile) return use(source);
  const reading: Reading = { who, options, files: [], siblings: new Map() };
  try {
    return await use(await open(reading, source));
  } finally {
    await Promise.all(reading.files.map((contents) => contents.close?.()));
  }
}

/** What the files of one `withSource` share. */
interface Reading {
  readonly who: string;
  readonly options: OpenOptions;
  readonly files: Contents[];
  readonly siblings: Map<string, Promise<SourceFile>>;
}

export class SourceFile {
  /** How messages about this file begin: `loadNpy: x.npy`. */
  readonly label: string;
  readonly size: number;
  #loaded: number;

  constructor(
    private readonly reading: Reading,
    /** The path or URL, or a description where there is none. */
    readonly name: string,
    private readonly location: string | URL | undefined,
    private readonly contents: Contents,
    /** False where something else reports progress. */
    reports: boolean,
  ) {
    this.label = `${reading.who}: ${name}`;
    this.size = contents.size;
    this.#loaded = reports ? 0 : this.size;
  }

  /** Refuses a range that the file does not hold. Call it before taking memory for what a header claims. */
  checkRange(offset: number, length: number, what = "its data"): void {
    if (!(offset >= 0 && length >= 0 && offset + length <= this.size))
      this.#truncated(what, offset + length, this.size);
  }

  /** Refuses a file that goes on after `offset`. For a stream this also reaches the checksum. */
  async checkEnd(offset: number): Promise<void> {
    if ((await this.contents.fill(new Uint8Array(1), offset)) === 0) return;
    fail("FORMAT", `${this.label}: its header accounts for ${offset} bytes, but the file has more`);
  }

  /** A range, or by default the whole file, in a new array. */
  async read(offset = 0, length = this.size - offset, what = "its data"): Promise<Uint8Array<ArrayBuffer>> {
    this.checkRange(offset, length, what);
    if (length > MAX_READ_BYTES) fail("LIMIT", `${this.label}: ${length} bytes are past the limit of 2 GiB`);
    const bytes = new Uint8Array(length);
    for (let done = 0; done < length; done += CHUNK_BYTES) {
      await this.#fill(bytes.subarray(done, done + CHUNK_BYTES), offset + done, what, offset + length);
    }
    return bytes;
  }

  /** A range in pieces. Each is overwritten by the next, and all but the last hold a multiple of 8 bytes. */
  async *chunks(
    offset = 0,
    length = this.size - offset,
    what = "its data",
    buffer = new Uint8Array(Math.min(Math.max(length, 0), CHUNK_BYTES)),
  ): AsyncGenerator<Uint8Array<ArrayBuffer>> {
    this.checkRange(offset, length, what);
    for (let done = 0; done < length; done += buffer.length) {
      const chunk = buffer.subarray(0, length - done);
      await this.#fill(chunk, offset + done, what, offset + length);
      yield chunk;
    }
  }

  /** The first bytes, or as many as there are. They do not count as progress. */
  async peek(length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    return bytes.subarray(0, await this.contents.fill(bytes, 0));
  }

  /** This open file, for a loader that takes a source. */
  asSource(): Source {
    return this as unknown as Source;
  }

  /** A file inside this one, such as a member of an archive, to be read from front to back. */
  inner(name: string, stream: AsyncGenerator<Uint8Array>, size: number): SourceFile {
    const contents = streamContents(stream, size);
    this.reading.files.push(contents);
    return new SourceFile(this.reading, name, undefined, contents, false);
  }

  /** A file in this one's folder or below it, opened once however often it is asked for. */
  async sibling(relative: string): Promise<SourceFile> {
    const parts = partsInsideFolder(this.label, relative);
    const key = parts.join("/");
    const file = this.reading.siblings.get(key) ?? open(this.reading, this.#findSibling(relative, parts), key);
    this.reading.siblings.set(key, file);
    return file;
  }

  #findSibling(relative: string, parts: readonly string[]): Source {
    const given = this.reading.options.siblings ?? {};
    for (const name of [relative, parts.join("/")]) if (Object.hasOwn(given, name)) return given[name];
    const { location } = this;
    if (typeof location === "string") {
      const { path } = nodeModules(this.label);
      return path.join(path.dirname(location), ...parts);
    }
    if (location?.pathname.startsWith("/")) return new URL(parts.map(encodeURIComponent).join("/"), location);
    return fail(
      "IO",
      `${this.label}: needs the file ${describe(relative)}; load it by path or URL, or pass that file in externalData`,
    );
  }

  async #fill(target: Uint8Array, offset: number, what: string, end: number): Promise<void> {
    const { signal, onProgress } = this.reading.options;
    signal?.throwIfAborted();
    const filled = await this.contents.fill(target, offset);
    if (filled < target.length) this.#truncated(what, end, offset + filled);
    if (this.#loaded === this.size) return;
    this.#loaded = Math.min(this.size, this.#loaded + target.length);
    onProgress?.({ file: this.name, loaded: this.#loaded, total: this.size });
  }

  #truncated(what: string, end: number, size: number): never {
    const holds = size === 0 ? "is empty" : `has ${size} bytes`;
    return fail("FORMAT", `${this.label}: truncated: ${what} should end at byte ${end}, but the file ${holds}`);
  }
}

async function open(reading: Reading, source: Source, unnamed = "the data"): Promise<SourceFile> {
  const { who, options } = reading;
  options.signal?.throwIfAborted();
  const location = locationOf(who, source);
  const name = nameOf(source, location) ?? unnamed;
  const label = `${who}: ${name}`;

  const remote = isResponse(source) ? source : location instanceof URL ? location : undefined;
  let contents: Contents;
  if (remote !== undefined) {
    const report = (loaded: number, total?: number): void => options.onProgress?.({ file: name, loaded, total });
    contents = await download(remote, { label, report, signal: options.signal, sequential: options.sequential });
  } else if (typeof location === "string") contents = await diskContents(label, location);
  else if (source instanceof Blob) contents = blobContents(label, source);
  else contents = memoryContents([toBytes(who, source)]);
  reading.files.push(contents);

  const file = new SourceFile(reading, name, location, contents, remote === undefined);
  refuseStandIn(label, await file.peek(256));
  return file;
}

/** The tag is checked first, since the first mention of `Response` has Node load its whole HTTP client, in 100 ms. */
function isResponse(source: Source): source is Response {
  return Object.prototype.toString.call(source) === "[object Response]" && source instanceof Response;
}

/** A path on disk, or a URL to fetch. */
function locationOf(who: string, source: Source): string | URL | undefined {
  if (isResponse(source)) return source.url ? new URL(source.url) : undefined;
  if (typeof source !== "string" && !(source instanceof URL)) return undefined;
  if (typeof source === "string" && isNode() && !/^(https?|file|blob|data):/i.test(source)) return source;
  try {
    const url = new URL(source, globalThis.document?.baseURI ?? globalThis.location?.href);
    return url.protocol === "file:" && isNode() ? toPath(who, url) : url;
  } catch (error) {
    return fail("ARGUMENT", `${who}: ${describe(String(source))} is not a valid URL`, error);
  }
}

/** A URL's name leaves out its query and its password, which may be secret. */
function nameOf(source: Source, location: string | URL | undefined): string | undefined {
  if (typeof location === "string") return location;
  if (location?.host) return location.origin + location.pathname;
  return source instanceof File ? source.name : undefined;
}

function toBytes(who: string, source: unknown): Uint8Array {
  if (ArrayBuffer.isView(source)) return bytesOf(source);
  if (/ArrayBuffer\]$/.test(Object.prototype.toString.call(source))) return new Uint8Array(source as ArrayBuffer);
  return fail("ARGUMENT", `${who}: expected a path, a URL, a Response, a Blob or bytes, not ${describe(source)}`);
}

/** What people most often have in place of the file that they meant to download. */
function refuseStandIn(label: string, head: Uint8Array): void {
  const text = new TextDecoder().decode(head);
  if (/^\s*<(!doctype html|html|head|body)\b/i.test(text)) {
    fail("FORMAT", `${label}: is an HTML page; check that the address is that of the raw file`);
  }
  if (text.startsWith("version https://git-lfs.github.com/spec/")) {
    fail("FORMAT", `${label}: is a Git LFS pointer, not the file itself; run "git lfs pull"`);
  }
}

function partsInsideFolder(label: string, relative: string): string[] {
  const parts = relative.split(/[/\\]/).filter((part) => part !== "" && part !== ".");
  if (/^([/\\]|[a-z]+:)/i.test(relative) || parts.length === 0 || parts.includes("..")) {
    fail("FORMAT", `${label}: refers to ${describe(relative)}, which is not a file inside its own folder`);
  }
  return parts;
}
