// Inputs for single operations, and plain float64 loops that say what each element of the result must be.
import { relativeError } from "../../test/models/distance.js";

const CHECKED_ELEMENTS = 500;

function total(count, term) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += term(i);
  return sum;
}

/** Element `at` of each operation's result, where matrices are `n` by `n`, and a signal has `length` points. */
const EXPECTED = {
  add: ([a, b], at) => a[at] + b[at],
  exp: ([x], at) => Math.exp(x[at]),
  sum: ([x]) => total(x.length, (i) => x[i]),
  columnSum: ([x], at, n) => total(n, (row) => x[row * n + at]),
  transpose: ([x], at, n) => x[(at % n) * n + Math.floor(at / n)],
  softmax: ([x], at, n) => Math.exp(x[at]) / total(n, (i) => Math.exp(x[at - (at % n) + i])),
  matmul: (operands, at, n, layout) => {
    const element = (which, i, j) => operands[which][layout[which] === "T" ? j * n + i : i * n + j];
    return total(n, (k) => element(0, Math.floor(at / n), k) * element(1, k, at % n));
  },
  // For a factorization, an engine reads out the product of its factors.
  inv: (_, at, n) => Number(at % (n + 1) === 0),
  svd: ([x], at) => x[at],
  fft: ([x], at, _lines, _layout, length) => {
    const [first, bin] = [at - (at % (2 * length)), (at >> 1) % length];
    return total(length, (j) => {
      // The imaginary part is the real part, a quarter of a turn on.
      const angle = 2 * Math.PI * ((j * bin) / length + (at % 2) / 4);
      return x[first + 2 * j] * Math.cos(angle) + x[first + 2 * j + 1] * Math.sin(angle);
    });
  },
};

/** Seeded values in [-0.25, 0.75), whose sums are far from zero. */
export function operandsFor({ shapes }) {
  let state = 1;
  const next = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647 - 0.25;
  };
  return shapes.map((shape) => ({ shape, data: new Float32Array(shape.reduce((a, b) => a * b)).map(next) }));
}

/** The error of a result, judged at elements spread over all of it. */
export function operationError({ name, shapes, layout }, operands, result) {
  const spread = Array.from({ length: CHECKED_ELEMENTS }, (_, i) => (i * (result.length - 1)) / (CHECKED_ELEMENTS - 1));
  const places = [...new Set(spread.map(Math.round))];
  const arrays = operands.map((operand) => operand.data);
  return relativeError(
    places.map((at) => result[at]),
    places.map((at) => EXPECTED[name](arrays, at, shapes[0][0], layout, shapes[0][1])),
  );
}
