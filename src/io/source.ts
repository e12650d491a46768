// The one way in for every loader: any source becomes a file that is read by ranges.

import { hubSettings } from "#host";
import { isPlainObject } from "../core/arguments.js";
import { describe, fail, LanewiseError } from "../core/errors.js";
import { TimeSlice } from "../core/event-loop.js";
import { bytesOf } from "../core/host-array.js";
import { blobContents, type Contents, diskContents, memoryContents, streamContents } from "./contents.js";
import {
  type FileLocation,
  isFolder,
  nameOf,
  parseLocation,
  parseUrl,
  partsInsideFolder,
  placesNear,
} from "./location.js";
import { downloadUrl, readResponse } from "./remote/download.js";
import { HubFile } from "./remote/hub.js";
import { ABSENT } from "./remote/response.js";

/**
 * A path (in Node), a URL, `hf:OWNER/NAME[@REVISION][/PATH]`, a `Response`, a `Blob` or bytes. In a page, any other
 * string is a URL relative to the page.
 */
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
  /** HTTP headers, such as a token. They go only to the origin of the first URL that is fetched. */
  headers?: Readonly<Record<string, string>> | Headers;
  /** Keeps a download, in Cache Storage or the user's cache folder. By default, only for `hf:`. */
  cache?: boolean;
}

export interface OpenOptions extends ReadOptions {
  /** The files that this one refers to, by the names that it uses. Without this they are looked for beside it. */
  siblings?: Readonly<Record<string, Source>>;
  /** A promise that no read starts before the one before it, which lets a download be read as it arrives. */
  sequential?: boolean;
  /** The files to look for, in turn, if the source is a folder. */
  inFolder?: readonly string[];
  /** Little of the file is needed, so the rest is not downloaded for the cache's sake. */
  headerOnly?: boolean;
}

export const READ_OPTIONS = ["onProgress", "signal", "headers", "cache"] as const;

const CHUNK_BYTES = 4 << 20;
const MAX_READ_BYTES = 2 ** 31 - 1;

export function checkReadOptions(who: string, { onProgress, signal, siblings, cache }: OpenOptions): void {
  const expect = (name: string, option: unknown, holds: boolean, kind: string): void => {
    if (option !== undefined && !holds) fail("ARGUMENT", `${who}: ${name} must be ${kind}, not ${describe(option)}`);
  };
  expect("onProgress", onProgress, typeof onProgress === "function", "a function");
  expect("signal", signal, signal instanceof AbortSignal, "an AbortSignal");
  expect("cache", cache, typeof cache === "boolean", "true or false");
  expect("externalData", siblings, isPlainObject(siblings), "an object of sources by name");
}

/** Opens `source` for `use`, and afterwards closes it and every sibling that was opened from it. */
export async function withSource<Result>(
  who: string,
  source: Source,
  options: OpenOptions,
  use: (file: SourceFile) => Promise<Result>,
): Promise<Result> {
  checkReadOptions(who, options);
  // A caller that has looked into a file hands it to a loader, so that a URL or a pipe is read only once.
  if (source instanceof SourceFile) return use(source);
  const reading: Reading = { who, options, files: [], siblings: new Map(), slice: new TimeSlice() };
  try {
    const result = await use(await openSource(reading, source));
    if (!options.headerOnly) for (const contents of reading.files) await contents.finish?.();
    return result;
  } finally {
    // After a failure, others may still be opening.
    await Promise.allSettled(reading.siblings.values());
    await Promise.all(reading.files.map((contents) => contents.close?.()));
  }
}

/** What the files of one `withSource` share. */
interface Reading {
  readonly who: string;
  readonly options: OpenOptions;
  readonly files: Contents[];
  readonly siblings: Map<string, Promise<SourceFile>>;
  readonly slice: TimeSlice;
  /** The one origin that gets `options.headers`. */
  origin?: string;
  /** The source was a `Response` that had been redirected, so where it was asked for is not known. */
  wasRedirected?: boolean;
}

type Report = (loaded: number, total: number | undefined) => void;

export class SourceFile {
  /** How messages about this file begin: `loadNpy: x.npy`. */
  readonly label: string;
  readonly size: number;
  /** Bytes in memory arrive with no turn of the event loop, so each read gives it one when this has run out. */
  readonly slice: TimeSlice;
  #loaded = 0;

