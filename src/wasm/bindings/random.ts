import type { Binding } from "../steps.js";

export const randomBindings: readonly Binding[] = [];
