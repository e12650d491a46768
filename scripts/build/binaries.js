// Compiles assembly/ once for each SIMD level, and inlines the results in a TypeScript module.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import * as zstd from "@bokuweb/zstd-wasm";
import { readAssemblySources, tagged, unrollLoops } from "./assembly-sources.js";

const CACHE = ".cache/wasm";
const MOST_COMPRESSION = 22;

/** Function names for `node --cpu-prof` and `--print-wasm-code`. They cost download size, so they are opt-in. */
const keepNames = process.env.LANEWISE_WASM_NAMES === "1";

/** Linters cannot parse a decorator on a function, so the source says `@inline` in the doc comment instead. */
function readWithDecorators(name, directory) {
  const path = resolve(directory, name);
  if (!existsSync(path)) return null;
  return unrollLoops(readFileSync(path, "utf8")).replace(new RegExp(tagged("inline"), "g"), "$&@inline ");
}

/** The `runPasses` of asconfig.json only renumber locals and functions, so that the binary compresses better. */
async function compile(target) {
  const { main } = await import("assemblyscript/asc");
  let binary;
  const { error } = await main(["--target", target, "--outFile", "kernels.wasm", ...(keepNames ? ["--debug"] : [])], {
    stderr: process.stderr,
    readFile: readWithDecorators,
    writeFile: (_name, contents) => {
      binary = contents;
    },
  });
  if (error) throw new Error(`AssemblyScript failed for ${target}: ${error.message}`);
  return binary;
}

/** The binaries by name. Compiling is the slow part of a build, so they are cached by the hash of their inputs. */
export async function compileKernels() {
  const tools = ["asconfig.json", "node_modules/assemblyscript/package.json", "scripts/build/assembly-sources.js"];
  const settings = tools.map((path) => readFileSync(path, "utf8"));
  const inputs = JSON.stringify([readAssemblySources(), settings, keepNames]);
  const hash = createHash("sha256").update(inputs).digest("hex").slice(0, 16);
  mkdirSync(CACHE, { recursive: true });

  const binaries = {};
  for (const target of ["simd", "relaxed-simd"]) {
    const path = `${CACHE}/${hash}-${target}.wasm`;
    if (!existsSync(path)) {
      writeFileSync(`${path}.${process.pid}`, await compile(target));
      renameSync(`${path}.${process.pid}`, path);
    }
    binaries[target] = readFileSync(path);
  }
  return binaries;
}

/** Where the limits of the memory import begin: their first byte says whether the memory is shared. */
function sharedFlagOffset(binary) {
  const memoryImport = Buffer.from("\x03env\x06memory\x02", "latin1");
  const found = binary.indexOf(memoryImport);
  if (found < 0) throw new Error("the kernels import no env.memory");
  return found + memoryImport.length;
}

/** Tells one version's binary from another's, whose kernels take other arguments. */
function fingerprint(binary) {
  return createHash("sha256").update(binary).digest("hex").slice(0, 16);
}

/** The binary as a .wasm file for users to compile: on unshared memory, and with a section named by its fingerprint. */
export function standaloneBinary(binary) {
  const name = Buffer.from(fingerprint(binary));
  const standalone = Buffer.concat([binary, Buffer.of(0, name.length + 1, name.length), name]);
  standalone[sharedFlagOffset(binary)] = 0x01;
  return standalone;
}

/** What `#precompiled` resolves to in workerd. */
export const WORKERD_MODULE = `import simd from "./simd.wasm";
import relaxed from "./relaxed-simd.wasm";
export const PRECOMPILED = { simd, "relaxed-simd": relaxed };
`;

/**
 * The builds are nearly alike, so they are compressed as one, by Zstandard, whose matches reach from one into the other.
 * That comes before base64, since gzip does badly on the base64 of raw wasm.
 */
export async function binariesModule(binaries) {
  await zstd.init();
  const joined = Buffer.concat(Object.values(binaries));
  const entries = Object.entries(binaries).map(([name, binary]) => {
    const place = { start: joined.indexOf(binary), length: binary.length };
    return [name, { ...place, fingerprint: fingerprint(binary), sharedFlagAt: sharedFlagOffset(binary) }];
  });
  const compressed = Buffer.from(zstd.compress(joined, MOST_COMPRESSION)).toString("base64");
  return `export const BINARIES = ${JSON.stringify({ ...Object.fromEntries(entries), compressed }, null, 2)};\n`;
}
