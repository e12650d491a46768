// What matrix products and convolutions share. A thread computes 4 rows by 4 columns in registers, from 4 by 4 blocks
// of each factor, so that each element that it loads is used four times. It needs no workgroup memory and no barrier.

import { hasStrides } from "../../core/layout.js";
import type { Value } from "../../core/value.js";
import type { EpilogueAttrs, ProductInputs } from "../../ops/epilogue.js";
import type { CodeProductAttrs, CodeProductInputs } from "../../ops/quantized/product.js";
import { lanesFor, type Shader, type ShaderLaunch } from "../shader.js";
import type { GpuSteps } from "../steps.js";
import { four } from "./kernel.js";

/** How the products are summed, and what becomes of the sums. */
export interface Arithmetic {
  /** Integers keep the sums of codes exact. */
  readonly sums: "vec4f" | "vec4i";
  /**
   * Defines `finish(sums, at, channel, count)`, which stores the first `count` of four neighbours in `y`. For codes it
   * also defines `aZero(0)` and `bZeros(channel)`. `moves` are what `at` and `channel` are sums of multiples of.
   */
  define(steps: GpuSteps, shader: Shader, y: Value, moves: readonly number[]): void;
}

/** Defines `NAME(channel)`: four elements of a vector, or four times the one that serves all channels. */
function perChannel(shader: Shader, name: string, vector: Value | undefined, moves: readonly number[], otherwise = 0) {
  if (vector) shader.readQuads(`${name}Of`, vector, vector.numel > 1 ? vector.strides[0] : 0, moves);
  const quad = vector ? `${name}Of4(channel * u.${name}OfStep)` : `vec4f(${otherwise})`;
  shader.define(`fn ${name}(channel: i32) -> vec4f { return ${quad}; }`);
}

export function floatArithmetic([, , scale, bias, residual]: ProductInputs, { activation }: EpilogueAttrs): Arithmetic {
  return {
    sums: "vec4f",
    define(steps, shader, y, moves) {
      perChannel(shader, "scales", scale, moves, 1);
      perChannel(shader, "biases", bias, moves);
      if (residual) {
        const isLike = residual.numel === y.numel && residual.rank === y.rank && hasStrides(residual, y.strides);
        shader.readQuads("residual", isLike ? residual : steps.copied(residual, y), 1, moves);
      }
      if (activation?.kind === "clamp") shader.floats({ low: activation.low, high: activation.high });
      const bounds = activation?.kind === "clamp" ? ", u.low, u.high" : "";
      shader.writeQuads("y", y, moves).define(`
        fn finish(sums: vec4f, at: i32, channel: i32, count: i32) {
          let v = sums * scales(channel) + biases(channel)${residual ? " + residual4(at)" : ""};
          set_y4(at, ${activation ? `vec4f(${four((i) => `${activation.kind}_f(v[${i}]${bounds})`)})` : "v"}, count);
        }`);
    },
  };
}

export function codeArithmetic(inputs: CodeProductInputs, { range }: CodeProductAttrs): Arithmetic {
  const [, , aZero, bZero, bias, scale, shift, outputZero] = inputs;
  return {
    sums: "vec4i",
    define(_, shader, y, moves) {
      perChannel(shader, "bZeros", bZero, moves);
      perChannel(shader, "scales", scale, moves, 1);
      perChannel(shader, "shifts", shift, moves);
      shader.read({ aZero: aZero ?? 0, yZero: outputZero ?? 0 }, "float").read({ bias });
      shader.integers({ biasStep: bias?.strides[0] ?? 0 }).floats({ least: range?.least ?? 0, most: range?.most ?? 0 });
      if (scale) shader.writeQuads("y", y, moves);
      else shader.write({ y });
      const scaled = "vec4f(biased) * scales(channel) + shifts(channel)";
      const encoded = `clamp(round(${scaled}) + yZero(0), vec4f(u.least), vec4f(u.most))`;
      const unscaled = "for (var i = 0; i < min(count, 4); i++) { set_y(at + i, widen(biased[i])); }";
      shader.define(`
        fn finish(sums: vec4i, at: i32, channel: i32, count: i32) {
          let biased = sums${bias ? ` + vec4i(vec4u(${four((i) => `bias((channel + ${i}) * u.biasStep).x`)}))` : ""};
          ${scale ? `set_y4(at, ${range ? encoded : scaled}, count);` : unscaled}
        }`);
    },
  };
}

/** Defines `right(at, k, column)`: its vector `i` has the four columns from `column` on, at depth `k + i`. */
export function defineRight(shader: Shader, b: Value, depthStep: number, columnStep: number, moves: number[]): void {
  const isAlongDepth = depthStep === 1 && columnStep !== 1;
  const [along, across] = isAlongDepth ? [depthStep, columnStep] : [columnStep, depthStep];
  const block = `mat4x4f(${four((i) => `b4(corner + ${i} * u.bAcross)`)})`;
  shader
    .readQuads("b", b, along, [...moves, across])
    .integers({ depthStep, columnStep, bAcross: across })
    .define(`
    fn right(at: i32, k: i32, column: i32) -> mat4x4f {
      let corner = at + k * u.depthStep + column * u.columnStep;
      return ${isAlongDepth ? `transpose(${block})` : block};
    }`);
}

/**
 * The sizes of a product that is repeated for each item: a matrix of a batch, or a group of a convolution.
 *
 * The shader defines `right`, and `item_of(index)` with the fields `a`, `b`, `y` and `channel`: where the item starts.
 * It defines `left(at, k)` too, whose vector `i` has the depths from `k` on of the row that starts at `at[i]`.
 */
