// Reading and writing elements of any dtype. Buffers hold the same bytes as the CPU's memory does, but WGSL sees only
// 32-bit words, so narrower elements are cut out of words and 64-bit ones are pairs of them.

import { type DType, ITEM_SIZE, isFloat } from "../../core/dtype.js";

/** What a shader computes in. As on the CPU, a bool is the float 0 or 1, and every integer has 64 bits until stored. */
export type Domain = "float" | "integer";

export const WGSL_TYPE = { float: "f32", integer: "vec2u" } as const;

export function domainOf(dtype: DType): Domain {
  return isFloat(dtype) || dtype === "bool" ? "float" : "integer";
}

/** The type of the array through which a shader sees a buffer. */
export type View = "u32" | "vec4u" | "atomic<u32>";

/** One operand's use of a buffer. */
export interface Access {
  readonly name: string;
  readonly dtype: DType;
  readonly domain: Domain;
  readonly reads?: boolean;
  readonly writes?: boolean;
  /** Set if it is used four elements at a time: as floats that are neighbours or not, or as raw words. */
  readonly quads?: "aligned" | "apart" | "entries";
}

/** `bits`, a u32 or a vec2u, as an element in `domain`. */
function decoded(dtype: DType, domain: Domain): string {
  if (isFloat(dtype)) {
    const float = dtype === "float32" ? "bitcast<f32>(bits)" : `from_${dtype}(bits)`;
    return domain === "float" ? float : `float_to_integer(${float})`;
  }
  if (ITEM_SIZE[dtype] === 8) return domain === "float" ? `${dtype}_to_float(bits)` : "bits";
  if (!dtype.startsWith("int")) return domain === "float" ? "f32(bits)" : "vec2u(bits, 0)";
  const signed = `extractBits(i32(bits), 0, ${8 * ITEM_SIZE[dtype]})`;
  return domain === "float" ? `f32(${signed})` : `widen(${signed})`;
}

/** The bits that store `element`, which is in `domain`. Those above a narrow element's own may be anything. */
function encoded(dtype: DType, domain: Domain): string {
  if (dtype === "bool")
    return domain === "float" ? "u32((bitcast<u32>(element) << 1) != 0)" : "u32(any(element != vec2u()))";
  if (isFloat(dtype)) {
    const float = domain === "float" ? "element" : "int64_to_float(element)";
    return dtype === "float32" ? `bitcast<u32>(${float})` : `to_${dtype}(${float})`;
  }
  const integer = domain === "float" ? `float_to_${dtype === "uint64" ? "unsigned" : "integer"}(element)` : "element";
  return ITEM_SIZE[dtype] === 8 ? integer : `${integer}.x`;
}

function wordOf(buffer: string, view: View, index: string): string {
  if (view === "vec4u") return `${buffer}[(${index}) >> 2][(${index}) & 3]`;
  return view === "u32" ? `${buffer}[${index}]` : `atomicLoad(&${buffer}[${index}])`;
}

function reader(buffer: string, view: View, { name, dtype, domain }: Access): string {
  const size = ITEM_SIZE[dtype];
  const word = (index: string): string => wordOf(buffer, view, index);
  const narrow = `extractBits(${word(`i >> ${size === 1 ? 2 : 1}`)}, (i * ${8 * size}) & 31, ${8 * size})`;
  const bits = size === 8 ? `vec2u(${word("2 * i")}, ${word("2 * i + 1")})` : size === 4 ? word("i") : narrow;
  return `fn ${name}(at: i32) -> ${WGSL_TYPE[domain]} {
    let i = u32(u.${name}Offset + at);
    let bits = ${bits};
    return ${decoded(dtype, domain)};
  }`;
}

