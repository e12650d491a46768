import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadCheckpoint, saveCheckpoint } from "lanewise/distributed";
import * as io from "lanewise/io";
import { holder, rejectsWith } from "../../unit/io/support.js";
import { group, report } from "./rank.js";

const at = (name) => join(process.env.REPORTS, name);
const model = holder([0]);
if (group.rank === 0) {
  writeFileSync(at("text"), "no checkpoint");
  await io.saveCheckpoint(at("plain"), { model: holder([4]) }, { metadata: { epoch: 2 } });
}
await rejectsWith(saveCheckpoint(group, at("none/run"), { model }), "IO", /does not exist, on rank 0/);
await rejectsWith(loadCheckpoint(group, at("none"), { model }), "IO", /no such file.*, on rank 0/);
await rejectsWith(loadCheckpoint(group, at("text"), { model }, { missingOk: true }), "FORMAT", /not a safetensors/);
assert.deepEqual(await loadCheckpoint(group, at("plain"), { model }), { epoch: 2 });
report(model.weights.item());