  constructor(
    private readonly reading: Reading,
    /** The path or URL, or a description where there is none. */
    readonly name: string,
    private readonly location: FileLocation | undefined,
    private readonly contents: Contents,
    /** Left out where something else reports progress. */
    private readonly report?: Report,
  ) {
    this.label = `${reading.who}: ${name}`;
    this.size = contents.size;
    this.slice = reading.slice;
  }

  /** Refuses a range that the file does not hold. Call it before taking memory for what a header claims. */
  checkRange(offset: number, length: number, what = "its data"): void {
    if (!(offset >= 0 && length >= 0 && offset + length <= this.size))
      this.#truncated(what, offset + length, this.size);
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

  /** Some bytes, by default the first, or as many as there are. They do not count as progress. */
  async peek(length: number, offset = 0): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    return bytes.subarray(0, await this.contents.fill(bytes, offset));
  }

  /** This open file, for a loader that takes a source. */
  asSource(): Source {
    return this as unknown as Source;
  }

  /** A file inside this one, such as a member of an archive, to be read from front to back. */
  inner(name: string, stream: AsyncGenerator<Uint8Array>, size: number): SourceFile {
    const contents = streamContents(stream, size);
    this.reading.files.push(contents);
    return new SourceFile(this.reading, name, undefined, contents);
  }

  /** A file in this one's folder or below it, opened once however often it is asked for. */
  async sibling(relative: string): Promise<SourceFile> {
    const [file] = await this.siblings([relative]);
    return file;
  }

  /** Opens each in turn. If some are missing, one error names them all. */
  async siblings(relatives: Iterable<string>): Promise<SourceFile[]> {
    const files: SourceFile[] = [];
    const absences = new Map<string, Error>();
    for (const relative of relatives) {
      try {
        files.push(await this.#sibling(relative, false));
      } catch (error) {
        if (!isAbsence(error)) throw error;
        absences.set(partsInsideFolder(this.label, relative).join("/"), error as Error);
      }
    }
    const [first] = absences.values();
    if (!first) return files;
    const missingFiles = [...absences.keys()];
    const others = missingFiles.slice(1).map(describe).join(", ");
    const message = others ? `${first.message}; also missing: ${others}` : first.message;
    throw new LanewiseError("IO", message, { cause: first.cause, missingFiles });
  }

  /** Like `sibling`, but undefined if there is no such file. */
  optionalSibling(relative: string): Promise<SourceFile | undefined> {
    return this.#sibling(relative, true).catch((error) => (isAbsence(error) ? undefined : Promise.reject(error)));
  }

  async #sibling(relative: string, isOptional: boolean): Promise<SourceFile> {
    const parts = partsInsideFolder(this.label, relative);
    const key = parts.join("/");
    const file = this.reading.siblings.get(key) ?? this.#openSibling(relative, parts, isOptional);
    this.reading.siblings.set(key, file);
    return file;
  }

  async #openSibling(relative: string, parts: readonly string[], isOptional: boolean): Promise<SourceFile> {
    const { reading, label } = this;
    const key = parts.join("/");
    const given = reading.options.siblings ?? {};
    for (const name of [relative, key]) {
      if (Object.hasOwn(given, name)) return open(reading, resolve(reading.who, given[name]), false, key);
    }
    const places = placesNear(label, this.location, parts, "beside");
    const needs = `${label}: needs the file ${describe(relative)}`;
    const advice = "load it by path or URL, or pass that file in externalData";
    if (places.length === 0) fail("IO", `${needs}; ${advice}`, ABSENT);
    // The headers were not meant for where a redirect led.
    if (reading.wasRedirected) reading.origin ??= "";
    return openFirst(reading, places, isOptional).catch((error) => {
      if (!reading.wasRedirected || error?.code !== "IO") throw error;
      return fail("IO", `${needs}, but the Response was redirected; ${advice}`, error.cause);
    });
  }

  async #fill(target: Uint8Array, offset: number, what: string, end: number): Promise<void> {
    await this.slice.renew();
    this.reading.options.signal?.throwIfAborted();
    const filled = await this.contents.fill(target, offset);
    if (filled < target.length) this.#truncated(what, end, offset + filled);
    if (this.#loaded === this.size) return;
    this.#loaded = Math.min(this.size, this.#loaded + target.length);
    this.report?.(this.#loaded, this.size);
  }

  #truncated(what: string, end: number, size: number): never {
    const holds = size === 0 ? "is empty" : `has ${size} bytes`;
    return fail("FORMAT", `${this.label}: truncated: ${what} should end at byte ${end}, but the file ${holds}`);
  }
}

