import type { Binding } from "../steps.js";

export const scanBindings: readonly Binding[] = [];
