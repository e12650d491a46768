// The vocabulary of the op case table. Each file in cases/ exports `cases`, a list of `op(...)`.
// After changing one, run `node scripts/op-cases.js FAMILY` to have PyTorch write expected/FAMILY.json again.

import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";

/** A tensor argument. Float ones require gradients unless they are `fixed`. */
export class Input {
  constructor(dtype, shape, elements, differentiable = dtype.includes("float")) {
    Object.assign(this, { dtype, shape, elements, differentiable });
  }
}

/**
 * One call. `name` is a function of the package, a Tensor method, or `nn.NAME`. PyTorch is called by the same name
 * and option keys in snake_case. Its method and in-place forms, where they exist, are checked against the same result.
 *
 * - `torch`: a Python expression for the reference, such as "torch.linalg.inv" or "lambda x: x[1:]". `F` is in scope.
 * - `run`: the JavaScript to run in place of the named function.
 * - `differences: false` leaves out finite differences, for a case that sits on a kink.
 * - `compiles: false` is for an op that reads elements on the host, which a compiled function cannot do.
 */
export function op(name, args, { torch, run, differences = true, compiles = true } = {}) {
  return { name, args, torch, run, differences, compiles };
}

/** Numbers in [0, 1) that depend only on `key`. */
export function seededRandom(key) {
  let state = createHash("sha256").update(String(key)).digest().readUInt32LE();
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Each is given the place of its argument, so that two inputs of one shape differ. */
function generated(dtype, shape, fill) {
  const count = shape.reduce((a, b) => a * b, 1);
  return new Input(dtype, shape, (place) => fill(count, seededRandom(`${place} ${shape}`)));
}

/** Distinct, well separated numbers between `low` and `high` in a random order, so that no case ties by chance. */
export function floats(shape, { low = -2, high = 2, dtype = "float32" } = {}) {
  return generated(dtype, shape, (count, random) =>
    Array.from({ length: count }, (_, i) => [random(), low + ((high - low) * (i + 0.2 + 0.6 * random())) / count])
      .sort(([a], [b]) => a - b)
      .map(([, element]) => Math.fround(element)),
  );
}

/** In [low, high). */
export function integers(shape, low, high, dtype = "int64") {
  return generated(dtype, shape, (count, random) =>
    Array.from({ length: count }, () => low + Math.floor(random() * (high - low))),
  );
}

export function booleans(shape) {
  return integers(shape, 0, 2, "bool");
}

/** These very elements, given as nested arrays. */
export function given(nested, dtype = "float32") {
  const shape = [];
  for (let level = nested; Array.isArray(level); level = level[0]) shape.push(level.length);
  return new Input(dtype, shape, () => [nested].flat(Infinity));
}

/** The same input with no gradient, such as a target or a running mean. */
export function fixed({ dtype, shape, elements }) {
  return new Input(dtype, shape, elements, false);
}

/** `args`, with `replace(input, place)` for each Input, however deep in arrays and options it is. */
export function mapInputs(args, replace) {
  let place = 0;
  const visit = (item) => {
    if (item instanceof Input) return replace(item, place++);
    if (Array.isArray(item)) return item.map(visit);
    if (item?.constructor !== Object) return item;
    return Object.fromEntries(Object.entries(item).map(([key, value]) => [key, visit(value)]));
  };
  return visit(args);
}

/** The case as test/reference/op_cases.py reads it. JSON has no NaN, infinity or bigint, so those are tagged. */
export function requestOf({ name, args, torch }) {
  const described = mapInputs(args, (input, place) => ({ $tensor: { ...input, elements: input.elements(place) } }));
  return JSON.stringify({ name, torch, args: described }, (_, item) => {
    if (typeof item === "bigint") return { $int: String(item) };
    return typeof item === "number" && !Number.isFinite(item) ? { $float: String(item) } : item;
  });
}

/** Expected results are filed under a hash of the request, so a case that has changed finds none. */
export function keyOf(opCase) {
  return `${opCase.name} ${createHash("sha256").update(requestOf(opCase)).digest("hex").slice(0, 8)}`;
}

export function expectedFile(family) {
  return new URL(`expected/${family}.json`, import.meta.url);
}

/** A map from the name of each file in cases/ to its cases. */
export async function loadFamilies() {
  const files = readdirSync(new URL("cases", import.meta.url)).sort();
  const load = async (file) => [file.replace(/\.js$/, ""), (await import(`./cases/${file}`)).cases];
  return new Map(await Promise.all(files.map(load)));
}
