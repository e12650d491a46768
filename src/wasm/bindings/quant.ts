import type { Binding } from "../steps.js";

export const quantBindings: readonly Binding[] = [];
