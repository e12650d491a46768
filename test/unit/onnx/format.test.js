import assert from "node:assert/strict";
import { test } from "node:test";
import { makeNode, makeTensor } from "../../../dist/onnx/format/build.js";
import { decode, skimModel } from "../../../dist/onnx/format/decode.js";
import { encode } from "../../../dist/onnx/format/encode.js";
import { create } from "../../../dist/onnx/format/schema.js";
import { hostTensorOf } from "../../../dist/onnx/format/tensor-data.js";

// Written by onnx.helper in Python, which puts elements in the typed lists rather than in raw_data.
const FROM_PYTHON = Uint8Array.from(
  Buffer.from(
    "080a3a8b020a540a01780a001201791a016e2205536c6963652a0f0a05616c706861150000003fa001012a1e0a04656e647340ffffffff" +
      "ffffffff7f4080808080808080808001a001072a0f0a046d6f6465220465646765a001031201672a110802100122080000c03f000000c0" +
      "4201662a0e0802100a2a0580788080034201682a0b080310162a02780f4201712a14080210032a0b80ffffffffffffffff017f4201692a" +
      "130801100d4201755a0affffffffffffffffff012a0e0801100c4201775a05ffffffff0f2a0f100b42016452089a9999999999b93f2a0b" +
      "080210092a0201004201625a1c0a017812170a15080112110a07120562617463680a0208000a02080362090a017912040a02080142040a" +
      "001015",
    "hex",
  ),
);

const asFile = (bytes) => ({ size: bytes.length, read: async (at, length) => bytes.subarray(at, at + length) });

test("reads nodes, exact int64 attributes and symbolic shapes", () => {
  const { irVersion, opsetImport, graph } = decode("model", FROM_PYTHON);
  assert.deepEqual([irVersion, opsetImport], [10, [{ domain: "", version: 21 }]]);
  const [alpha, ends, mode] = graph.node[0].attribute;
  assert.deepEqual(graph.node[0].input, ["x", ""]);
  assert.deepEqual([alpha.f, ends.ints, Buffer.from(mode.s).toString()], [0.5, [2n ** 63n - 1n, -(2n ** 63n)], "edge"]);
  const { dim } = graph.input[0].type.tensorType.shape;
  assert.deepEqual(
    dim.map(({ dimValue, dimParam }) => dimValue ?? dimParam),
    ["batch", 0, 3],
  );
});

test("reads each encoding of elements", () => {
  const elements = decode("model", FROM_PYTHON).graph.initializer.map((tensor) => [...hostTensorOf(tensor).data]);
  const expected = [[1.5, -2], [1, -2], [-8, 7, -1], [-128, 127], [2n ** 64n - 1n], [2 ** 32 - 1], [0.1], [1, 0]];
  assert.deepEqual(elements, expected);
});

test("writes what it reads", () => {
  const model = decode("model", FROM_PYTHON);
  assert.deepEqual(decode("model", encode("model", model)), model);
});

test("skimming leaves large tensors in the file", async () => {
  const weights = Float32Array.from({ length: 50_000 }, (_, i) => i);
  const initializer = [
    makeTensor("raw", "float32", [50_000], weights),
    create("tensor", { name: "list", dataType: 1, dims: [50_000], floatData: [...weights] }),
    makeTensor("small", "int8", [2], [1, 2]),
  ];
  const bytes = encode("model", create("model", { graph: create("graph", { initializer }) }));
  const [raw, list, small] = (await skimModel(asFile(bytes), "model")).graph.initializer;
  for (const { span, rawData, floatData } of [raw, list]) {
    assert.deepEqual([rawData, floatData], [undefined, []]);
    assert.deepEqual(new Float32Array(bytes.slice(span.offset, span.offset + span.length).buffer), weights);
  }
  assert.deepEqual(small, initializer[2]);
});

test("a file cut inside its graph is a FORMAT error", async () => {
  for (let size = 3; size < FROM_PYTHON.length - 6; size++) {
    await assert.rejects(skimModel(asFile(FROM_PYTHON.subarray(0, size)), "cut.onnx"), {
      code: "FORMAT",
      message: /cut.onnx is truncated/,
    });
  }
});

test("deep nesting is refused", () => {
  let graph = create("graph");
  for (let depth = 0; depth < 200; depth++) graph = create("graph", { node: [makeNode("If", [], [], { g: graph })] });
  assert.throws(() => decode("graph", encode("graph", graph)), { code: "LIMIT" });
});
