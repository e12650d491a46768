// NumPy's zip archive of npy files.

import { zipSync } from "fflate";
import { checkOptions } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import type { Tensor } from "../tensor.js";
import type { CompressOptions } from "./idx.js";
import { checkInflation, type InflateOptions } from "./inflate.js";
import { findNpyArray, npyPieces } from "./npy.js";
import { saveFile } from "./save.js";
import { expectFormat } from "./sniff.js";
import type { Source, SourceFile } from "./source.js";
import { byteCount, concatenate, LOAD_OPTIONS } from "./stored.js";
import { checkTensors, loadArrays, type NamedArrays } from "./tensors.js";
import { listZip, openMember, type ZipMember } from "./zip.js";

/** fflate does not write Zip64. */
const MAX_WRITTEN = { arrays: 0xffff, bytes: 2 ** 31 - 1 };

/** Reads a NumPy `.npz` archive, stored or deflated. */
export async function loadNpz(source: Source, options?: InflateOptions): Promise<Record<string, Tensor>> {
  const checked = checkOptions("loadNpz", options, [...LOAD_OPTIONS, "maxInflatedBytes"]);
  return loadArrays("loadNpz", source, checked, (file) => listNpzArrays(file, checked));
}

/** The bytes of a NumPy `.npz` archive. */
export function encodeNpz(
  tensors: Readonly<Record<string, Tensor>>,
  options?: CompressOptions,
): Uint8Array<ArrayBuffer> {
  return npzBytes("encodeNpz", tensors, options);
}

/** Writes a NumPy `.npz` archive, atomically. */
export async function saveNpz(
  path: string | URL,
  tensors: Readonly<Record<string, Tensor>>,
  options?: CompressOptions,
): Promise<void> {
  saveFile("saveNpz", path, [npzBytes("saveNpz", tensors, options)]);
}

export async function* listNpzArrays(file: SourceFile, options: InflateOptions = {}): NamedArrays {
  await expectFormat(file, "an npz archive", "zip");
  // Folders, and the copies of file attributes that macOS adds when it zips.
  const members = (await listZip(file)).filter(({ name }) => !name.endsWith("/") && !name.startsWith("__MACOSX/"));
  if (members.some(({ name }) => name.endsWith("/data.pkl"))) {
    fail("UNSUPPORTED", `${file.label}: is a pickled PyTorch file; save it with safetensors.torch.save_file instead`);
  }
  if (members.some(({ name }) => name === "[Content_Types].xml")) {
    fail("UNSUPPORTED", `${file.label}: is an Office document; save a spreadsheet as CSV`);
  }
  const total = (size: (member: ZipMember) => number): number =>
    members.reduce((sum, member) => sum + (member.isDeflated ? size(member) : 0), 0);
  checkInflation(
    file.label,
    total((member) => member.compressedSize),
    total((member) => member.size),
    options,
  );

  const names = new Set<string>();
  for (const member of members) {
    const name = member.name.replace(/\.npy$/, "");
    if (names.has(name)) fail("FORMAT", `${file.label}: holds ${describe(name)} twice`);
    names.add(name);
    yield [name, await findNpyArray(openMember(file, member))];
  }
}

function npzBytes(who: string, tensors: unknown, options: CompressOptions | undefined): Uint8Array<ArrayBuffer> {
  const { compress = false } = checkOptions(who, options, ["compress"]);
  const named = checkTensors(who, tensors);
  const bytes = named.reduce((sum, [, tensor]) => sum + byteCount(tensor), 0);
  if (named.length > MAX_WRITTEN.arrays || bytes > MAX_WRITTEN.bytes) {
    fail("LIMIT", `${who}: ${named.length} arrays of ${bytes} bytes are past 65535 arrays or 2 GiB; use safetensors`);
  }
  const members = named.map(([name, tensor]) => [`${name}.npy`, concatenate(npyPieces(who, tensor))]);
  // Zip's earliest date, so that equal arrays give equal files.
  const mtime = new Date(1980, 0, 1);
  return zipSync(Object.fromEntries(members), { level: compress ? 6 : 0, mtime }) as Uint8Array<ArrayBuffer>;
}
