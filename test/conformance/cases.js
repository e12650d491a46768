// ONNX's own operator tests: where they are, and how one is run and judged.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { decode } from "../../dist/onnx/format/decode.js";
import { encode } from "../../dist/onnx/format/encode.js";
import { holdsStrings, hostTensorOf } from "../../dist/onnx/format/tensor-data.js";
import { inputsOf } from "../../dist/onnx/signature.js";

/** The folder of cases. An archive that holds it as `node/` is unpacked into the cache. */
export function casesFolder() {
  const given = process.env.ONNX_NODE_TESTS;
  assert.ok(given, "set ONNX_NODE_TESTS to onnx/backend/test/data/node of ONNX v1.22.0, or to a .tar.gz of it");
  if (statSync(given).isDirectory()) return given;
  const cache = fileURLToPath(new URL("../../.cache/conformance", import.meta.url));
  mkdirSync(cache, { recursive: true });
  execFileSync("tar", ["-xzf", given, "-C", cache]);
  return join(cache, "node");
}

export function readTensors(folder, role) {
  const count = readdirSync(folder).filter((file) => file.startsWith(role)).length;
  return Array.from({ length: count }, (_, i) => decode("tensor", readFileSync(join(folder, `${role}_${i}.pb`))));
}

/** A `TensorProto`, or the content of a `SequenceProto` or an `OptionalProto`, whose fields have the same numbers. */
function decodeValue(bytes, { sequenceType, optionalType }) {
  const inner = (sequenceType ?? optionalType)?.elemType;
  if (!inner) return decode("tensor", bytes);
  const [reader, items] = [new BinaryReader(bytes), []];
  while (reader.pos < reader.len) {
    const [field, wireType] = reader.tag();
    if (field >= 3) items.push(decodeValue(reader.bytes(), inner));
    else reader.skip(wireType, field);
  }
  return sequenceType ? items : items[0];
}

function stringsOf({ dims, stringData }) {
  return { dtype: "string", shape: dims, data: stringData.map((bytes) => Buffer.from(bytes).toString()) };
}

function assertResult(name, actual, expected, judgesElements) {
  if (Array.isArray(expected)) {
    assert.equal(actual.length, expected.length, `${name} has ${actual.length} tensors`);
    for (const [i, each] of expected.entries()) assertResult(`${name}[${i}]`, actual[i], each, judgesElements);
  } else if (!expected || holdsStrings(expected)) assert.deepEqual(actual, expected && stringsOf(expected));
  else assertClose(name, actual, hostTensorOf(expected), judgesElements);
}

/** The tolerances of ONNX's own runner. */
export function assertClose(name, actual, expected, judgesElements) {
  assert.equal(actual.dtype, expected.dtype, `${name} is ${actual.dtype}, not ${expected.dtype}`);
  assert.deepEqual(actual.shape, expected.shape, `${name} is [${actual.shape}], not [${expected.shape}]`);
  if (!judgesElements) return;
  const relative = actual.dtype === "bfloat16" ? 2 ** -6 : 1e-3;
  const isFloat = actual.dtype.includes("float");
  for (const [i, element] of actual.dataSync().entries()) {
    const wanted = expected.data[i];
    if (element === wanted || Object.is(element, wanted)) continue;
    if (isFloat && Number.isFinite(wanted) && Math.abs(element - wanted) <= 1e-7 + relative * Math.abs(wanted))
      continue;
    assert.fail(`${name}[${i}] is ${element}, not ${wanted}`);
  }
}

/**
 * Runs one case twice with its inputs fed, which traces and then replays, and once with its tensors as initializers, which
 * computes it at load. Of a random result, only the type is judged.
 */
export async function runCase(folder, device, { isRandom = false } = {}) {
  const bytes = readFileSync(join(folder, "model.onnx"));
  const proto = decode("model", bytes);
  const read = (role, infos) =>
    infos.map(({ name, type }, i) => [
      name,
      decodeValue(readFileSync(join(folder, `test_data_set_0/${role}_${i}.pb`)), type),
      type,
    ]);
  const [inputs, outputs] = [read("input", inputsOf(proto.graph)), read("output", proto.graph.output)];

  const check = async (source, fed, runs) => {
    const model = await loadOnnx(source, { device });
    const made = [];
    const feedOf = (value) => {
      if (Array.isArray(value)) return value.map(feedOf);
      if (!value || holdsStrings(value)) return value && stringsOf(value);
      const { data, ...type } = hostTensorOf(value);
      made.push(tensor(data, { ...type, device }));
      return made.at(-1);
    };
    try {
      const feeds = Object.fromEntries(fed.map(([name, value]) => [name, feedOf(value)]));
      for (let run = 0; run < runs; run++) {
        const results = model.runSync(feeds);
        made.push(...Object.values(results).flat());
        for (const [name, expected] of outputs) assertResult(name, results[name], expected, !isRandom);
      }
    } finally {
      for (const each of made) each?.dispose?.();
      model.dispose();
    }
  };

  await check(bytes, inputs, 2);
  const isTensor = ([, , type]) => type.tensorType;
  proto.graph.initializer.push(...inputs.filter(isTensor).map(([name, value]) => ({ ...value, name })));
  await check(
    encode("model", proto),
    inputs.filter((input) => !isTensor(input)),
    1,
  );
}
