// `lanewise/fft`: torch.fft, with the short-time transform and its windows.

export * from "./short-time.js";
export * from "./transforms.js";
export * from "./windows.js";
