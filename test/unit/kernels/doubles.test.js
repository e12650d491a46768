// The functions on float64 lanes, which float32 also uses for its rarer ones, against JavaScript's Math.
import assert from "node:assert/strict";
import { test } from "node:test";
import { linspace, scope, tensor } from "lanewise";
import { KERNEL_BUILDS, testBackend } from "../../support/devices.js";

const SPECIAL = [
  0,
  0.5,
  1,
  2,
  3,
  8,
  10,
  1000,
  0.1,
  2 ** 25,
  1e-45,
  1e-310,
  3e38,
  1.7e308,
  Infinity,
  Number.NaN,
].flatMap((x) => [x, -x]);
const scattered = (count, spread) => Array.from({ length: count }, (_, i) => spread * Math.sin(i * i + spread));
const POINTS = [
  ...SPECIAL,
  ...[1, 4, 50, 760, 2e8].flatMap((spread) => scattered(600, spread)),
  ...scattered(1200, 740).map((power, i) => (-1) ** i * Math.exp(power)),
  ...scattered(300, 36).map((power) => 1 + Math.sign(power) * Math.exp(-Math.abs(power))),
  ...scattered(301, 6e7).map((turns) => (Math.round(turns) * Math.PI) / 2),
];

const RARE = ["log2", "log10", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"];
const COMMON = ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"];

/** Its Taylor series, in whole numbers of 2^-160. */
function erf(x) {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  const square = BigInt(Math.round(x * 2 ** 80)) ** 2n;
  let sum = 0n;
  for (let n = 0n, term = 2n ** 160n; term !== 0n; term = -(term * square) / (++n << 160n)) sum += term / (2n * n + 1n);
  const TWO_OVER_ROOT_PI = 11283791670955125738961589n;
  return x * (Number((sum * TWO_OVER_ROOT_PI) / 10n ** 25n) / 2 ** 160);
}

const NOT_IN_MATH = { erf, sigmoid: (a) => 1 / (1 + Math.exp(-a)) };
const withDivisorSign = (rest, b) => (rest !== 0 && rest < 0 !== b < 0 ? rest + b : rest);
const BINARY = {
  // C, and so PyTorch, has 1 here where JavaScript has NaN.
  pow: (a, b) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
  atan2: Math.atan2,
  fmod: (a, b) => a % b,
  remainder: (a, b) => withDivisorSign(a % b, b),
};

/** A few units in the last place for float64. Float32 gets little more than its rounding. */
const BOUNDS = { float64: 8e-16, float32: 6.5e-8 };
/** Float32 has polynomials of its own for these. */
const boundOf = (dtype, name) => (dtype === "float32" && /^a(sin|cosh?|tan2?)$/.test(name) ? 3e-7 : BOUNDS[dtype]);
const LEAST = { float64: 5e-324, float32: 1.5e-45 };

function assertClose(dtype, actual, exact, describe, isExact = false, bound = BOUNDS[dtype]) {
  if (Object.is(actual, dtype === "float32" ? Math.fround(exact) : exact)) return;
  const isClose = Math.abs(actual - exact) <= Math.max(bound * Math.abs(exact), LEAST[dtype]);
  if (isExact || !isClose || exact === 0 || !Number.isFinite(exact))
    assert.fail(`${describe()} is ${actual}, not ${exact}`);
}

for (const kernels of KERNEL_BUILDS) {
  const { device } = testBackend({ kernels });

  test(`${kernels}: functions of one operand keep their bounds, and their zeros, infinities and NaNs`, () =>
    scope(() => {
      for (const [dtype, names] of Object.entries({ float32: RARE, float64: [...RARE, ...COMMON, "sigmoid", "erf"] })) {
        const x = tensor(POINTS, { dtype, device });
        const points = x.dataSync();
        for (const name of names) {
          const reference = Math[name] ?? NOT_IN_MATH[name];
          for (const [i, y] of x[name]().dataSync().entries()) {
            assertClose(
              dtype,
              y,
              reference(points[i]),
              () => `${dtype} ${name}(${points[i]})`,
              false,
              boundOf(dtype, name),
            );
          }
        }
      }
    }));

  test(`${kernels}: so do those of two, and remainders are exact`, () =>
    scope(() => {
      const values = [...SPECIAL, ...[1, 30, 1e6].flatMap((spread) => scattered(25, spread))];
      for (const dtype of ["float32", "float64"]) {
        const x = tensor(values, { dtype, device });
        const points = x.dataSync();
        for (const [name, reference] of Object.entries(BINARY)) {
          const bound = boundOf(dtype, name);
          for (const [i, y] of x.unsqueeze(1)[name](x).dataSync().entries()) {
            const [a, b] = [points[Math.floor(i / points.length)], points[i % points.length]];
            assertClose(dtype, y, reference(a, b), () => `${dtype} ${name}(${a}, ${b})`, /mod|rem/.test(name), bound);
          }
        }
      }
    }));

  test(`${kernels}: powers and logarithms that are whole come out whole`, () =>
    scope(() => {
      const exponents = [0, 1, 2, 3, 4, 5, 6, 7];
      for (const dtype of ["float32", "float64"]) {
        for (const base of [2, 3, -7, 10]) {
          const powers = tensor(base, { dtype, device }).pow(tensor(exponents, { dtype, device }));
          assert.deepEqual(
            powers.toArray(),
            exponents.map((n) => Number(BigInt(base) ** BigInt(n))),
          );
          if (`log${base}` in powers) assert.deepEqual(powers[`log${base}`]().toArray(), exponents);
        }
      }
    }));

  test(`${kernels}: a float64 power is within a unit, and exact wherever float64 can hold it`, () =>
    scope(() => {
      const raise = (pairs) => {
        const [x, y] = [0, 1].map((side) =>
          tensor(
            pairs.map((pair) => pair[side]),
            { dtype: "float64", device },
          ),
        );
        return x.pow(y).dataSync();
      };
      const exact = [];
      for (let base = 2; base < 6000; base++) {
        for (let n = 1, power = base; power <= 2 ** 53; n++, power *= base) {
          exact.push([base, n, power], [base / 64, n, power / 2 ** (6 * n)], [base * base, n / 2, power]);
        }
      }
      for (const [i, y] of raise(exact).entries()) assert.equal(y, exact[i][2], `${exact[i]}`);

      // A base of 40 bits and its whole powers, as bigints. Each is over 2^200, so it is whole too.
      const pairs = scattered(2000, 0.5).map((at, i) => [Math.round((1 + at) * 2 ** 40) / 2 ** 40, 1 + (i % 300)]);
      const scaled = pairs.map(([x, n]) => [x * 2 ** Math.floor(700 / n), n]);
      for (const [i, y] of raise(scaled).entries()) {
        const [x, n] = scaled[i];
        const power = BigInt(x * 2 ** 40) ** BigInt(n);
        const error = Number((((BigInt(y) << BigInt(40 * n)) - power) << 80n) / power) / 2 ** 80;
        assert.ok(Math.abs(error) <= 2 ** -52, `${x} to the ${n} is off by ${error}`);
      }
    }));

  test(`${kernels}: ordinary operands never reach the host's Math`, (context) => {
    const spies = [...RARE, ...COMMON, "pow", "atan2"].map((name) => context.mock.method(Math, name));
    const { device } = testBackend({ kernels });
    const calls = () => spies.reduce((total, spy) => total + spy.mock.callCount(), 0);
    scope(() => {
      const x = linspace(0.1, 0.9, 64, { device });
      const before = calls();
      for (const name of RARE) (name === "acosh" ? x.add(1) : x)[name]();
      for (const name of [...COMMON, "erf", "log2", "log10"]) x.double()[name]();
      for (const y of [x, x.double()]) y.mul(1e6).sin().atan2(y).relu().pow(1.7).neg().pow(5);
      assert.equal(calls(), before);
      x.mul(1e30).sin();
      assert.ok(calls() > before);
    });
  });
}
