import { defaultDevice, init, jit, nn, numpy as np } from "@jax-js/jax";

const OPERATIONS = {
  exp: (x) => np.exp(x),
  sum: (x) => np.sum(x),
  columnSum: (x) => np.sum(x, 0),
  // A transpose alone is a view; flattening it makes the copy.
  transpose: (x) => np.ravel(np.transpose(x)),
  softmax: (x) => nn.softmax(x),
  matmul: (a, b) => np.matmul(a, b),
};

function operation({ name }, operands) {
  const inputs = operands.map(({ data, shape }) => np.array(data, { shape }));
  const compiled = jit(OPERATIONS[name]);
  const compute = () => compiled(...inputs.map((input) => input.ref));
  return {
    run: async () => (await compute().blockUntilReady()).dispose(),
    read: () => compute().data(),
    dispose: () => {
      for (const owned of [compiled, ...inputs]) owned.dispose();
    },
  };
}

export async function start() {
  await init("wasm");
  defaultDevice("wasm");
  return { isAsync: true, operation };
}
