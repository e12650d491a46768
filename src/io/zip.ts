// Reads a zip archive member by member (APPNOTE.TXT, sections 4.3 and 4.5.3). fflate would hold the whole archive and
// everything in it at once, and checks no CRC.

import { describe, fail } from "../core/errors.js";
import { inflate } from "./inflate.js";
import type { SourceFile } from "./source.js";
import { viewOfBytes } from "./stored.js";

export interface ZipMember {
  readonly name: string;
  readonly isDeflated: boolean;
  readonly crc: number;
  readonly size: number;
  readonly compressedSize: number;
  readonly headerOffset: number;
}

const END = { signature: 0x06054b50, bytes: 22 };
const ZIP64_LOCATOR = { signature: 0x07064b50, bytes: 20 };
const ZIP64_END = { signature: 0x06064b50, bytes: 56 };
const ENTRY = { signature: 0x02014b50, bytes: 46 };
const LOCAL_HEADER = { signature: 0x04034b50, bytes: 30 };
const MAX_COMMENT_BYTES = 0xffff;
const IN_ZIP64_FIELD = 0xffffffff;
const [STORED, DEFLATED] = [0, 8];

/** The archive's members, in the order that they lie in. */
export async function listZip(file: SourceFile): Promise<ZipMember[]> {
  const directory = await readDirectory(file);
  const members: ZipMember[] = [];
  for (let at = 0; at < directory.length; ) {
    const entry = record(file, directory.subarray(at), ENTRY);
    const nameEnd = at + ENTRY.bytes + entry.getUint16(28, true);
    const extraEnd = nameEnd + entry.getUint16(30, true);
    const name = new TextDecoder().decode(directory.subarray(at + ENTRY.bytes, nameEnd));
    const method = entry.getUint16(10, true);
    if (entry.getUint16(8, true) & 1) fail("UNSUPPORTED", `${file.label}: ${describe(name)} is encrypted`);
    if (method !== STORED && method !== DEFLATED) {
      fail("UNSUPPORTED", `${file.label}: ${describe(name)} is compressed by method ${method}, not by deflate`);
    }
    const wide = zip64Fields(directory.subarray(nameEnd, extraEnd));
    const [size, compressedSize, headerOffset] = [24, 20, 42]
      .map((field) => entry.getUint32(field, true))
      .map((narrow) => (narrow === IN_ZIP64_FIELD ? (wide.shift() ?? damaged(file)) : narrow));
    if (method === STORED && size !== compressedSize) damaged(file);
    file.checkRange(headerOffset, compressedSize, describe(name));
    const crc = entry.getUint32(16, true);
    members.push({ name, isDeflated: method === DEFLATED, crc, size, compressedSize, headerOffset });
    at = extraEnd + entry.getUint16(32, true);
  }

  members.sort((a, b) => a.headerOffset - b.headerOffset);
  members.forEach(({ name, headerOffset, compressedSize }, index) => {
    const next = members.at(index + 1);
    if (next !== undefined && next.headerOffset < headerOffset + LOCAL_HEADER.bytes + compressedSize) {
      fail("FORMAT", `${file.label}: ${describe(name)} and ${describe(next.name)} overlap`);
    }
  });
  return members;
}

/** A member as a file. Its CRC is checked when its end is reached. */
export function openMember(file: SourceFile, member: ZipMember): SourceFile {
  return file.inner(`${file.name}: ${describe(member.name)}`, memberBytes(file, member), member.size);
}

async function* memberBytes(file: SourceFile, member: ZipMember): AsyncGenerator<Uint8Array> {
  const header = record(file, await file.read(member.headerOffset, LOCAL_HEADER.bytes), LOCAL_HEADER);
  const start = member.headerOffset + LOCAL_HEADER.bytes + header.getUint16(26, true) + header.getUint16(28, true);
  const pieces = member.isDeflated
    ? inflate(file, "deflate-raw", start, member.compressedSize)
    : file.chunks(start, member.size);
  let crc = 0;
  for await (const piece of pieces) {
    crc = crc32(piece, crc);
    yield member.isDeflated ? piece : piece.slice();
  }
  if (crc !== member.crc) fail("FORMAT", `${file.label}: ${describe(member.name)} is damaged: its CRC does not match`);
}

async function readDirectory(file: SourceFile): Promise<Uint8Array> {
  const tail = await file.read(Math.max(0, file.size - MAX_COMMENT_BYTES - END.bytes - ZIP64_LOCATOR.bytes));
  const view = viewOfBytes(tail);
  let end = tail.length - END.bytes;
  while (end >= 0 && view.getUint32(end, true) !== END.signature) end--;
  if (end < 0) fail("FORMAT", `${file.label}: truncated: the directory at the end of the archive is missing`);

  const locator = end - ZIP64_LOCATOR.bytes;
  if (locator < 0 || view.getUint32(locator, true) !== ZIP64_LOCATOR.signature) {
    return file.read(view.getUint32(end + 16, true), view.getUint32(end + 12, true), "the directory");
  }
  const end64 = record(file, await file.read(uint64(view, locator + 8), ZIP64_END.bytes, "the directory"), ZIP64_END);
  return file.read(uint64(end64, 48), uint64(end64, 40), "the directory");
}

/** The 64-bit values that stand in for an entry's overflowing fields, in order. */
function zip64Fields(extra: Uint8Array): number[] {
  const view = viewOfBytes(extra);
  const fields: number[] = [];
  for (let at = 0, end = 0; at + 4 <= extra.length; at = end) {
    end = Math.min(extra.length, at + 4 + view.getUint16(at + 2, true));
    if (view.getUint16(at, true) !== 1) continue;
    for (let field = at + 4; field + 8 <= end; field += 8) fields.push(uint64(view, field));
  }
  return fields;
}

function record(file: SourceFile, bytes: Uint8Array, kind: typeof ENTRY): DataView {
  const view = viewOfBytes(bytes);
  return bytes.length >= kind.bytes && view.getUint32(0, true) === kind.signature ? view : damaged(file);
}

function damaged(file: SourceFile): never {
  return fail("FORMAT", `${file.label}: the archive's directory is damaged`);
}

function uint64(view: DataView, offset: number): number {
  return Number(view.getBigUint64(offset, true));
}

const CRC_TABLE = /* @__PURE__ */ Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

function crc32(bytes: Uint8Array, before: number): number {
  let crc = ~before;
  for (let i = 0; i < bytes.length; i++) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ bytes[i]) & 0xff];
  return ~crc >>> 0;
}
