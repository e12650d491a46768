import assert from "node:assert/strict";
import { test } from "node:test";
import * as lw from "lanewise";
import * as nn from "lanewise/nn";
import { exportOnnx, loadOnnx } from "lanewise/onnx";
import { mapValues } from "../models/arrays.js";
import { assertAgrees, checkCases, device, tensorOf } from "./support.js";

/** The program as a function of a record of its arguments. It closes over its weights, which are made here. */
function instantiate({ text, weights, leaves, calls: [{ given }] }) {
  const make = (array, name) => tensorOf(array, { requiresGrad: leaves.includes(name) });
  const pick = (arrays, areWeights) =>
    mapValues(
      Object.fromEntries(Object.entries(arrays).filter(([name]) => weights.includes(name) === areWeights)),
      make,
    );
  const held = pick(given, true);
  const body = new Function("lw", "nn", `{ ${Object.keys(given)} }`, text);
  return {
    held,
    argumentsOf: (call) => pick(call.given, false),
    forward: (args) => body(lw, nn, { ...held, ...args }),
  };
}

/** The gradients of the same loss as in programs.py, or none if PyTorch too might refuse them. */
function gradientsOf(results, tensors, { leaves, mayRefuseGradient }) {
  const terms = Object.values(results).filter((y) => y.requiresGrad);
  if (terms.length === 0) return {};
  const loss = terms.map((y) => y.sin().sum()).reduce((a, b) => a.add(b));
  try {
    const gradients = lw.grad(
      loss,
      leaves.map((name) => tensors[name]),
      { allowUnused: true },
    );
    return Object.fromEntries(leaves.map((name, i) => [`${name}.grad`, gradients[i] ?? lw.zerosLike(tensors[name])]));
  } catch (error) {
    if (mayRefuseGradient && error.code === "AUTOGRAD") return { isRefused: true };
    throw error;
  }
}

/** Each makes a function that gives the results and the gradients. `compile` is the real one, or does nothing. */
const BACKWARD_PLACES = {
  inside: (compile, forward, differentiate) =>
    compile((args) => {
      const results = forward(args);
      return { ...mapValues(results, (y) => y.detach()), ...differentiate(results, args) };
    }),
  outside(compile, forward, differentiate) {
    const compiled = compile(forward);
    return (args) => {
      const results = compiled(args);
      return { ...results, ...differentiate(results, args) };
    };
  },
};

function checkCalls(program, compile, place, mode) {
  const { held, argumentsOf, forward } = instantiate(program);
  const differentiate = (results, args) => gradientsOf(results, { ...held, ...args }, program);
  const run = BACKWARD_PLACES[place](compile, forward, differentiate);
  for (const [turn, call] of program.calls.entries()) {
    const args = argumentsOf(call);
    const found = { ...held, ...args, ...run(args) };
    for (const [name, expected] of Object.entries(call.expected)) {
      if (name.endsWith(".grad") && !found[name]) {
        if (found.isRefused) continue;
        // PyTorch keeps a history for some results whose gradient is zero, such as those of `floor`.
        found[name] = lw.zerosLike(found[name.replace(".grad", "")]);
      }
      assertAgrees(found[name], expected, `${mode}, in call ${turn}, ${name}`);
    }
  }
}

function checkCompiled(program, place) {
  let compiled;
  try {
    const compile = (fn) => (compiled = lw.compile(fn));
    lw.scope(() => checkCalls(program, compile, place, `compiled with backward ${place}`));
  } finally {
    compiled?.dispose();
  }
}

async function checkExported(program) {
  const [bytes, names] = lw.scope(() => {
    const { argumentsOf, forward } = instantiate(program);
    const examples = argumentsOf(program.calls[0]);
    const names = Object.keys(examples);
    const byPosition = (...args) => forward(Object.fromEntries(names.map((name, i) => [name, args[i]])));
    return [exportOnnx(byPosition, examples), names];
  });
  const model = await loadOnnx(bytes, { device });
  try {
    for (const [turn, { given, expected }] of program.calls.entries()) {
      lw.scope(() => {
        const results = model.runSync(Object.fromEntries(names.map((name) => [name, tensorOf(given[name])])));
        const wanted = Object.keys(expected).filter((name) => name.startsWith("v"));
        assert.deepEqual(Object.keys(results), wanted);
        for (const name of wanted) assertAgrees(results[name], expected[name], `exported, in call ${turn}, ${name}`);
      });
    }
  } finally {
    model.dispose();
  }
}

async function checkProgram(program) {
  if (program.calls.length === 0) return assertAgrees(undefined, null);
  lw.scope(() => checkCalls(program, (fn) => fn, "outside", "eager"));
  checkCompiled(program, program.seed % 2 === 0 ? "inside" : "outside");
  if (program.isExportable) await checkExported(program);
}

test("random programs agree with PyTorch, eager, compiled and exported", (t) =>
  checkCases(t, "program", 1000, checkProgram));
