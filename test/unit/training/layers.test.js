import assert from "node:assert/strict";
import { test } from "node:test";
import { noGrad, Tensor, tensor } from "lanewise";
import * as nn from "lanewise/nn";
import { SGD } from "lanewise/optim";
import { weightedSum } from "../ops/harness.js";
import { assertClose, assertTensor, inEachForm, STEPS, vectors, wave } from "./support.js";

const CASES = vectors("layers");

/** A case's arguments, with each float input from `nextInput(shape)`. */
function decode(args, device, nextInput, own) {
  const inputs = [];
  const visit = (item) => {
    if (item === "first") return inputs[0];
    if (item?.floats) return inputs[inputs.push(nextInput(item.floats, inputs.length)) - 1];
    if (item?.layer) return own(new nn[item.layer](...item.args));
    if (item?.elements) return tensor(item.elements, { dtype: item.dtype, device });
    if (Array.isArray(item)) return item.map(visit);
    if (item?.constructor !== Object) return item;
    return Object.fromEntries(Object.entries(item).map(([key, part]) => [key, visit(part)]));
  };
  return { args: visit(args), inputs };
}

function checkLayer(expected, { device, prepare, own }) {
  const module = own(new nn[expected.name](...decode(expected.args, device, undefined, own).args)).to(device);
  const parameters = module.parameters();
  for (const [place, parameter] of parameters.entries()) {
    noGrad(() => parameter.copy_(wave(parameter.shape, place, device).mul(0.5)));
  }
  const optimizer = parameters.length > 0 ? own(new SGD(parameters, { lr: 0.02 })) : undefined;
  const inputsAt = (step) => decode(expected.inputs, device, (shape, i) => wave(shape, step + i, device)).inputs;
  const forward = (inputs) => {
    const result = module.forward(...decode(expected.inputs, device, (_, i) => inputs[i]).args);
    return [result].flat(2).filter((output) => output instanceof Tensor);
  };

  const train = prepare((...inputs) => {
    const leaves = inputs.map((input) => input.detach().requiresGrad_());
    module.zeroGrad();
    const loss = weightedSum(forward(leaves));
    if (loss.requiresGrad) loss.backward();
    optimizer?.step();
    return [loss, ...leaves.map((leaf) => leaf.grad.clone())];
  });
  const steps = Array.from({ length: STEPS }, (_, step) => train(...inputsAt(step)));
  const losses = steps.map(([loss]) => loss.item());
  assertClose(losses, expected.losses, "losses");
  for (const [i, gradient] of expected.inputGradients.entries()) {
    assertTensor(steps.at(-1)[i + 1], gradient, `the gradient of input ${i}`);
  }

  const state = module.stateDict();
  assert.deepEqual(Object.keys(state), Object.keys(expected.state));
  for (const key in state) assertTensor(state[key], expected.state[key], key);

  module.eval();
  const outputs = prepare((...inputs) => noGrad(() => forward(inputs)))(...inputsAt(STEPS));
  assert.equal(outputs.length, expected.evaluated.length);
  for (const [i, output] of outputs.entries()) assertTensor(output, expected.evaluated[i], `evaluated output ${i}`);
}

for (const expected of CASES) {
  test(`${expected.name}(${JSON.stringify(expected.args).slice(1, -1)}) trains as PyTorch's does`, () =>
    inEachForm((form) => checkLayer(expected, form)));
}

test("every layer has a case", () => {
  const containers = ["Module", "ModuleDict", "ModuleList", "Sequential"];
  const covered = new Set([...containers, ...CASES.map(({ name }) => name)]);
  const missing = Object.keys(nn).filter((name) => /^[A-Z]/.test(name) && !covered.has(name));
  assert.deepEqual(missing, []);
});
