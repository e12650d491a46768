import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

test("pca-spectrogram.js finds NumPy's shares of the variance, and draws a tone that rises", () => {
  const example = fileURLToPath(new URL("../../examples/pca-spectrogram.js", import.meta.url));
  const output = execFileSync(process.execPath, [example], { encoding: "utf8" });
  assert.deepEqual(output.match(/[\d.]+%/g), ["47.1%", "72.5%", "87.5%"]);

  const bands = [...output.matchAll(/(\d+) Hz \|(.+)\|/g)];
  for (const [frame, hertz] of [
    [8, 750],
    [34, 2000],
    [56, 3000],
  ]) {
    const loudest = bands.filter(([, , shades]) => shades[frame] === "#").map(([, from]) => Number(from));
    assert.deepEqual(loudest, [hertz]);
  }
});
