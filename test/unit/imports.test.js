// The layering of docs/architecture.md. Biome's noImportCycles rule finds cycles between single files.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { test } from "node:test";

const SOURCE = new URL("../../src/", import.meta.url);

/** Each layer imports only those before it. Those in one list import none of each other. */
const ORDER = [
  "core",
  "ops",
  "autograd",
  "graph",
  "wasm",
  "device",
  "tensor",
  ["webgpu", "io", "nn", "linalg", "fft"],
  ["optim", "data"],
  ["onnx", "llm", "distributed"],
  ["quant", "background"],
  "ort",
  "cli",
];

function rankOf(layer) {
  const rank = ORDER.findIndex((layers) => [layers].flat().includes(layer));
  assert.ok(rank >= 0, `${layer} has no place among the layers`);
  return rank;
}

/** A folder of src/. The files directly in it are the public face of tensors, but for the one that names the backend. */
function layerOf(file) {
  if (file.includes("/")) return file.split("/")[0];
  return file.startsWith("device.") ? "device" : "tensor";
}

const files = readdirSync(SOURCE, { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => file.replaceAll(sep, "/"))
  .map((file) => ({ file, text: readFileSync(new URL(file, SOURCE), "utf8") }));

const imports = files.flatMap(({ file, text }) => {
  const statements = text.matchAll(/^(?:import|export)( type)? (?:[^;"]* from )?"([^"]+)";/gm);
  return [...statements].map(([, onlyTypes, specifier]) => ({ file, specifier, onlyTypes }));
});

test("imports point one way, and only the device names the wasm backend", () => {
  const internal = imports.filter(({ specifier }) => specifier.startsWith("."));
  assert.ok(internal.length > 100, "the pattern finds the imports");
  const backwards = internal.filter(({ file, specifier }) => {
    const [from, to] = [file, posix.join(posix.dirname(file), specifier)].map(layerOf);
    return from !== to && (rankOf(to) >= rankOf(from) || (to === "wasm" && from !== "device"));
  });
  assert.deepEqual(
    backwards.map(({ file, specifier }) => `${file} imports ${specifier}`),
    [],
  );
});

test("only the command imports Node's built-in modules, which bundlers would try to resolve", () => {
  const builtIn = imports.filter(({ specifier, onlyTypes }) => specifier.startsWith("node:") && !onlyTypes);
  assert.deepEqual(
    builtIn.map(({ file }) => file).filter((file) => layerOf(file) !== "cli"),
    [],
  );
});

test("no two exported types share a name, but for the Tensor that lanewise/ort takes from onnxruntime", () => {
  const names = files.flatMap(({ text }) =>
    [...text.matchAll(/^export (?:abstract )?(?:class|interface|type|enum) (\w+)/gm)].map(([, name]) => name),
  );
  assert.deepEqual(
    names.filter((name, i) => names.indexOf(name) !== i),
    ["Tensor"],
  );
});

test("no module exports a `let`, since the chunks of the background's worker copy what they import", () => {
  assert.deepEqual(
    files.filter(({ text }) => /^export (let|var) /m.test(text)).map(({ file }) => file),
    [],
  );
});
