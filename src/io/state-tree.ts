// A state dict as JSON beside a table of tensors. docs/files.md gives the form, which is fixed once released.

import { isPlainObject } from "../core/arguments.js";
import { describe, fail } from "../core/errors.js";
import { Tensor } from "../tensor.js";

const MAX_DEPTH = 64;

/** What JSON has no spelling for, by the spelling that a checkpoint gives it. */
const LITERALS: Readonly<Record<string, unknown>> = {
  Infinity: Infinity,
  "-Infinity": -Infinity,
  NaN: Number.NaN,
  "-0": -0,
  undefined: undefined,
};

/** `state` as plain JSON. Its tensors go to `tensors`, each under the path that leads to it. */
export function encodeState(
  who: string,
  state: unknown,
  path: string,
  tensors?: Map<string, Tensor>,
  depth = 0,
): unknown {
  if (depth > MAX_DEPTH)
    fail("LIMIT", `${who}: ${describe(path)} contains itself, or is over ${MAX_DEPTH} levels deep`);
  if (state instanceof Tensor && tensors !== undefined) {
    const name = tensors.has(path) ? `${path}#${tensors.size}` : path;
    tensors.set(name, state);
    return { $tensor: name };
  }
  const literal = Object.keys(LITERALS).find((spelling) => Object.is(LITERALS[spelling], state));
  if (literal !== undefined) return { $literal: literal };
  if (typeof state === "bigint") return { $bigint: String(state) };
  if (state === null || ["string", "number", "boolean"].includes(typeof state)) return state;

  const encode = (item: unknown, key: string | number): unknown =>
    encodeState(who, item, `${path}.${key}`, tensors, depth + 1);
  if (Array.isArray(state)) return Array.from(state, encode);
  if (!isPlainObject(state)) fail("ARGUMENT", `${who}: ${describe(path)} is ${describe(state)}, which cannot be saved`);
  return Object.fromEntries(
    Object.entries(state).map(([key, item]) => [key.replace(/^\$/, "$$$$"), encode(item, key)]),
  );
}

export function decodeState(
  label: string,
  json: unknown,
  tensors: Readonly<Record<string, Tensor>>,
  depth = 0,
): unknown {
  if (depth > MAX_DEPTH) fail("LIMIT", `${label}: its state is over ${MAX_DEPTH} levels deep`);
  const decode = (item: unknown): unknown => decodeState(label, item, tensors, depth + 1);
  if (Array.isArray(json)) return json.map(decode);
  if (!isPlainObject(json)) return json;

  const { $tensor, $literal, $bigint } = json;
  if (typeof $tensor === "string") {
    return Object.hasOwn(tensors, $tensor) ? tensors[$tensor] : fail("FORMAT", `${label}: lacks ${describe($tensor)}`);
  }
  if (typeof $literal === "string" && Object.hasOwn(LITERALS, $literal)) return LITERALS[$literal];
  if (typeof $bigint === "string" && /^-?\d+$/.test($bigint)) return BigInt($bigint);
  const unescaped = (key: string): string =>
    /^\$(?!\$)/.test(key) ? fail("FORMAT", `${label}: its state has a bad ${describe(key)}`) : key.replace(/^\$/, "");
  return Object.fromEntries(Object.entries(json).map(([key, item]) => [unescaped(key), decode(item)]));
}