/** A source whose address, if it is one, has been parsed. */
type Resolved = FileLocation | Exclude<Source, string | URL>;

function resolve(who: string, source: Source): Resolved {
  return typeof source === "string" || source instanceof URL ? parseLocation(who, source) : source;
}

function isLocation(source: Resolved): source is FileLocation {
  return typeof source === "string" || source instanceof URL || source instanceof HubFile;
}

function openSource(reading: Reading, source: Source): Promise<SourceFile> {
  const { who, options } = reading;
  const place = resolve(who, source);
  reading.wasRedirected = isResponse(place) && place.redirected;
  if (!options.inFolder || !isLocation(place) || !isFolder(who, place)) return open(reading, place);
  const inside = options.inFolder.flatMap((name) => placesNear(who, place, name.split("/"), "inside"));
  // A URL that ends like a folder's may still give a file.
  return openFirst(reading, place instanceof URL ? [place, ...inside] : inside, true).catch((error) => {
    if (!isAbsence(error)) throw error;
    return fail("IO", `${who}: ${nameOf(place)}: is a folder with no ${options.inFolder?.join(" or ")}; name the file`);
  });
}

/** The first of the places that gives a file. If none does, the failure is the first that is more than an absence. */
function openFirst(reading: Reading, [first, ...rest]: FileLocation[], isOptional: boolean): Promise<SourceFile> {
  return open(reading, first, isOptional).catch((error) => {
    if (rest.length === 0 || error?.code !== "IO") throw error;
    return openFirst(reading, rest, isOptional).catch((later) => {
      throw later?.code === "IO" && !isAbsence(error) ? error : later;
    });
  });
}

function isAbsence(error: unknown): boolean {
  const cause = (error as Error | undefined)?.cause;
  return cause === ABSENT || (cause as NodeJS.ErrnoException | undefined)?.code === "ENOENT";
}

async function open(reading: Reading, source: Resolved, isOptional = false, unnamed = "the data"): Promise<SourceFile> {
  const { who, options } = reading;
  const { signal, sequential } = options;
  signal?.throwIfAborted();
  const location = isLocation(source) ? source : isResponse(source) && source.url ? new URL(source.url) : undefined;
  const name = nameOf(location) ?? (source instanceof File ? source.name : unnamed);
  const label = `${who}: ${name}`;
  const report: Report = (loaded, total) => options.onProgress?.({ file: name, loaded, total });
  const isHub = source instanceof HubFile;
  const download = { name, label, report, signal, sequential, isOptional, isHub, cache: false };

  let contents: Contents;
  if (source instanceof URL || source instanceof HubFile) {
    const url = source instanceof URL ? source : parseUrl(who, source.url);
    reading.origin ??= url.origin;
    const headers = headersOf(
      who,
      isHub ? hubSettings().headers : {},
      url.origin === reading.origin ? options.headers : {},
    );
    const cache = (options.cache ?? isHub) && /^https?:/.test(url.protocol);
    contents = await downloadUrl(url, { ...download, headers, cache });
  } else if (isResponse(source)) contents = await readResponse(source, download);
  else if (typeof source === "string") contents = await diskContents(label, source);
  else if (source instanceof Blob) contents = blobContents(label, source);
  else contents = memoryContents([toBytes(who, source)]);
  reading.files.push(contents);

  const file = new SourceFile(reading, name, location, contents, contents.reportsProgress ? undefined : report);
  refuseStandIn(label, await file.peek(256));
  signal?.throwIfAborted();
  return file;
}

/** Later sets override earlier ones. */
export function headersOf(who: string, ...sets: ReadOptions["headers"][]): Headers {
  try {
    const headers = new Headers();
    for (const set of sets) for (const [name, value] of new Headers(set)) headers.set(name, value);
    return headers;
  } catch {
    // The engine's own message would quote the value, which may be secret.
    return fail("ARGUMENT", `${who}: headers, and HF_TOKEN, must be valid in HTTP`);
  }
}

/** The tag is checked first, since the first mention of `Response` has Node load its whole HTTP client, in 100 ms. */
export function isResponse(source: unknown): source is Response {
  return Object.prototype.toString.call(source) === "[object Response]" && source instanceof Response;
}

export function toBytes(who: string, source: unknown): Uint8Array {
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