export interface ProductSizes {
  readonly items: number;
  readonly rows: number;
  readonly columns: number;
  readonly depth: number;
  /** From one row of the result to the next. */
  readonly rowStep: number;
}

/** WGSL that adds a block's products. What lies past the depth or in the padding may be any bits, and counts as 0. */
function accumulation({ sums }: Arithmetic, depth: number, rowCount: number, isPadded: boolean): string {
  const isRagged = depth % 4 !== 0;
  const isCodes = sums === "vec4i";
  const kept = (quad: string, ...conditions: (string | false)[]): string =>
    conditions.reduce<string>(
      (inner, condition) => (condition ? `select(vec4f(), ${inner}, ${condition})` : inner),
      quad,
    );
  const rightQuad = (i: number): string =>
    kept(`rights[${i}]${isCodes ? " - zeros" : ""}`, isRagged && `isWithin[${i}]`);
  const leftQuad = (i: number): string =>
    kept(`lefts[${i}]${isCodes ? " - aZero(0)" : ""}`, isRagged && "isWithin", isPadded && `rowsAt[${i}] >= 0`);
  // Four products of codes are far below 2^24, so floats give their sum exactly.
  const rows = Array.from({ length: rowCount }, (_, i) => `sums${i} += ${sums}(block * (${leftQuad(i)}));`);
  return `
    let isWithin = k + vec4i(0, 1, 2, 3) < vec4i(u.depth);
    let block = mat4x4f(${four(rightQuad)});
    ${rows.join(" ")}`;
}

function zerosOf({ sums }: Arithmetic): string {
  return sums === "vec4i" ? "let zeros = bZeros(item.channel + column);" : "";
}

/** Rows of tiles go in bands of this many, so that a workgroup is a square of tiles that share their loads. */
const BAND = 8;

/**
 * A convolution passes `taps`, and defines `window_of(row)` and `source(window, tap)`: where a row of the left factor
 * starts for that tap, or -1 in the padding. A matrix defines `u.aRowStep`.
 */
export function tiles(shader: Shader, sizes: ProductSizes, arithmetic: Arithmetic, taps?: number): ShaderLaunch {
  const { items, rows, columns, depth, rowStep } = sizes;
  const band = Math.min(Math.ceil(rows / 4), BAND);
  const [bands, columnTiles] = [Math.ceil(rows / (4 * band)), Math.ceil(columns / 4)];
  const clampedRow = (i: number): string => `min(row + ${i}, u.rows - 1)`;
  const overDepth = (rightAt: string): string => `
    for (var k = 0; k < u.depth; k += 4) {
      let lefts = left(item.a + rowsAt, k);
      let rights = right(${rightAt}, k, column);
      ${accumulation(arithmetic, depth, 4, taps !== undefined)}
    }`;
  const overTaps = `
    let windows = array(${four((i) => `window_of(${clampedRow(i)})`)});
    for (var tap = 0; tap < u.taps; tap++) {
      let rowsAt = vec4i(${four((i) => `source(windows[${i}], tap)`)});
      if (any(rowsAt >= vec4i())) { ${overDepth("item.b + tap * u.tapStep")} }
    }`;
  const finished = (i: number): string =>
    `if (row + ${i} < u.rows) { finish(sums${i}, at + ${i} * u.rowStep, item.channel + column, u.columns - column); }`;
  return shader.integers({ rows, columns, depth, rowStep, band, bands, columnTiles, taps: taps ?? 1 }).forEach(
    items * bands * columnTiles * band,
    `
    let strip = id / u.band / u.columnTiles;
    let item = item_of(strip / u.bands);
    let row = 4 * (strip % u.bands * u.band + id % u.band);
    let column = 4 * (id / u.band % u.columnTiles);
    if (row >= u.rows) { return; }
    ${zerosOf(arithmetic)}
    ${[0, 1, 2, 3].map((i) => `var sums${i} = ${arithmetic.sums}();`).join(" ")}
    ${taps === undefined ? `let rowsAt = vec4i(${four(clampedRow)}) * u.aRowStep; ${overDepth("item.b")}` : overTaps}
    let at = item.y + row * u.rowStep + column;
    ${[0, 1, 2, 3].map(finished).join(" ")}`,
  );
}

/** One row would leave most of a GPU idle, so a team shares the depth of each four columns. */
export function oneRow(shader: Shader, { items, columns, depth }: ProductSizes, arithmetic: Arithmetic): ShaderLaunch {
  const columnTiles = Math.ceil(columns / 4);
  shader.integers({ columns, depth, columnTiles }).acrossTeam("summed", arithmetic.sums, "a + b");
  return shader.forEachTeam(
    items * columnTiles,
    lanesFor(depth / 4),
    `
    let item = item_of(team / u.columnTiles);
    let column = 4 * (team % u.columnTiles);
    ${zerosOf(arithmetic)}
    var sums0 = ${arithmetic.sums}();
    for (var k = 4 * lane; k < u.depth; k += 4 * u.lanes) {
      let lefts = left(vec4i(item.a), k);
      let rights = right(item.b, k, column);
      ${accumulation(arithmetic, depth, 1, false)}
    }
    sums0 = summed(sums0);
    if (isReal && lane == 0) { finish(sums0, item.y + column, item.channel + column, u.columns - column); }`,
  );
}

/** Defines `left` for rows whose elements lie `depthStep` apart. */
export function defineLeft(shader: Shader, a: Value, depthStep: number, moves: readonly number[]): void {
  shader.readQuads("a", a, depthStep, moves).define(`
    fn left(at: vec4i, k: i32) -> mat4x4f { return mat4x4f(${four((i) => `a4(at[${i}] + k * u.aStep)`)}); }`);
}
