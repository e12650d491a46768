import { booleans, fixed, floats, op } from "../case.js";

const MODELS = [fixed(floats([2, 3], { dtype: "float64" })), booleans([]), fixed(floats([0]))];

/** With no tensor going in, there is nothing to compile for. */
const made = (name, ...args) => op(name, args, { compiles: false });

export const cases = [
  ...["zeros", "ones"].flatMap((name) => [made(name, [2, 3]), made(name, []), made(name, [0], { dtype: "int16" })]),
  ...[2.5, true, 2n ** 62n].map((value) => made("full", [2], value)),
  made("full", [2], 7, { dtype: "uint8" }),
  ...MODELS.flatMap((model) => [op("zerosLike", [model]), op("onesLike", [model]), op("fullLike", [model, 3])]),
  op("onesLike", [MODELS[0], { dtype: "bfloat16" }]),
  made("eye", 3),
  made("eye", 0),
  made("eye", 2, 3, { dtype: "bool" }),
  made("arange", 4),
  made("arange", 0),
  made("arange", 5, -2, -3),
  made("arange", 0, 1, 0.3),
  made("arange", 2, 5, { dtype: "float16" }),
  ...[0, 1, 2, 7].map((steps) => made("linspace", -1, 2, steps)),
  made("linspace", 0, 10, 4, { dtype: "int32" }),
];
