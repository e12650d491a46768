import type { Binding } from "../steps.js";

export const normBindings: readonly Binding[] = [];
