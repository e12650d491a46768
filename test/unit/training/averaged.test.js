import assert from "node:assert/strict";
import { test } from "node:test";
import { noGrad } from "lanewise";
import * as nn from "lanewise/nn";
import { AveragedModel, getEmaAvgFn } from "lanewise/optim";
import { assertTensor, inEachForm, STEPS, vectors, wave } from "./support.js";

for (const { decay, useBuffers, state, evaluated } of vectors("averages")) {
  test(`an average with decay ${decay} and useBuffers ${useBuffers} is PyTorch's`, () =>
    inEachForm(({ device, prepare, own }) => {
      const make = () => new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2)).to(device);
      const model = own(make());
      const averaged = own(new AveragedModel(make(), { useBuffers, ...(decay && { avgFn: getEmaAvgFn(decay) }) }));
      const update = prepare(() => averaged.updateParameters(model));
      for (let step = 0; step < STEPS; step++) {
        for (const [place, tensor] of Object.values(model.stateDict()).entries()) {
          if (tensor.dtype === "float32") noGrad(() => tensor.copy_(wave(tensor.shape, place + step, device).add(2)));
        }
        update();
      }
      assert.deepEqual(Object.keys(averaged.stateDict()), Object.keys(state));
      for (const [key, tensor] of Object.entries(averaged.stateDict())) assertTensor(tensor, state[key], key);
      assertTensor(averaged.eval().forward(wave([3, 2], 0, device)), evaluated, "the output");
    }));
}

test("the model itself, or one of another form, is refused and counts for nothing", () => {
  const model = new nn.Linear(2, 2);
  const averaged = new AveragedModel(model);
  assert.throws(() => averaged.updateParameters(model), { code: "ARGUMENT", message: /second instance/ });
  assert.throws(() => averaged.updateParameters(new nn.Linear(2, 2, { bias: false })), { message: /has "bias"/ });
  assert.throws(() => averaged.updateParameters(new nn.Linear(1, 2)), { code: "SHAPE" });
  assert.equal(averaged.nAveraged.item(), 0);
});
