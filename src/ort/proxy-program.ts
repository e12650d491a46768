// An `import()` keeps every export of its module, so this one has only what `env.wasm.proxy` needs.

export { PROXY_PROGRAM } from "#background-program";
