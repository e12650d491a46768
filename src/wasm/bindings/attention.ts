import type { Binding } from "../steps.js";

export const attentionBindings: readonly Binding[] = [];
