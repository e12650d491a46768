import type { Rule } from "../rule.js";
import { ELEMENTWISE } from "./elementwise.js";
import { INDEXING } from "./indexing.js";
import { LAYERS } from "./layers.js";
import { RECURRENT } from "./recurrent.js";
import { REDUCTION } from "./reduction.js";
import { SHAPE } from "./shape.js";
import { VERBATIM } from "./verbatim.js";
import { WINDOWS } from "./windows.js";

/** By the name of a step. An op that is not here is exported as its decomposition or its expansion. */
export const RULES: ReadonlyMap<string, Rule> = new Map([
  ...ELEMENTWISE,
  ...SHAPE,
  ...INDEXING,
  ...REDUCTION,
  ...LAYERS,
  ...WINDOWS,
  ...RECURRENT,
  ...VERBATIM,
]);