function writer(buffer: string, view: View, { name, dtype, domain }: Access): string {
  const size = ITEM_SIZE[dtype];
  const store = (index: string, bits: string): string =>
    view === "u32" ? `${buffer}[${index}] = ${bits};` : `atomicStore(&${buffer}[${index}], ${bits});`;
  const narrow = `
    let word = &${buffer}[i >> ${size === 1 ? 2 : 1}];
    let shift = (i * ${8 * size}) & 31;
    atomicAnd(word, ~(${2 ** (8 * size) - 1}u << shift));
    atomicOr(word, (bits & ${2 ** (8 * size) - 1}u) << shift);`;
  return `fn set_${name}(at: i32, element: ${WGSL_TYPE[domain]}) {
    let i = u32(u.${name}Offset + at);
    let bits = ${encoded(dtype, domain)};
    ${size === 8 ? store("2 * i", "bits.x") + store("2 * i + 1", "bits.y") : size === 4 ? store("i", "bits") : narrow}
  }`;
}

const LANES = [0, 1, 2, 3];

function quadReader(buffer: string, view: View, { name, dtype, quads }: Access): string {
  const quad = `u32(u.${name}Offset + at) >> 2`;
  const word = (index: string): string => wordOf(buffer, view, index);
  let loaded = `vec4f(${LANES.map((lane) => `${name}(at + ${lane} * u.${name}Step)`)})`;
  if (quads === "aligned") {
    if (view === "vec4u" && dtype === "float32") loaded = `bitcast<vec4f>(${buffer}[quad])`;
    else if (dtype === "int8" || dtype === "uint8") loaded = `from_${dtype}x4(${word("quad")})`;
    else if (dtype.endsWith("float16")) loaded = `from_${dtype}x4(${word("2 * quad")}, ${word("2 * quad + 1")})`;
  }
  return `fn ${name}4(at: i32) -> vec4f { let quad = ${quad}; return ${loaded}; }`;
}

/** For float32 and 8-bit codes. */
function quadWriter(buffer: string, view: View, { name, dtype, quads }: Access): string {
  const quad = `${buffer}[(u.${name}Offset + at) >> 2]`;
  let store = LANES.map((lane) => `if (count > ${lane}) { set_${name}(at + ${lane}, elements[${lane}]); }`).join(" ");
  if (view === "vec4u") store = `${quad} = bitcast<vec4u>(elements);`;
  else if (quads === "aligned" && ITEM_SIZE[dtype] === 1) store = `atomicStore(&${quad}, to_bytes(elements));`;
  return `fn set_${name}4(at: i32, elements: vec4f, count: i32) { ${store} }`;
}

/** Declares one buffer, and the functions through which its operands reach it. */
export function accessors(binding: number, view: View, accesses: readonly Access[]): string {
  const buffer = `buffer${binding}`;
  const space = accesses.some(({ writes }) => writes) ? "storage, read_write" : "storage";
  let code = `@group(0) @binding(${binding}) var<${space}> ${buffer}: array<${view}>;`;
  for (const access of accesses) {
    if (access.quads === "entries") {
      code += `fn ${access.name}(at: i32) -> vec4u { return ${buffer}[(u.${access.name}Offset + at) >> 2]; }`;
      continue;
    }
    if (access.reads) code += reader(buffer, view, access);
    if (access.writes && view !== "vec4u") code += writer(buffer, view, access);
    if (access.quads) code += (access.writes ? quadWriter : quadReader)(buffer, view, access);
  }
  return code;
}

