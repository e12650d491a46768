import type { Binding } from "../steps.js";

export const indexingBindings: readonly Binding[] = [];
