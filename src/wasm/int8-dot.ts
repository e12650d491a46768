// The relaxed 8-bit dot is defined only for codes up to 127. Past that, engines differ in sign and in saturation. A probe
// sees only the compiler tier that it runs in, so nothing here may rest on a case in which an engine's tiers differ.

import type { KernelExports } from "./exports.js";
import { DotKind } from "./generated/kernels.js";

/** The fastest dot that is exact on this engine. Adds to `notes` why the fast path is off. */
export function probeInt8Dot(kernels: KernelExports, notes: string[]): DotKind {
  const isExact = (weights: readonly number[], codes: readonly number[], saturating = false): boolean =>
    weights.every((weight) =>
      codes.every((code) => kernels.probeByteDot(weight, code, saturating) === 4 * weight * code),
    );
  if (isExact([127, -128], [128, 255])) return DotKind.Unsigned;
  // ARM wraps on weights of -128 in some tiers, so the kernels keep pairs of those from the dot, whatever it does here.
  if (isExact([127, -127], [-128, -1, 127])) return DotKind.Signed;
  notes.push("8-bit products run slower: the relaxed dot saturates here. On x86 it needs AVX-VNNI and Node 24.");
  return isExact([64, -64], [128, 255], true) ? DotKind.Narrow : DotKind.Wide;
}

/**
 * Without AVX, V8's baseline tier may overwrite an operand of the 16-bit dot before it reads it. That depends on the
 * registers that it chose, so no probe of the dot can show it. But on x86 a fused multiply-add implies AVX.
 */
export function mayLackAvx(kernels: KernelExports): boolean {
  const isX86 = kernels.probeByteDot(1, 255, false) > 0;
  // The square of 4097 is odd and past 2^24, so that rounding it loses the 1.
  return isX86 && kernels.probeMultiplyAdd(4097, 4097, 1 - 4097 ** 2) !== 1;
}

/** Whether the dot takes four bytes to a lane, whatever the weights are. */
export function isFullByteDot(kind: DotKind): boolean {
  return kind === DotKind.Unsigned || kind === DotKind.Signed;
}
