// ONNX's own operator tests: where they are, and how one is run and judged.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { tensor } from "lanewise";
import { loadOnnx } from "lanewise/onnx";
import { decode } from "../../dist/onnx/format/decode.js";
import { encode } from "../../dist/onnx/format/encode.js";
import { hostTensorOf } from "../../dist/onnx/format/tensor-data.js";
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
 * Runs one case twice with its inputs fed, which traces and then replays, and once with them as initializers, which
 * computes it at load. Of a random result, only the type is judged.
 */
export async function runCase(folder, device, { isRandom = false } = {}) {
  const path = join(folder, "model.onnx");
  const data = join(folder, "test_data_set_0");
  const check = async (source, feedsOf, runs) => {
    const model = await loadOnnx(source, { device });
    const tensors = [];
    try {
      const feeds = feedsOf(model);
      tensors.push(...Object.values(feeds));
      const expected = readTensors(data, "output").map(hostTensorOf);
      assert.equal(model.outputs.length, expected.length);
      for (let run = 0; run < runs; run++) {
        const results = model.runSync(feeds);
        tensors.push(...Object.values(results));
        for (const [i, { name }] of model.outputs.entries()) assertClose(name, results[name], expected[i], !isRandom);
      }
    } finally {
      for (const each of tensors) each.dispose();
      model.dispose();
    }
  };

  const fed = ({ inputs }) => {
    const hosted = readTensors(data, "input").map(hostTensorOf);
    return Object.fromEntries(
      hosted.map(({ data, ...type }, i) => [inputs[i].name, tensor(data, { ...type, device })]),
    );
  };
  await check(path, fed, 2);

  const model = decode("model", readFileSync(path));
  const input = inputsOf(model.graph);
  model.graph.initializer.push(...readTensors(data, "input").map((proto, i) => ({ ...proto, name: input[i].name })));
  await check(encode("model", model), () => ({}), 1);
}
