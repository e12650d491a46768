/** Gives Node the globals that a page has, from the `webgpu` package, so that every engine gets the same adapter. */
export async function provideWebGpu() {
  if (globalThis.navigator?.gpu) return;
  // Mesa would otherwise keep compiled shaders on disk, and a first run would not be one.
  process.env.MESA_SHADER_CACHE_DISABLE = "true";
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals);
  globalThis.navigator ??= {};
  navigator.gpu = create([]);
}

export async function adapterName() {
  const info = (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" }))?.info;
  if (!info) throw new Error("WebGPU has no adapter");
  return `${info.description || `${info.vendor} ${info.architecture}`}${info.isFallbackAdapter ? ", in software" : ""}`;
}
