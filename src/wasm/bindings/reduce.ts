import type { Binding } from "../steps.js";

export const reduceBindings: readonly Binding[] = [];
