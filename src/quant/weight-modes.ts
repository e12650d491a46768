// The modes that need no calibration: dynamic int8, and int4.

import { makeNode } from "../onnx/format/build.js";
import type { NodeProto } from "../onnx/format/proto.js";
import { DataType } from "../onnx/format/tensor-data.js";
import type { Editor, WeightedNode } from "./editor.js";
import { roundInBlocks, roundToInt8, transposed } from "./weights.js";

const MICROSOFT = "com.microsoft";

/** For a last layer that widens to a score for each word. In 4 bits, GPT-2's would more than double its perplexity. */
const VOCABULARY_FORMAT = { bits: 8, blockSize: 128 };

/** Each layer's input is quantized as it runs, on its own range. */
export function quantizeDynamically(editor: Editor): void {
  editor.requireOpset(11);
  editor.rewrite((node) => {
    const layer = editor.layerOf(node, "MatMul", "Gemm", "Conv");
    if (layer) writeDynamicLayer(editor, layer);
    else keepOrQuantizeTable(editor, node);
  });
}

/** Matrix products keep float inputs, and get 4-bit weights. */
export function quantizeToInt4(editor: Editor): void {
  editor.requireOpset(7);
  const feedsProducts = new Set<string>();
  for (const { opType, input, output } of editor.model.graph.node.toReversed()) {
    if (opType !== "MatMul" && opType !== "Gemm" && !output.some((name) => feedsProducts.has(name))) continue;
    for (const name of input) feedsProducts.add(name);
  }
  editor.rewrite((node) => {
    const layer = editor.layerOf(node, "MatMul", "Gemm");
    if (layer) writeBlockwiseLayer(editor, layer, !feedsProducts.has(node.output[0]));
    else keepOrQuantizeTable(editor, node);
  });
  const { opsetImport } = editor.model;
  if (!opsetImport.some(({ domain }) => domain === MICROSOFT)) opsetImport.push({ domain: MICROSOFT, version: 1 });
}

/** An embedding gets 8 bits and a scale for each entry. Only the entries that are looked up turn back into floats. */
export function keepOrQuantizeTable(editor: Editor, node: NodeProto): void {
  const layer = editor.layerOf(node, "Gather");
  if (!layer) {
    editor.keep(node);
    return;
  }
  const { weight, weightName, input } = layer;
  const stored = editor.once(["table", weightName], () => {
    const { codes, scales, error } = roundToInt8(weight, 0);
    const names = [
      editor.store(`${weightName}_codes`, "int8", weight.shape, codes),
      editor.store(`${weightName}_scale`, "float32", [scales.length, 1], scales),
    ];
    return { names, error };
  });
  const [codes, scales] = stored.names.map((name) => editor.emit("Gather", [name, input], `${name}_chosen`));
  const floats = editor.emit("Cast", [codes], `${codes}_float`, { to: DataType.float32 });
  editor.keep(makeNode("Mul", [floats, scales], node.output, {}, { name: node.name }));
  editor.record(layer, stored);
}

function writeDynamicLayer(editor: Editor, layer: WeightedNode): void {
  const { node, input, weightName, axis } = layer;
  const isConv = node.opType === "Conv";
  const trailing = Array<number>(isConv ? layer.weight.shape.length - 2 : 0).fill(1);
  const stored = editor.once(["dynamic", weightName, isConv, axis], () => {
    const weight = isConv || axis === 1 ? layer.weight : transposed(layer.weight);
    const { perChannel } = editor.settings;
    const { codes, scales, error } = roundToInt8(weight, perChannel ? Number(!isConv) : undefined);
    const scale = editor.store(
      `${weightName}_scale`,
      "float32",
      perChannel ? [scales.length, ...trailing] : [],
      scales,
    );
    if (!isConv) return { names: [scale, editor.store(`${weightName}_codes`, "int8", weight.shape, codes)], error };
    // Most releases of onnxruntime have ConvInteger for unsigned weights only.
    const unsigned = new Uint8Array(codes.buffer).map((code) => code ^ 0x80);
    const zero = editor.store(`${weightName}_zero`, "uint8", [], [128]);
    return { names: [scale, editor.store(`${weightName}_codes`, "uint8", weight.shape, unsigned), zero], error };
  });
  const [codes, scale, zero] = editor.once(["input", input], () => {
    const outputs = ["codes", "scale", "zero"].map((part) => editor.index.freshName(`${input}_${part}`));
    editor.keep(makeNode("DynamicQuantizeLinear", [input], outputs));
    return outputs;
  });

  const [stem] = node.output;
  const [weightScale, weightCodes, ...weightZero] = stored.names;
  const sums = editor.index.freshName(`${stem}_sums`);
  editor.keep({
    ...node,
    opType: isConv ? "ConvInteger" : "MatMulInteger",
    input: [codes, weightCodes, zero, ...weightZero],
    output: [sums],
    attribute: isConv ? node.attribute : [],
  });
  const floats = editor.emit("Cast", [sums], `${stem}_float`, { to: DataType.float32 });
  const scales = editor.emit("Mul", [scale, weightScale], `${stem}_scales`);
  let bias = node.input[2];
  if (bias && isConv) {
    const shape = editor.store(`${bias}_shape`, "int64", [1 + trailing.length], [-1, ...trailing]);
    bias = editor.emit("Reshape", [bias, shape], `${bias}_column`);
  }
  keepWithBias(editor, makeNode("Mul", [floats, scales], node.output), bias);
  editor.record(layer, stored);
}

function writeBlockwiseLayer(editor: Editor, layer: WeightedNode, isLast: boolean): void {
  const { node, input, weightName, weight, axis } = layer;
  const [columns, depth] = axis === 0 ? weight.shape : weight.shape.toReversed();
  const format = isLast && columns > depth ? VOCABULARY_FORMAT : { bits: 4, blockSize: editor.settings.blockSize };
  const { bits, blockSize } = format;
  const stored = editor.once(["blocks", weightName, axis, bits], () => {
    const { codes, scales, zeros, error } = roundInBlocks(axis === 0 ? weight : transposed(weight), format);
    const blocks = scales.length / columns;
    const names = [
      editor.store(`${weightName}_codes`, "uint8", [columns, blocks, (blockSize * bits) / 8], codes),
      editor.store(`${weightName}_scale`, "float32", [columns, blocks], scales),
      editor.store(`${weightName}_zero`, "uint8", [columns, zeros.length / columns], zeros),
    ];
    return { names, error };
  });
  const attributes = { K: depth, N: columns, bits, block_size: blockSize };
  const fields = { name: node.name, domain: MICROSOFT };
  keepWithBias(
    editor,
    makeNode("MatMulNBits", [input, ...stored.names], node.output, attributes, fields),
    node.input[2],
  );
  editor.record(layer, stored);
}

function keepWithBias(editor: Editor, node: NodeProto, bias: string | undefined): void {
  const product = bias ? editor.index.freshName(`${node.output[0]}_product`) : node.output[0];
  editor.keep({ ...node, output: [product] });
  if (bias) editor.keep(makeNode("Add", [product, bias], node.output));
}
