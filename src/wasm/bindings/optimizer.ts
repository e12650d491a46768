import type { Binding } from "../steps.js";

export const optimizerBindings: readonly Binding[] = [];
