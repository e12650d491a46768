import type { Binding } from "../steps.js";

export const convBindings: readonly Binding[] = [];
