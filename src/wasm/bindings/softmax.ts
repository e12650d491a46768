import type { Binding } from "../steps.js";

export const softmaxBindings: readonly Binding[] = [];
