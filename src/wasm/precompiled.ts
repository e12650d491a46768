import type { KernelBuild } from "./load.js";

/**
 * Modules that the platform compiled ahead of time. workerd forbids compiling at run time, so under its condition
 * `#precompiled` resolves to a file that imports the .wasm files instead of to this one.
 */
export const PRECOMPILED: Record<KernelBuild, WebAssembly.Module> | undefined = undefined;
