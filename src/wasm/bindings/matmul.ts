import type { Binding } from "../steps.js";

export const matmulBindings: readonly Binding[] = [];
