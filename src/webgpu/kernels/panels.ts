// Reads the panels of a quantized matrix, as src/ops/stored/layout.ts lays them out. A panel's 4 rows are the 4 columns
// of a product's tile, and a quad is 4 steps of its depth, so one entry of codes is exactly one block.

import type { Value } from "../../core/value.js";
import { type BlockLayout, LEVELS, planesOf, sectionsOf } from "../../ops/stored/layout.js";
import type { Shader } from "../shader.js";
import { four } from "./kernel.js";

/** WGSL for the quad of codes at depth `k`, in a word for each row. */
function codesOf(bits: number): string {
  let lowerBits = 0;
  const planes = planesOf(bits).map((width) => {
    const entry = `entries(panel + u.codes + ${4 * bits} * (k >> 5) + 4 * (${lowerBits} + quad % ${width}))`;
    const fields = `(${entry} >> vec4u(u32(${width} * (quad / ${width})))) & vec4u(${(2 ** width - 1) * 0x01010101})`;
    lowerBits += width;
    return `((${fields}) << vec4u(${lowerBits - width}))`;
  });
  return planes.join(" | ");
}

/** Defines `right`, as `defineRight` does for a plain matrix. */
export function definePanels(shader: Shader, panels: Value, layout: BlockLayout, depth: number): void {
  const { bits, blockSize, scaleType, zero, hasMinimums, factors } = layout;
  const { scales, minimums, zeros, factors: factorsAt, minimumFactors, codes } = sectionsOf(layout, depth);
  const sections = Object.entries({ scales, minimums, zeros, factors: factorsAt, minimumFactors, codes });
  const floats = (section: string): string =>
    scaleType === "float16"
      ? `from_float16x4(word(panel + u.${section} + 2 * block), word(panel + u.${section} + 2 * block + 1))`
      : `bitcast<vec4f>(entries(panel + u.${section} + 4 * block))`;
  const part = (section: string): string => `word(panel + u.${section} + k / ${factors?.size})`;
  let [scale, minimum] = [floats("scales"), hasMinimums ? floats("minimums") : "vec4f()"];
  if (factors?.as === "nibbles") {
    scale += ` * from_uint8x4(${part("factors")} & 0x0f0f0f0f)`;
    minimum += ` * from_uint8x4((${part("factors")} >> 4) & 0x0f0f0f0f)`;
  } else if (factors) {
    scale += ` * from_int8x4(${part("factors")})`;
    if (hasMinimums) minimum += ` * from_uint8x4(${part("minimumFactors")})`;
  }
  const centred =
    zero === "levels"
      ? `vec4f(${four((i) => `levels[code[${i}]]`)})`
      : `vec4f(code) - ${zero === "stored" ? "from_uint8x4(word(panel + u.zeros + block))" : zero}`;

  shader
    .readEntries("entries", panels)
    .integers({ panelStep: panels.strides[0], ...Object.fromEntries(sections.map(([name, at]) => [name, at / 4])) })
    .define(`
      const levels = array<f32, ${LEVELS.length}>(${LEVELS});
      fn word(at: i32) -> u32 { return entries(at & ~3)[at & 3]; }
      fn centred(codes: vec4u, panel: i32, block: i32) -> vec4f { let code = codes & vec4u(255); return ${centred}; }
      fn right(at: i32, k: i32, column: i32) -> mat4x4f {
        let panel = (column >> 2) * u.panelStep;
        let block = k / ${blockSize};
        let quad = (k >> 2) & 7;
        let codes = ${codesOf(bits)};
        let scale = ${scale};
        let minimum = ${minimum};
        return mat4x4f(${four((i) => `scale * centred(codes >> vec4u(${8 * i}), panel, block) - minimum`)});
      }`);
}