export const CONVERSIONS = /* wgsl */ `
fn widen(x: i32) -> vec2u { return vec2u(u32(x), u32(x >> 31)); }
fn uint64_to_float(x: vec2u) -> f32 { return f32(x.y) * 4294967296.0 + f32(x.x); }
fn int64_to_float(x: vec2u) -> f32 { return select(1.0, -1.0, is_negative(x)) * uint64_to_float(abs_i(x)); }
fn float_to_unsigned(x: f32) -> vec2u {
  if (is_nan(x) || x < 0) { return float_to_integer(x); }
  if (x >= 0x1p64) { return ~vec2u(); }
  return vec2u(u32(x - floor(x * 0x1p-32) * 0x1p32), u32(x * 0x1p-32));
}
fn float_to_integer(x: f32) -> vec2u {
  if (is_nan(x)) { return vec2u(); }
  let size = abs(x);
  if (size >= 0x1p63) { return select(~vec2u(0, 0x80000000), vec2u(0, 0x80000000), x < 0); }
  let whole = vec2u(u32(size - floor(size * 0x1p-32) * 0x1p32), u32(size * 0x1p-32));
  return select(whole, neg_i(whole), x < 0);
}
fn from_uint8x4(word: u32) -> vec4f { return vec4f((vec4u(word) >> vec4u(0, 8, 16, 24)) & vec4u(255)); }
fn from_int8x4(word: u32) -> vec4f { return vec4f((vec4i(i32(word)) << vec4u(24, 16, 8, 0)) >> vec4u(24)); }
fn to_bytes(x: vec4f) -> u32 { return dot(vec4u(vec4i(x)) & vec4u(255), vec4u(1, 0x100, 0x10000, 0x1000000)); }
fn from_bfloat16(bits: u32) -> f32 { return bitcast<f32>(bits << 16); }
fn from_bfloat16x4(low: u32, high: u32) -> vec4f {
  return bitcast<vec4f>(vec4u(low << 16, low & 0xffff0000, high << 16, high & 0xffff0000));
}
fn to_bfloat16(x: f32) -> u32 {
  let bits = bitcast<u32>(x);
  return select((bits + 0x7fff + ((bits >> 16) & 1)) >> 16, 0x7fc0, is_nan(x));
}
// Drivers may flush subnormal halves as they unpack them, and small weights and scales are subnormal.
fn from_halves(bits: vec4u) -> vec4f {
  let size = bits & vec4u(0x7fff);
  let normal = (size << vec4u(13)) + select(vec4u(112 << 23), vec4u(224 << 23), size >= vec4u(0x7c00));
  let magnitude = select(normal, bitcast<vec4u>(vec4f(size) * 0x1p-24), size < vec4u(0x400));
  return bitcast<vec4f>(magnitude | ((bits & vec4u(0x8000)) << vec4u(16)));
}
fn from_float16(bits: u32) -> f32 { return from_halves(vec4u(bits)).x; }
fn from_float16x4(low: u32, high: u32) -> vec4f { return from_halves(vec4u(low, low >> 16, high, high >> 16)); }
// WGSL leaves open how pack2x16float rounds and overflows.
fn to_float16(x: f32) -> u32 {
  if (is_nan(x)) { return 0x7e00; }
  let size = bitcast<u32>(x) & 0x7fffffff;
  var half = (size - (112 << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
  if (abs(x) < 0x1p-14) { half = u32(round(abs(x) * 0x1p24)); }
  return ((bitcast<u32>(x) >> 16) & 0x8000) | min(half, 0x7c00);
}
fn from_float64(bits: vec2u) -> f32 {
  let exponent = i32((bits.y >> 20) & 0x7ff) - 896;
  let kept = (u32(exponent) << 23) | ((bits.y & 0xfffff) << 3) | (bits.x >> 29);
  var size = kept + (((bits.x & 0x1fffffff) + 0xfffffff + (kept & 1)) >> 29);
  if (exponent <= 0) { size = 0; }
  if (exponent >= 255) { size = 0x7f800000; }
  if (exponent == 1151 && ((bits.y << 12) | bits.x) != 0) { size = 0x7fc00000; }
  return bitcast<f32>((bits.y & 0x80000000) | size);
}
fn to_float64(x: f32) -> vec2u {
  let bits = bitcast<u32>(x);
  let size = bits & 0x7fffffff;
  if (size < 0x800000) { return vec2u(0, bits - size); }
  return vec2u(size << 29, (bits - size) | ((size >> 3) + select(896u << 20, 1792u << 20, size >= 0x7f800000)));
}
`;
