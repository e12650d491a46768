import type { Binding } from "../steps.js";

export const poolBindings: readonly Binding[] = [];
