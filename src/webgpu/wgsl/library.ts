// The WGSL functions that any shader may call. Each shader gets only those that it names, since compiling is slow.

import type { DType } from "../../core/dtype.js";
import { CONVERSIONS, domainOf } from "./elements.js";
import { FLOATS } from "./floats.js";
import { INTEGERS } from "./integers.js";

export const FAULT_BINDING = 99;

const FAULTS = /* wgsl */ `
// The first thread to find a fault fills its dispatch's record.
fn fault(value: vec2u, limit: i32) {
  let at = 4 * u.faultRecord;
  if (atomicExchange(&faults[at], 1) != 0) { return; }
  atomicStore(&faults[at + 1], u32(limit));
  atomicStore(&faults[at + 2], value.x);
  atomicStore(&faults[at + 3], value.y);
}
@group(0) @binding(${FAULT_BINDING}) var<storage, read_write> faults: array<atomic<u32>>;
fn checked_index(index: vec2u, limit: i32, wraps: bool) -> i32 {
  let place = select(index, add_i(index, widen(limit)), wraps && is_negative(index));
  if (is_below(place, widen(limit))) { return i32(place.x); }
  fault(index, limit);
  return 0;
}
`;

/** Each function by its name, with whatever follows it up to the next. */
const FUNCTIONS = /* @__PURE__ */ new Map(
  /* @__PURE__ */ [CONVERSIONS, FLOATS, INTEGERS, FAULTS]
    .flatMap((text) => text.replace(/^\/\/.*/gm, "").split(/^(?=fn )/m))
    .map((text) => [/\w+(?=\()/.exec(text)?.[0], text]),
);

/** `source`, with the functions that it calls. */
export function link(source: string): string {
  const parts = new Set([source]);
  for (const part of parts) for (const [name] of part.matchAll(/\w+(?=\()/g)) parts.add(FUNCTIONS.get(name) ?? source);
  return [...parts].join("\n");
}

/** The function that is an elementwise primitive on elements of `dtype`, if there is one. */
export function primitive(name: string, dtype: DType): string | undefined {
  const suffixes = domainOf(dtype) === "float" ? ["f"] : dtype === "uint64" ? ["u", "i"] : ["i"];
  return suffixes.map((suffix) => `${name}_${suffix}`).find((each) => FUNCTIONS.has(each));
}
