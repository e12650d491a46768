// Whatever a function is given, it works or throws a LanewiseError, and it leaks nothing.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as lanewise from "lanewise";
import { testBackend } from "../../support/devices.js";
import { loadFamilies, mapInputs } from "../ops/case.js";
import { FUNCTIONS } from "../ops/harness.js";

const { arange, LanewiseError, ones, scope, Tensor, tensor, zeros } = lanewise;

const families = await loadFamilies();
const elsewhere = testBackend().device;

function wrongArguments() {
  const disposed = ones([2]);
  disposed.dispose();
  const tensors = [
    ones([7, 5]),
    ones([], { dtype: "bool" }),
    ones([0], { dtype: "int64" }),
    ones([], { device: elsewhere }),
  ];
  const lists = [[], [0.5], [-7, 7], ["1"], [null], [[1]]];
  return [
    undefined,
    null,
    "1",
    true,
    1.5,
    -7,
    Number.NaN,
    2 ** 40,
    1n,
    () => 0,
    { misspelt: 1 },
    disposed,
    ...lists,
    ...tensors,
  ];
}

/** A valid call of each function and method, from the op table, and of the random ones, which it does not hold. */
function validCalls() {
  const calls = new Map();
  const add = (name, run, args) => {
    if ((calls.get(name)?.args.length ?? -1) < args.length) calls.set(name, { run, args });
  };
  const cases = [...families.values()].flat().filter(({ run }) => !run);
  for (const { name, args } of cases) {
    const made = mapInputs(args, ({ dtype, shape, elements }, place) => tensor(elements(place), { dtype, shape }));
    if (FUNCTIONS.has(name)) add(name, FUNCTIONS.get(name), made);
    for (const method of [name, `${name}_`]) {
      if (!(made[0] instanceof Tensor) || !(method in Tensor.prototype)) continue;
      add(`Tensor.${method}`, (...rest) => made[0].clone()[method](...rest), made.slice(1));
    }
  }
  const options = { dtype: "float32", device: lanewise.defaultDevice(), requiresGrad: false };
  const functions = {
    rand: [[2]],
    randn: [[2]],
    empty: [[2]],
    randint: [0, 2, [2]],
    randperm: [2],
    randLike: [ones([2])],
    tensor: [[1]],
  };
  for (const [name, args] of Object.entries(functions)) add(name, FUNCTIONS.get(name), [...args, options]);
  const methods = {
    uniform_: [0, 1],
    normal_: [0, 1],
    random_: [0, 2],
    bernoulli_: [0.5],
    multinomial: [1, { replacement: true }],
    size: [0],
  };
  for (const [name, args] of Object.entries(methods))
    add(`Tensor.${name}`, (...rest) => ones([2])[name](...rest), args);
  return calls;
}

/** `args` with one argument, or one option, replaced by `wrong`. */
function* spoiled(args, wrong) {
  for (const [i, argument] of args.entries()) {
    yield [`argument ${i}`, args.with(i, wrong)];
    if (argument?.constructor !== Object) continue;
    for (const key in argument) yield [key, args.with(i, { ...argument, [key]: wrong })];
  }
}

function* problemsOf(calls, wrongs) {
  for (const [name, { run, args }] of calls) {
    for (const [i, wrong] of wrongs.entries()) {
      for (const [where, given] of spoiled(args, wrong)) {
        try {
          scope(() => void run(...given));
          if (where.startsWith("argument") && wrong?.misspelt) yield `${name} takes an unknown option as ${where}`;
        } catch (error) {
          if (!(error instanceof LanewiseError)) yield `${name}, with wrong argument ${i} as ${where}: ${error}`;
        }
      }
    }
  }
}

test("a wrong argument is a LanewiseError", () => {
  const live = () => ["tensors", "liveBytes"].map((key) => lanewise.defaultDevice().memory()[key]);
  // The first draw makes the device's generator.
  scope(() => void lanewise.rand([]));
  const before = live();
  assert.deepEqual(
    scope(() => [...problemsOf(validCalls(), wrongArguments())]),
    [],
  );
  assert.deepEqual(live(), before, "tensors or bytes leaked");
});

test("errors name the cause", () => {
  const x = ones([2, 3]);
  const index = tensor([0], { dtype: "int64" });
  const expectations = [
    [() => x.sum(2), "SHAPE", "sum: dim 2 is out of range for 2 dimensions (-2 to 1)"],
    [() => x.sum(1, true), "ARGUMENT", "sum: expected options { dim, keepdim, dtype }, not true"],
    [() => x.sum(1, { keepDims: true }), "ARGUMENT", 'sum: unknown option "keepDims"; the options are keepdim, dtype'],
    [() => index.mean(), "DTYPE", 'mean: expected a floating-point tensor, not int64; convert it with to("float32")'],
    [() => zeros([2, 0]).amax(1), "SHAPE", "amax: there is no element to choose in dims [1] of [2, 0]"],
    [() => x.topk(4), "SHAPE", "topk: cannot take 4 elements from dim 1 of [2, 3]"],
    [
      () => x.indexSelect(0, tensor([0])),
      "DTYPE",
      'indexSelect: indices must be integers, not float32; pass { dtype: "int64" }',
    ],
    [() => x.maskedFill(x, 0), "DTYPE", "maskedFill: the mask must be bool, not float32"],
    [() => x.det(), "SHAPE", "det: the matrices must be square: [2, 3]"],
    [() => ones([2, 2]).inverse(), "ARGUMENT", "inverse: the matrix is singular"],
    [
      () => lanewise.einsum("ij,jk", x, x),
      "SHAPE",
      "einsum: sizes that must match differ: [2, 3], [2, 3] (3 is not 2)",
    ],
    [() => index.div_(2), "DTYPE", "div_: the result is float32, which does not fit into int64"],
    [() => arange(2 ** 31), "LIMIT", "arange: [2147483648] is past the limit of 2^31 - 1 elements"],
  ];
  for (const [misuse, code, message] of expectations) assert.throws(misuse, { code, message });
});

test("an index out of range leaves the target of an in-place op unchanged", () => {
  const x = arange(3, { dtype: "float32" });
  const index = tensor([0, 1, 3], { dtype: "int64" });
  for (const method of ["scatter_", "scatterAdd_", "indexAdd_", "indexCopy_"]) {
    assert.throws(() => x[method](0, index, ones([3])), { code: "INDEX" });
    assert.deepEqual(x.toArray(), [0, 1, 2]);
  }
});
