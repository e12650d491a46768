import assert from "node:assert/strict";
import { test } from "node:test";
import { rand, tensor } from "lanewise";
import * as io from "lanewise/io";
import { holder, rejectsCleanly } from "./support.js";

test("states, metadata and the random generator come back as they were", async () => {
  const plain = {
    best: Infinity,
    odd: [Number.NaN, -0, undefined, null, 2n ** 63n],
    $tensor: "text",
    $$: true,
    ["__proto__"]: 1,
  };
  const state = { plain, "a.b": tensor([1]), a: { b: tensor([2]) } };
  const bytes = io.encodeCheckpoint({ part: { stateDict: () => state, loadStateDict() {} } }, { metadata: plain });
  const draws = rand([4]).toArray();

  let restored;
  const loadStateDict = (saved) => {
    restored = [saved.plain, saved["a.b"].item(), saved.a.b.item()];
  };
  assert.deepEqual(await io.loadCheckpoint(bytes, { part: { stateDict: () => ({}), loadStateDict } }), plain);
  assert.deepEqual(restored, [plain, 1, 2]);
  assert.deepEqual(rand([4]).toArray(), draws);
  await io.loadCheckpoint(bytes, {}, { random: false });
  assert.notDeepEqual(rand([4]).toArray(), draws);
});

test("when one part does not fit, none changes", async () => {
  const bytes = io.encodeCheckpoint({ first: holder([1, 2]), second: holder([3, 4]) });
  const parts = { first: holder([7, 8]), second: holder([0, 0, 0]) };
  rand([1]);
  const before = io.encodeCheckpoint(parts);
  await rejectsCleanly(() => io.loadCheckpoint(bytes, parts), "SHAPE", /in the checkpoint's part "second"/);
  assert.deepEqual(io.encodeCheckpoint(parts), before);
  await io.loadCheckpoint(bytes, { first: parts.first });
  assert.deepEqual(parts.first.weights.toArray(), [1, 2]);
});

test("what is not a checkpoint of these parts is named", async () => {
  const model = holder([1]);
  const [plain, whole] = [io.encodeSafetensors(model.stateDict()), io.encodeCheckpoint({ model })];
  const newer = io.encodeSafetensors({}, { metadata: { "lanewise.checkpoint": "2" } });
  await rejectsCleanly(() => io.loadCheckpoint(plain, { model }), "FORMAT", /not a checkpoint; use loadSafetensors/);
  await rejectsCleanly(() => io.loadCheckpoint(newer, { model }), "UNSUPPORTED", /version "2".*upgrade/);
  await rejectsCleanly(() => io.loadCheckpoint(whole, { net: model }), "FORMAT", /no part "net", only "model"/);
  await rejectsCleanly(() => io.loadCheckpoint(whole.subarray(0, -1), { model }), "FORMAT", /truncated/);
  assert.throws(() => io.encodeCheckpoint({ model, epoch: 3 }), { code: "ARGUMENT", message: /go in metadata/ });
  assert.throws(() => io.encodeCheckpoint({ model }, { metadata: { when: new Date() } }), { message: /metadata.when/ });
});
