import type { Binding } from "../steps.js";

export const resampleBindings: readonly Binding[] = [];
