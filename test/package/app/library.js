// Every entry that a page can use, so that a bundler has to get through all of them.
export * from "lanewise";
export * as background from "lanewise/background";
export * as data from "lanewise/data";
export * as fft from "lanewise/fft";
export * as io from "lanewise/io";
export * as linalg from "lanewise/linalg";
export * as llm from "lanewise/llm";
export * as nn from "lanewise/nn";
export * as onnx from "lanewise/onnx";
export * as optim from "lanewise/optim";
export * as ort from "lanewise/ort";
export * as quant from "lanewise/quant";
export * as webgpu from "lanewise/webgpu";
