// Few machines have AVX-VNNI, and QEMU has none. So this puts the definition of its instruction in the dot's place.
import binaryen from "assemblyscript/binaryen";
import { binariesModule, compileKernels } from "../../scripts/build/binaries.js";

const FEATURES = ["Atomics", "BulkMemory", "BulkMemoryOpt", "NontrappingFPToInt", "RelaxedSIMD", "SignExt", "SIMD128"];
const DOT = "(i32x4.relaxed_dot_i8x16_i7x16_add_s";

/** Each lane gains four products of a signed byte and an unsigned one, and nothing saturates. */
const VPDPBUSD = `
  (func $vpdpbusd (param $signed v128) (param $unsigned v128) (param $sums v128) (result v128)
    (i32x4.add (local.get $sums) (i32x4.add
      (i32x4.dot_i16x8_s
        (i16x8.shr_s (i16x8.shl (local.get $signed) (i32.const 8)) (i32.const 8))
        (i16x8.shr_u (i16x8.shl (local.get $unsigned) (i32.const 8)) (i32.const 8)))
      (i32x4.dot_i16x8_s
        (i16x8.shr_s (local.get $signed) (i32.const 8))
        (i16x8.shr_u (local.get $unsigned) (i32.const 8))))))`;

/** The source of a module that gives Lanewise the changed kernels, if it is imported first. */
export async function vnniPreload() {
  const binaries = await compileKernels();
  const text = binaryen.readBinary(binaries["relaxed-simd"]).emitText();
  const module = binaryen.parseText(text.replaceAll(DOT, "(call $vpdpbusd").replace(/\)\s*$/, () => `${VPDPBUSD})`));
  module.setFeatures(FEATURES.reduce((all, name) => all | binaryen.Features[name], 0));
  const changed = await binariesModule({ ...binaries, "relaxed-simd": Buffer.from(module.emitBinary()) });
  const built = import.meta.resolve("../../dist/wasm/generated/binaries.js");
  return `${changed}\nObject.assign((await import("${built}")).BINARIES, BINARIES);\n`;
}
