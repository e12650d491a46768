import assert from "node:assert/strict";
import { test } from "node:test";
import { ones, tensor, zeros } from "lanewise";
import * as optim from "lanewise/optim";
import { testBackend } from "../../support/devices.js";
import { assertClose, assertTensor, inEachForm, STEPS, snapshot, vectors, wave } from "./support.js";

const CASES = vectors("optimizers");
const SHAPES = [[3, 3], [2]];

/** With `resumesAt`, a new optimizer takes over at that step, from the state dict of the first. */
function checkOptimizer(expected, { device, prepare, own }, { dtype = "float32", resumesAt } = {}) {
  const parameters = SHAPES.map((shape, place) => wave(shape, place, device).to(dtype).detach().requiresGrad_());
  const groups = [{ params: parameters[0] }, { params: [parameters[1]], ...expected.secondGroup }];
  const start = () => {
    const optimizer = own(new optim[expected.name](groups, expected.options));
    const train = prepare((...shifts) => {
      optimizer.zeroGrad();
      const terms = shifts.map((shift, i) => parameters[i].mul(parameters[i].add(shift)).sum());
      terms.reduce((a, b) => a.add(b)).backward();
      if (expected.clip) optim[expected.clip[0]](parameters, ...expected.clip.slice(1));
      optimizer.step();
    });
    return { optimizer, train };
  };
  let { optimizer, train } = start();
  for (let step = 0; step < STEPS; step++) {
    if (step === resumesAt) {
      const saved = optimizer.stateDict();
      ({ optimizer, train } = start());
      optimizer.loadStateDict(saved);
    }
    train(...SHAPES.slice(0, step === 1 ? 1 : 2).map((shape) => wave(shape, step, device)));
    if (step === 2) for (const group of optimizer.paramGroups) group.lr /= 2;
  }
  for (const [i, parameter] of parameters.entries()) assertTensor(parameter, expected.parameters[i], `parameter ${i}`);
  const { state } = optimizer.stateDict();
  for (const [index, parts] of Object.entries(expected.state)) {
    for (const key in parts) assertTensor(state[index][key], parts[key], `state.${index}.${key}`);
  }
}

for (const expected of CASES) {
  test(`${expected.name}(${JSON.stringify(expected.options)}) ${expected.clip?.[0] ?? ""} steps as PyTorch's does`, () => {
    for (const variant of [{}, { dtype: "float64" }, { resumesAt: 3 }]) {
      inEachForm((form) => checkOptimizer(expected, form, variant));
    }
  });
}

test("every optimizer has a case", () => {
  const names = Object.keys(optim).filter((name) => optim[name].prototype instanceof optim.Optimizer);
  assert.deepEqual(new Set(CASES.map(({ name }) => name)), new Set(names));
});

test("an update reaches every element of a long, a strided and a 16-bit parameter, and nothing else", () => {
  const { device } = testBackend({ threads: 2 });
  const whole = ones([3, 4], { device });
  const parameters = [ones([100_003], { device }), whole.narrow(1, 1, 2), ones([5], { dtype: "float16", device })];
  const leaves = parameters.map((parameter) => parameter.detach().requiresGrad_());
  // Adam's first step moves each element by the rate, against the sign of its gradient.
  const optimizer = new optim.Adam(leaves, { lr: 0.25, eps: 0 });
  for (const leaf of leaves) leaf.sum().backward();
  optimizer.step();
  for (const leaf of leaves) assertClose([leaf.amin().item(), leaf.amax().item()], [0.75, 0.75], leaf.dtype);
  assertClose(whole.sum(0).toArray(), [3, 2.25, 2.25, 3], "the columns");
  device.dispose();
});

test("an update overwrites a saved weight, so a later backward is refused", () => {
  const weight = tensor([1, 2], { requiresGrad: true });
  const loss = weight.square().sum();
  loss.backward({ retainGraph: true });
  new optim.SGD([weight]).step();
  assert.throws(() => loss.backward(), { code: "AUTOGRAD" });
});

test("wrong parameters and options are refused", () => {
  const weight = ones([2], { requiresGrad: true });
  const mistakes = [
    [() => new optim.SGD([]), /no parameters/],
    [() => new optim.SGD(undefined), /such as net.parameters\(\)/],
    [() => new optim.SGD([weight, weight]), /given twice/],
    [() => new optim.SGD([weight.mul(2)]), /a result, not a leaf/],
    [() => new optim.SGD([weight], 0.1), /expected options/],
    [() => new optim.SGD([weight], { learningRate: 0.1 }), /unknown option "learningRate"/],
    [() => new optim.SGD([weight], { lr: Number.NaN }), /lr must be a number/],
    [() => new optim.SGD([weight], { nesterov: true }), /needs a momentum/],
    [() => new optim.Adam([weight], { betas: [0.9, 1] }), /below 1/],
    [() => Object.assign(new optim.Adam([weight]), { lr: -1 }), /lr must be a number of at least 0/],
  ];
  for (const [mistake, message] of mistakes) assert.throws(mistake, { name: "LanewiseError", message });
});

test("a state dict that does not fit changes nothing", () => {
  const weights = [ones([2], { requiresGrad: true }), ones([3], { requiresGrad: true })];
  const optimizer = new optim.Adam(weights, { lr: 0.5 });
  for (const weight of weights) weight.sum().backward();
  optimizer.step();
  const { state, param_groups } = optimizer.stateDict();
  const before = snapshot(state[0]);
  const misfit = {
    state: { 0: { ...state[0], exp_avg: zeros([2]) }, 1: { ...state[1], exp_avg: zeros([4]) } },
    param_groups: [{ ...param_groups[0], lr: 7 }],
  };
  assert.throws(() => optimizer.loadStateDict(misfit), { code: "SHAPE", message: /"state.1.exp_avg" is \[4\]/ });
  assert.throws(() => optimizer.loadStateDict(new optim.SGD(weights).stateDict()), /another optimizer's/);
  assert.deepEqual([snapshot(state[0]), optimizer.lr], [before, 0.5]);
});

test("freezing keeps the gradient that a parameter has, as in PyTorch, and gathers no more", () => {
  const weight = ones([1], { requiresGrad: true });
  const optimizer = new optim.SGD([weight], { lr: 0.25 });
  const [first, second] = [weight.mul(2).sum(), weight.mul(8).sum()];
  first.backward();
  weight.requiresGrad = false;
  second.backward({ retainGraph: true });
  optimizer.step();
  assert.deepEqual([weight.grad.item(), weight.item()], [2, 0.5]);
  optimizer.zeroGrad();
  assert.equal(weight.grad, null);
  weight.requiresGrad = true;
  second.backward();
  assert.equal(weight.grad.item(), 8);
});

test("a frozen parameter stays as it is", () => {
  const [frozen, free] = [0, 1].map(() => ones([1], { requiresGrad: true }));
  const optimizer = new optim.AdamW([frozen, free]);
  frozen.requiresGrad = false;
  frozen.mul(free).sum().backward();
  optimizer.step();
  assert.equal(frozen.item(), 1);
  assert.ok(free.item() < 1);
});
