import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../models/reference.js";

test("the quick start trains a useful CNN, and int8 shrinks it at little cost", () => {
  const output = execFileSync(process.execPath, [join(ROOT, "examples/quickstart.js")], { encoding: "utf8" });
  const row = (name) => {
    const [, accuracy, size] = output.match(new RegExp(`${name} +([\\d.]+)% +(\\d+) kB +[\\d.]+ ms`)).map(Number);
    return { accuracy, size };
  };
  assert.match(output, /Kernels: (relaxed-)?simd/);
  assert.equal(row("bundled, float32").accuracy, 92.1, "PyTorch gets 921 of these 1,000 images right");
  assert.ok(row("trained here, float32").accuracy > 80, output);
  for (const name of ["trained here", "bundled"]) {
    const [float, int8] = [row(`${name}, float32`), row(`${name}, int8`)];
    assert.ok(int8.accuracy >= float.accuracy - 1, output);
    assert.ok(int8.size < float.size / 3, output);
  }
});
