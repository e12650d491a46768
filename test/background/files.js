// The models that the cases load, in a folder that is also served.
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeValueInfo } from "../../dist/onnx/format/build.js";
import { encode } from "../../dist/onnx/format/encode.js";
import { LENGTHS, MESSAGES, tinyModel } from "../unit/llm/support.js";
import { create, floats, graphOf, makeTensor, modelOf, node } from "../unit/onnx/support.js";

const vector = { x: ["float32", ["n"]] };

/** y = factor × x. The padding makes a file that arrives in several pieces. */
export function scaling(factor) {
  const constants = { factor: floats([], [factor]), padding: floats([50_000], new Float32Array(50_000)) };
  return modelOf({ inputs: vector, constants, nodes: [node("Mul", ["x", "factor"], ["y"])] });
}

/** y = x + w, where w is in another file. */
function withExternalData() {
  const externalData = [{ key: "location", value: "weights/w.data" }];
  const w = { ...makeTensor("", ...floats([2], [0, 0])), rawData: new Uint8Array(), dataLocation: 1, externalData };
  return modelOf({ inputs: vector, constants: { w }, nodes: [node("Add", ["x", "w"], ["y"])] });
}

/** Squares a matrix `turns` times. At 256 × 256 the threads share each product. */
function squaring() {
  const body = graphOf({
    inputs: { turn: null, go: null, value: null },
    outputs: ["go", "next"],
    nodes: [node("MatMul", ["value", "value"], ["next"])],
  });
  const inputs = { turns: ["int64", []], x: ["float32", ["n", "n"]] };
  return modelOf({ inputs, nodes: [node("Loop", ["turns", "", "x"], ["y"], { body })] });
}

/** Takes and gives every kind of value. */
function everyKind() {
  const ml = { domain: "ai.onnx.ml" };
  const tensorOf = (dtype) => makeValueInfo("", dtype).type;
  const graph = graphOf({
    inputs: { id: ["int64", [2]], flag: ["bool", [2]], half: ["float16", [2]], words: ["string", [2]] },
    outputs: ["negated", "flipped", "doubled", "same", "longer", "row", "scores"],
    nodes: [
      node("Neg", ["id"], ["negated"]),
      node("Not", ["flag"], ["flipped"]),
      node("Add", ["half", "half"], ["doubled"]),
      node("Identity", ["words"], ["same"]),
      node("SequenceInsert", ["list", "id"], ["longer"]),
      node("DictVectorizer", ["counts"], ["row"], { string_vocabulary: { strings: ["a", "b"] } }, ml),
      node("ZipMap", ["row"], ["scores"], { classlabels_int64s: [7, 8] }, ml),
    ],
  });
  const STRING = 8;
  graph.input.push(
    { name: "list", type: { sequenceType: { elemType: tensorOf("int64") } } },
    { name: "counts", type: { mapType: { keyType: STRING, valueType: tensorOf("float32") } } },
    { name: "spare", type: { optionalType: { elemType: tensorOf("float32") } } },
  );
  return encode("model", create("model", { graph, opsetImport: [{ version: 21 }] }));
}

const llm = tinyModel("qwen3");

/** What transformers makes of the language model in the folder `llm`. */
export const REFERENCE = {
  messages: MESSAGES,
  prompt: llm.sequence.slice(0, LENGTHS[0]),
  logits: [...llm.logits[0]],
  chatLength: llm.chat.length,
  reply: llm.reply,
};

export function writeFiles() {
  const folder = mkdtempSync(join(tmpdir(), "lanewise-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  const models = join(folder, "app/models");
  mkdirSync(join(models, "weights"), { recursive: true });
  cpSync(llm.folder, join(models, "llm"), { recursive: true });
  cpSync(llm.gguf, join(models, "llm.gguf"));
  const files = {
    "double.onnx": scaling(2),
    "external.onnx": withExternalData(),
    "weights/w.data": Float32Array.of(10, 20),
    "squaring.onnx": squaring(),
    "kinds.onnx": everyKind(),
  };
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(models, name), bytes);
  return { folder, models };
}
