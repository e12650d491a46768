// Tiny models of every architecture, against transformers' logits.
import { test } from "node:test";
import { assertLogits, loadFor, MODEL_TYPES, tinyModel } from "../unit/llm/support.js";
import { sharedDevice } from "./support.js";

const { device } = await sharedDevice();

for (const type of MODEL_TYPES) {
  test(`${type} gives transformers' logits`, async (t) => {
    const model = tinyModel(type);
    await assertLogits(await loadFor(t, model.folder, { device }), model);
  });
}
